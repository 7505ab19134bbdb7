"""The settings of the objects design."""

import dataclasses
from typing import TYPE_CHECKING

from snp_tf.models.configs import SceneConfig
from snp_tf.support.errors import UserError
from snp_tf.support.settings import setting

if TYPE_CHECKING:
    from snp_tf.process import Process

# The first numbers of an object's z move it and change its velocity. The rest are its appearance.
MOTION_SIZE = 4


@dataclasses.dataclass(frozen=True)
class ObjectsConfig(SceneConfig):
    """A TGQN that tracks a few objects through crops of a flat canvas."""

    design: str = setting(
        "objects", "Which set of parts the model is made of.", choices=["objects"]
    )
    objects: int = setting(2, "How many things the objects design can follow.", 1, 16)
    map_size: int = setting(8, "Cells along the side of the world's map.", 2, 64)
    crop_share: float = setting(64 / 130, "A crop's side over the canvas's.", 1e-3, 1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.has_transition or (self.viewpoint_size, self.action_size) != (2, 0):
            raise UserError(
                "The objects design is a TGQN for crops without actions. Use --design=map."
            )
        if self.z_depth <= MOTION_SIZE or self.image_size % 16:
            raise UserError(
                "The objects design needs draw_steps x latent_depth above 4, and an image_size "
                "that is a multiple of 16."
            )

    @property
    def title(self) -> str:
        return f"--design={self.design}"

    def build(self) -> Process:
        from snp_tf.models.objects.model import build

        return self.with_outcomes(build(self))
