"""The settings of the map design."""

import dataclasses
from typing import TYPE_CHECKING

from snp_tf.models.configs import DEEPEST, SceneConfig
from snp_tf.support.errors import UserError
from snp_tf.support.settings import setting

if TYPE_CHECKING:
    from snp_tf.process import Process

# For each camera: the numbers in a viewpoint, and the fields that calibrate it.
_IN_3D = {"map_reach", "map_height"}
_CAMERAS = {
    "crop": (2, {"crop_share"}),
    "ring": (3, _IN_3D | {"ring_radius", "ring_height", "ring_pitch", "ring_field_of_view"}),
    "pinhole": (16, _IN_3D),
}


@dataclasses.dataclass(frozen=True)
class MapConfig(SceneConfig):
    """A TGQN or GQN that is told the camera's geometry, and keeps a map of the world."""

    design: str = setting("map", "Which set of parts the model is made of.", choices=["map"])
    transition_depth: int = setting(108, "Channels of the deterministic state.", 1, DEEPEST)
    map_size: int = setting(8, "Cells along the side of the world's map.", 2, 64)
    camera: str = setting("crop", "What a viewpoint means to the map design.", choices=_CAMERAS)
    crop_share: float = setting(64 / 130, "A crop's side over the canvas's.", 1e-3, 1)
    ring_radius: float = setting(3.6373, "The ring cameras' distance from the z axis.", 0, 1e6)
    ring_height: float = setting(2.4, "Their z.", -1e6, 1e6)
    ring_pitch: float = setting(30.0, "Degrees by which they look down.", -90, 90)
    ring_field_of_view: float = setting(55.0, "Their field of view in degrees.", 1, 179)
    map_reach: float = setting(1.6, "In 3D, the map covers x and y within this of 0.", 1e-6, 1e6)
    map_height: float = setting(1.1, "In 3D, the z of its highest plane.", 1e-6, 1e6)
    guesses: bool = setting(False, "Whether a map TGQN samples a colour for unseen surfaces.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.viewpoint_size != (size := _CAMERAS[self.camera][0]):
            raise UserError(
                f"A {self.camera} camera's viewpoint has {size} numbers, and the data's has "
                f"{self.viewpoint_size}. Choose another --camera."
            )
        if self.has_transition and self.transition_depth % 4:
            raise UserError("The map design needs a transition_depth that is a multiple of 4.")
        if self.guesses and not self.has_transition:
            raise UserError("Only a TGQN of the map design has guesses. Add --noguesses.")

    @property
    def used_fields(self) -> set[str]:
        of_cameras = {name for _, names in _CAMERAS.values() for name in names}
        return super().used_fields - of_cameras | _CAMERAS[self.camera][1]

    @property
    def calibrated(self) -> bool:
        return self.camera == "pinhole"

    @property
    def title(self) -> str:
        return f"--design={self.design} and --camera={self.camera}"

    def build(self) -> "Process":
        from snp_tf.models.map.model import build

        return build(self)
