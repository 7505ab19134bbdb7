"""The settings of the paper's regression models."""

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from snp_tf.models.configs import DEEPEST, AgentConfig, Shapes, VectorConfig
from snp_tf.support.settings import setting

if TYPE_CHECKING:
    from snp_tf.process import Process


@dataclasses.dataclass(frozen=True)
class RegressionConfig(AgentConfig, VectorConfig):
    """The Sequential Neural Process for vectors, or the NP that it is compared with."""

    model: str = setting("snp", "Which model to build.", choices=["snp", "np"])
    width: int = setting(128, "Units in every layer, and numbers in z.", 1, DEEPEST)
    time_span: int = setting(20, "T in NP's time code, 0.25 + 0.5 t / T. The data's length.")
    standardise: bool = setting(
        True, "Whether snp and np scale x and y by the data's spread. Off for the gp world."
    )

    when_not_stored: ClassVar[Mapping[str, Any]] = {"standardise": False}

    @property
    def has_transition(self) -> bool:
        """Whether z depends on the last z. The baseline, NP, draws each z afresh."""
        return self.model == "snp"

    @property
    def data_shapes(self) -> Shapes:
        return super().data_shapes | {"action": (self.action_size,)}

    @classmethod
    def sizes_for(cls, shapes: Shapes, length: int) -> dict[str, Any]:
        sizes = super().sizes_for(shapes, length)
        return sizes | {"time_span": length, "action_size": shapes["action"][0]}

    def build(self) -> Process:
        from snp_tf.models.regression.model import build

        return self.with_outcomes(build(self))
