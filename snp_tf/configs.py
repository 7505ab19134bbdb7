"""What defines a model. The defaults are the paper's. This module does not import TensorFlow."""

import dataclasses
from typing import Any

from snp_tf.support.errors import UserError
from snp_tf.support.settings import Settings, setting

_DEEPEST = 1024
_MOST_STEPS = 32


@dataclasses.dataclass(frozen=True)
class TGQNConfig(Settings):
    """The Temporal Generative Query Network, or the GQN that it is compared with."""

    model: str = setting("tgqn", "Which model to build.", choices=["tgqn", "gqn"])
    image_size: int = setting(64, "Side of a view in pixels, a multiple of 4.", 8, 512)
    viewpoint_size: int = setting(2, "Numbers in a viewpoint.", 1, 256)
    action_size: int = setting(0, "Numbers in an action; 0 for a world without.", 0, 256)
    tower_depth: int = setting(256, "Channels of the Tower and of a set's code.", 2, _DEEPEST)
    transition_depth: int = setting(108, "Channels of the deterministic state.", 1, _DEEPEST)
    evidence_depth: int = setting(256, "Channels of the backward RNN.", 1, _DEEPEST)
    draw_depth: int = setting(128, "Channels of the prior and posterior ConvLSTMs.", 1, _DEEPEST)
    draw_steps: int = setting(6, "DRAW steps in each time step.", 1, _MOST_STEPS)
    latent_depth: int = setting(4, "Channels of z drawn at each DRAW step.", 1, 64)
    renderer_depth: int = setting(128, "Channels of the renderer's ConvLSTM.", 1, _DEEPEST)
    renderer_steps: int = setting(6, "Iterations of the renderer.", 1, _MOST_STEPS)
    canvas_depth: int = setting(128, "Channels of the canvas's decoder and encoder.", 1, _DEEPEST)
    kernel_size: int = setting(5, "Width of the ConvLSTM and head kernels, odd.", 1, 9)
    canvas_feedback: bool = setting(True, "Whether the renderer reads its own canvas.")
    posterior_offset: bool = setting(False, "Predict the posterior as an offset from the prior.")
    viewpoint_centre: float = setting(0.0, "Subtracted from every viewpoint.", -1e6, 1e6)
    viewpoint_spread: float = setting(1.0, "What viewpoints are then divided by.", 1e-6, 1e6)
    background: float = setting(0.0, "Grey level that pictures are read and drawn against.", 0, 1)
    pixel_variance: float = setting(2.0, "Variance of the Gaussian over a pixel.", 1e-6, 1e6)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.image_size % 4:
            raise UserError(f"image_size must be a multiple of 4, not {self.image_size}.")
        if self.kernel_size % 2 == 0:
            raise UserError(f"kernel_size must be odd, not {self.kernel_size}.")

    @property
    def grid_size(self) -> int:
        """Side of the codes, states and latents."""
        return self.image_size // 4

    @property
    def z_depth(self) -> int:
        return self.draw_steps * self.latent_depth

    def centred(self, viewpoints: Any) -> Any:
        return (viewpoints - self.viewpoint_centre) / self.viewpoint_spread

    @property
    def data_shapes(self) -> dict[str, tuple[int, ...]]:
        """The shapes of one viewpoint, one picture and one action."""
        picture = (self.image_size, self.image_size, 3)
        return {"x": (self.viewpoint_size,), "y": picture, "action": (self.action_size,)}

    @staticmethod
    def sizes_for(shapes: dict[str, tuple[int, ...]], length: int) -> dict[str, int]:
        """The settings that suit episodes with such `data_shapes` and so many steps."""
        if shapes["y"] != (shapes["y"][0], shapes["y"][0], 3):
            raise UserError(
                f"The data has y of shape {list(shapes['y'])}, which is not a square RGB picture. "
                "Vectors need trainers.snp."
            )
        names = {"x": "viewpoint_size", "y": "image_size", "action": "action_size"}
        return {name: shapes[field][0] for field, name in names.items()}


@dataclasses.dataclass(frozen=True)
class SNPConfig(Settings):
    """The Sequential Neural Process for vectors, or the NP that it is compared with."""

    model: str = setting("snp", "Which model to build.", choices=["snp", "np"])
    x_size: int = setting(1, "Numbers in an x.", 1, 256)
    y_size: int = setting(1, "Numbers in a y.", 1, 256)
    width: int = setting(128, "Units in every layer, and numbers in z.", 1, _DEEPEST)
    time_span: int = setting(20, "T in NP's time code, 0.25 + 0.5 t / T. The data's length.")

    @property
    def data_shapes(self) -> dict[str, tuple[int, ...]]:
        """The shapes of one x, one y and one action."""
        return {"x": (self.x_size,), "y": (self.y_size,), "action": (0,)}

    @staticmethod
    def sizes_for(shapes: dict[str, tuple[int, ...]], length: int) -> dict[str, int]:
        """The settings that suit episodes with such `data_shapes` and so many steps."""
        if len(shapes["y"]) > 1:
            raise UserError("The data holds pictures, which need trainers.tgqn.")
        if shapes["action"] != (0,):
            raise UserError("The data has actions, and the regression models take none.")
        return {"x_size": shapes["x"][0], "y_size": shapes["y"][0], "time_span": length}


Config = TGQNConfig | SNPConfig
CONFIGS: dict[str, type[Config]] = {
    "tgqn": TGQNConfig,
    "gqn": TGQNConfig,
    "snp": SNPConfig,
    "np": SNPConfig,
}
