"""The settings of a forecast, beside the table's `Layout`. This module imports no TensorFlow."""

import dataclasses

from snp_tf.support.settings import Settings, setting


@dataclasses.dataclass(frozen=True)
class FitSettings(Settings):
    steps: int = setting(300, "The most updates. Training stops sooner if they no longer help.", 2)
    seed: int = setting(0, "Seed of every random draw.", 0)


@dataclasses.dataclass(frozen=True)
class ForecastSettings(Settings):
    horizon: int = setting(7, "Steps to forecast; 0 gives the table's last time.", 0, 10_000)
