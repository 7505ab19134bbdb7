"""The settings of the paper's design."""

import dataclasses
from typing import TYPE_CHECKING, Any

from snp_tf.models.configs import DEEPEST, MOST_STEPS, SceneConfig
from snp_tf.support.errors import UserError
from snp_tf.support.settings import setting

if TYPE_CHECKING:
    from snp_tf.process import Process


@dataclasses.dataclass(frozen=True)
class PaperConfig(SceneConfig):
    """The Temporal Generative Query Network, or the GQN that it is compared with."""

    design: str = setting("paper", "Which set of parts the model is made of.", choices=["paper"])
    patch_size: int = setting(1, "Side of the patches that are read and drawn as one pixel.", 1, 16)
    transition_depth: int = setting(108, "Channels of the deterministic state.", 1, DEEPEST)
    transition_context: bool = setting(True, "Whether the deterministic state reads the context.")
    evidence_depth: int = setting(256, "Channels of the backward RNN.", 1, DEEPEST)
    renderer_steps: int = setting(6, "Iterations of the renderer.", 1, MOST_STEPS)
    canvas_depth: int = setting(128, "Channels of the canvas's decoder and encoder.", 1, DEEPEST)
    canvas_feedback: bool = setting(True, "Whether the renderer reads its own canvas.")
    viewpoint_centre: float = setting(0.0, "Subtracted from every viewpoint.", -1e6, 1e6)
    viewpoint_spread: float = setting(1.0, "What viewpoints are then divided by.", 1e-6, 1e6)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.image_size % (cell := 4 * self.patch_size):
            raise UserError(
                f"With patch_size {self.patch_size}, image_size must be a multiple of {cell}, not "
                f"{self.image_size}."
            )

    def centred(self, viewpoints: Any) -> Any:
        """A user's viewpoints [P, Dx], as the layers read them."""
        return (self.in_scene(viewpoints) - self.viewpoint_centre) / self.viewpoint_spread

    @property
    def title(self) -> str:
        return f"--design={self.design}"

    def build(self) -> Process:
        from snp_tf.models.paper.model import build

        return self.with_outcomes(build(self))
