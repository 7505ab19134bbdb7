"""Trains a Temporal GQN, or with --model=gqn its baseline. Run it again to resume.

    python -m trainers.tgqn --preset=demo --workdir=RUN [--data=DATA]

--preset=NAME reads the packaged trainers/configs/NAME.cfg, and --flagfile=PATH a file of your own,
with one flag a line. Later flags override earlier ones. A resumed run remembers its flags.
"""

import functools
from typing import Any

from data_pipelines.episodes.regimes import SplitSettings
from data_pipelines.worlds import WorldSettings
from snp_cli.command import Command
from snp_tf.models.configs import SceneConfig
from snp_tf.models.registry import offered
from trainers.presets import SCENE_PRESETS
from trainers.training.plans import check_flags
from trainers.training.settings import Placement, TrainingSettings

GROUPS = [Placement, TrainingSettings, SplitSettings, *offered(SceneConfig), WorldSettings]


def train(given: dict[str, Any]) -> None:
    from trainers.training.launch import launch

    launch(SceneConfig, given, defaults={})


check = functools.partial(check_flags, SceneConfig, {})
main = Command(__doc__, GROUPS, train, ["workdir"], SCENE_PRESETS, check=check)

if __name__ == "__main__":
    main()
