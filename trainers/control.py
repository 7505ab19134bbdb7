"""Learns to control a Gymnasium environment, by planning with a model. Run it again to resume.

    python -m trainers.control --env=dm_control/cartpole-swingup-v0 --workdir=RUN

With --output it only plays, and writes returns.json and a picture:

    python -m trainers.control --workdir=RUN --episodes=10 --seed=1 --output=FOLDER
    python -m trainers.control --pretrained=cartpole_swingup --output=FOLDER
"""

import dataclasses
import os
from typing import Any

from data_pipelines.environments import EnvironmentSettings
from snp_cli.command import Command
from snp_tf.models.control.config import ControlConfig
from snp_tf.support.errors import UserError
from snp_tf.support.settings import Settings
from trainers.controlling.settings import ControlSettings, Task

GROUPS: list[type[Settings]] = [Task, EnvironmentSettings, ControlSettings, ControlConfig]
# The environment settles these.
_NO_FLAGS = ("model", "y_size", "action_size", "action_sizes", "action_space", "reward_size")
_OF_PLAYING = {"env", "seed", "horizon", "candidates", "iterations"}
_OF_PLAYING |= {field.name for field in dataclasses.fields(Task)}


def _check(given: dict[str, Any]) -> None:
    for group in GROUPS:
        group.pick(given)
    if "episodes" in given and not given.get("output"):
        raise UserError("--episodes is for playing, with --output. Training stops at --steps.")
    if given.get("output") and (unused := sorted(given.keys() - _OF_PLAYING)):
        raise UserError(f"--{unused[0]} is for training, and --output only plays.")


def control(given: dict[str, Any]) -> None:
    from trainers.controlling import launch

    _check(given)
    task = Task.pick(given)
    (launch.play if task.output else launch.train)(task, given)


main = Command(__doc__, GROUPS, control, hidden=_NO_FLAGS)

if __name__ == "__main__":
    # The model's operations are too small to gain from being split, or from fresh memory.
    os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
    os.environ.setdefault("TF_CPU_ALLOCATOR_USE_BFC", "true")
    main()
