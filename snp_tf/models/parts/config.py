"""The settings of the parts design."""

import dataclasses
from typing import TYPE_CHECKING, Any

from snp_tf.models.configs import CAMERAS, DEEPEST, AgentConfig, CameraConfig, SceneConfig, Shapes
from snp_tf.support.errors import UserError
from snp_tf.support.settings import setting

if TYPE_CHECKING:
    from snp_tf.process import Process

# What it uses of the settings that the models of pictures share.
_SHARED = {"image_size", "viewpoint_size", "pixel_variance"}
_SHARED |= {field.name for field in dataclasses.fields(AgentConfig)}
_IMPORTED = {"camera_axes", "scene_frame"}


@dataclasses.dataclass(frozen=True)
class PartsConfig(CameraConfig):
    """A TGQN that tracks the moving parts of a scene, and draws them before its background."""

    design: str = setting("parts", "Which set of parts the model is made of.", choices=["parts"])
    camera: str = setting("pinhole", "What a viewpoint means.", choices=CAMERAS)
    parts: int = setting(6, "The most moving parts that a scene may have.", 1, 32)
    splats: int = setting(16, "Splats that draw one part.", 1, 256)
    faces: int = setting(0, "If not 0, a part is a convex solid with this many faces.", 0, 64)
    patches: int = setting(40, "Patches of foreground that are read from each view.", 1, 1024)
    part_width: int = setting(96, "Width of the networks that move and draw parts.", 2, DEEPEST)
    has_own_loss = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.has_transition:
            raise UserError("The parts design has no GQN. Use --design=map or --design=paper.")

    @classmethod
    def sizes_for(cls, shapes: Shapes, length: int) -> dict[str, Any]:
        """Viewpoints of two or three numbers could mean anything, so there the user must say."""
        camera = {1: {"camera": "fixed"}, 16: {"camera": "pinhole"}}.get(shapes["x"][0], {})
        return super().sizes_for(shapes, length) | camera

    @property
    def used_fields(self) -> set[str]:
        of_others = {field.name for field in dataclasses.fields(SceneConfig)} - _SHARED - _IMPORTED
        return super().used_fields - of_others

    @property
    def title(self) -> str:
        return f"--design={self.design} and --camera={self.camera}"

    def build(self) -> Process:
        from snp_tf.models.parts.model import build

        return self.with_outcomes(build(self))
