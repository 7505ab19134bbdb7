"""How runs are evaluated. This module does not import TensorFlow."""

import dataclasses

from data_pipelines.episodes.regimes import REGIME_CHOICES
from snp_tf.support.pretrained import NAMES
from snp_tf.support.settings import Settings, setting


@dataclasses.dataclass(frozen=True)
class EvaluationSettings(Settings):
    workdir: tuple = setting((), "A run folder. To compare several, repeat it or use commas.")
    pretrained: tuple = setting((), f"A model in the package, likewise: {', '.join(NAMES)}.")
    output: str = setting("", "Folder to write; for one run, by default RUN/evaluation.")
    data: str = setting("", "Score this set's test split, instead of fresh and longer episodes.")
    regime: str = setting("", f"By default the runs' own; else {REGIME_CHOICES}.")
    jitter_share: float = setting(
        -1.0, "The share of fresh 3D episodes with jitter; below 0, as in training.", -1, 1
    )
    episodes: int = setting(
        0, "0 takes 32 of pictures, 256 of vectors, or all that --data holds out.", 0, 10**6
    )
    samples: int = setting(40, "K: rollouts of the prior, and of the posterior.", 2, 10**4)
    targets: int = setting(0, "Most targets at a step; 0 takes as many as in training.", 0)
    seed: int = setting(0, "Seed of the fresh episodes, their splits and the samples.", 0)
