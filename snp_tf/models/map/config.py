"""The settings of the map design."""

import dataclasses
from typing import TYPE_CHECKING

from snp_tf.models.configs import DEEPEST, CameraConfig
from snp_tf.support.errors import UserError
from snp_tf.support.settings import setting

if TYPE_CHECKING:
    from snp_tf.process import Process


@dataclasses.dataclass(frozen=True)
class MapConfig(CameraConfig):
    """A TGQN or GQN that is told the camera's geometry, and keeps a map of the world."""

    design: str = setting("map", "Which set of parts the model is made of.", choices=["map"])
    transition_depth: int = setting(108, "Channels of the deterministic state.", 1, DEEPEST)
    map_size: int = setting(8, "Cells along the side of the world's map.", 2, 64)
    map_reach: float = setting(1.6, "In 3D, the map covers x and y within this of 0.", 1e-6, 1e6)
    map_height: float = setting(1.1, "In 3D, the z of its highest plane.", 1e-6, 1e6)
    guesses: bool = setting(False, "Whether a map TGQN samples a colour for unseen surfaces.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.has_transition and self.transition_depth % 4:
            raise UserError("The map design needs a transition_depth that is a multiple of 4.")
        if self.guesses and not self.has_transition:
            raise UserError("Only a TGQN of the map design has guesses. Add --noguesses.")

    @property
    def used_fields(self) -> set[str]:
        flat = self.camera in ("crop", "fixed")
        return super().used_fields - ({"map_reach", "map_height"} if flat else set())

    @property
    def title(self) -> str:
        return f"--design={self.design} and --camera={self.camera}"

    def build(self) -> Process:
        from snp_tf.models.map.model import build

        return self.with_outcomes(build(self))
