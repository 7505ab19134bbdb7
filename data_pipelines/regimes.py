"""Regimes: how many of a step's views are context. This module does not import TensorFlow."""

import dataclasses
from typing import NamedTuple

from snp_tf.support.errors import UserError
from snp_tf.support.settings import Settings, setting


class Regime(NamedTuple):
    """`fewest` to `most` context views, uniformly, at the first `steps` steps or at all."""

    fewest: int
    most: int
    steps: int | None = None


REGIMES = {"prediction": Regime(1, 4, steps=5), "tracking": Regime(0, 2)}


@dataclasses.dataclass(frozen=True)
class SplitSettings(Settings):
    """How a step's views are split into context and targets, which are disjoint."""

    regime: str = setting("prediction", "When context is given.", choices=REGIMES)
    targets: int = setting(0, "Most targets at a step; 0 takes all views that are not context.", 0)

    def check_views(self, views: int) -> None:
        """Every step must be left with a target."""
        if views <= (most := REGIMES[self.regime].most):
            raise UserError(
                f"The {self.regime} regime needs at least {most + 1} views a step, and the data "
                f"has {views}. Generate it with more --views."
            )
