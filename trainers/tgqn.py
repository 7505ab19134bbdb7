"""Trains a Temporal GQN, or with --model=gqn its baseline. Run it again to resume.

    python -m trainers.tgqn --preset=demo --workdir=RUN [--data=DATA]

--preset=NAME reads the packaged trainers/configs/NAME.cfg, and --flagfile=PATH a file of your own,
with one flag a line. Later flags override earlier ones. A resumed run remembers its flags.
"""

from typing import Any

from data_pipelines.episodes.regimes import SplitSettings
from data_pipelines.worlds import WorldSettings
from snp_cli.command import Command
from snp_tf.models.configs import SceneConfig
from snp_tf.models.registry import offered
from trainers.presets import SCENE_PRESETS
from trainers.training import starting
from trainers.training.settings import Placement, TrainingSettings

GROUPS = [Placement, TrainingSettings, SplitSettings, *offered(SceneConfig), WorldSettings]


def train(given: dict[str, Any]) -> None:
    starting.start(SceneConfig, given, defaults={})


main = Command(__doc__, GROUPS, train, ["workdir"], SCENE_PRESETS)

if __name__ == "__main__":
    main()
