"""Trains the regression SNP, its baseline --model=np, or --model=kalman. Run it again to resume.

    python -m trainers.snp --preset=gp_a --workdir=RUN [--data=DATA]

--preset=NAME reads the packaged trainers/configs/NAME.cfg, and --flagfile=PATH a file of your own,
with one flag a line. Later flags override earlier ones. A resumed run remembers its flags.
"""

import os
from typing import Any

from data_pipelines.episodes.regimes import SplitSettings
from data_pipelines.worlds import WorldSettings
from snp_cli.command import Command
from snp_tf.models.configs import VectorConfig
from snp_tf.models.registry import offered
from trainers.presets import VECTOR_PRESETS
from trainers.training import starting
from trainers.training.settings import Placement, TrainingSettings

GROUPS = [Placement, TrainingSettings, SplitSettings, *offered(VectorConfig), WorldSettings]
# The paper's settings for regression, where they differ from those for scenes.
DEFAULTS = {
    "world": "gp",
    "episodes": 100_000,
    "steps": 1_000_000,
    "batch_size": 16,
    "learning_rate": 1e-4,
    # The paper does not clip.
    "clip_norm": 1e12,
    "dropout_from": "never",
    "log_every": 200,
    "checkpoint_every": 5000,
}


def train(given: dict[str, Any]) -> None:
    starting.start(VectorConfig, given, DEFAULTS)


main = Command(__doc__, GROUPS, train, ["workdir"], VECTOR_PRESETS, DEFAULTS)

if __name__ == "__main__":
    # The models' operations are small. They gain more from running side by side than from being
    # split, and from reusing memory than from asking the system for it.
    os.environ.setdefault("TF_NUM_INTRAOP_THREADS", str(max(1, (os.cpu_count() or 1) // 2)))
    os.environ.setdefault("TF_CPU_ALLOCATOR_USE_BFC", "true")
    main()
