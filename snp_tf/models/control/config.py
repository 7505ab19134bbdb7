"""The settings of the control model."""

import dataclasses
from typing import TYPE_CHECKING

from snp_tf.models.configs import DEEPEST, AgentConfig, Shapes
from snp_tf.support.errors import UserError
from snp_tf.support.settings import setting

if TYPE_CHECKING:
    from snp_tf.process import Process

PATCH = 4


@dataclasses.dataclass(frozen=True)
class ControlConfig(AgentConfig):
    """An SNP for one fixed sensor, whose z is a code of the observation itself."""

    model: str = setting("control", "Which model to build.", choices=["control"])
    y_size: int = setting(0, "Numbers in an observation, or 0 for pictures.", 0, 256)
    image_size: int = setting(64, f"Side of a picture in pixels, a multiple of {PATCH}.", 8, 256)
    colours: int = setting(3, "Colours whose places and shapes make a picture's code.", 1, 16)
    order: int = setting(3, "The highest order of the moments that describe a shape.", 2, 6)
    width: int = setting(128, "Units in the hidden layers.", 1, DEEPEST)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.image_size % PATCH:
            raise UserError(f"image_size must be a multiple of {PATCH}, not {self.image_size}.")

    @property
    def data_shapes(self) -> Shapes:
        y_shape = (self.y_size,) if self.y_size else (self.image_size, self.image_size, 3)
        return {"x": (1,), "y": y_shape, "action": (self.action_size,)}

    def build(self) -> Process:
        from snp_tf.models.control.model import Control

        return Control(self)
