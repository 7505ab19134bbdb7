"""What defines a model. The defaults are the paper's. This module does not import TensorFlow."""

import dataclasses
from typing import Any

from snp_tf.support.errors import UserError
from snp_tf.support.frames import AXES, as_numbers, viewpoint_map
from snp_tf.support.settings import Settings, setting

_DEEPEST = 1024
_MOST_STEPS = 32
# The numbers in a viewpoint, by camera.
_VIEWPOINTS = {"crop": 2, "ring": 3, "pinhole": 16}


@dataclasses.dataclass(frozen=True)
class TGQNConfig(Settings):
    """The Temporal Generative Query Network, or the GQN that it is compared with."""

    model: str = setting("tgqn", "Which model to build.", choices=["tgqn", "gqn"])
    design: str = setting(
        "paper", "The paper's parts, or world-aligned ones.", choices=["paper", "map", "objects"]
    )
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
    pixel_variance: float = setting(2.0, "Variance of the distribution over a pixel.", 1e-6, 1e6)
    pixel_noise: str = setting(
        "gaussian",
        "That distribution. Laplace's gives sharper edges.",
        choices=["gaussian", "laplace"],
    )
    camera: str = setting("crop", "What a viewpoint means to aligned parts.", choices=_VIEWPOINTS)
    crop_share: float = setting(64 / 130, "A crop's side over the canvas's.", 1e-3, 1)
    camera_axes: str = setting(
        "opencv", "Of a pinhole's pose. Imported data sets it.", choices=AXES
    )
    scene_frame: str = setting("", "The scene's origin, scale and rotation. Imported data sets it.")
    action_sizes: str = setting("", "What actions are divided by. Imported data sets it.")
    ring_radius: float = setting(3.6373, "The ring cameras' distance from the z axis.", 0, 1e6)
    ring_height: float = setting(2.4, "Their z.", -1e6, 1e6)
    ring_pitch: float = setting(30.0, "Degrees by which they look down.", -90, 90)
    ring_field_of_view: float = setting(55.0, "Their field of view in degrees.", 1, 179)
    map_size: int = setting(8, "Cells along the side of the world's map.", 2, 64)
    map_reach: float = setting(1.6, "In 3D, the map covers x and y within this of 0.", 1e-6, 1e6)
    map_height: float = setting(1.1, "In 3D, the z of its highest plane.", 1e-6, 1e6)
    objects: int = setting(2, "How many things the objects design can follow.", 1, 16)
    guesses: bool = setting(False, "Whether a map TGQN samples a colour for unseen surfaces.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.design != "paper":
            self._check_aligned()
        if self.viewpoint_size != 16 and (self.scene_frame or self.camera_axes != "opencv"):
            raise UserError("scene_frame and camera_axes are for viewpoints of 16 numbers.")
        if self.scene_frame:
            as_numbers("scene_frame", self.scene_frame, 13)
        if self.action_sizes:
            as_numbers("action_sizes", self.action_sizes, self.action_size)
        if self.guesses and (self.design, self.model) != ("map", "tgqn"):
            raise UserError("Only a TGQN of the map design has guesses. Add --noguesses.")
        if self.image_size % 4:
            raise UserError(f"image_size must be a multiple of 4, not {self.image_size}.")
        if self.kernel_size % 2 == 0:
            raise UserError(f"kernel_size must be odd, not {self.kernel_size}.")

    def _check_aligned(self) -> None:
        if self.viewpoint_size != (size := _VIEWPOINTS[self.camera]):
            raise UserError(
                f"A {self.camera} camera's viewpoint has {size} numbers, and the data's has "
                f"{self.viewpoint_size}. Choose another --camera."
            )
        if (self.design, self.model) == ("map", "tgqn") and self.transition_depth % 4:
            raise UserError("The map design needs a transition_depth that is a multiple of 4.")
        if self.design == "objects":
            if (self.model, self.camera, self.action_size) != ("tgqn", "crop", 0):
                raise UserError(
                    "The objects design is a TGQN for crops without actions. Use --design=map."
                )
            if self.z_depth <= 4 or self.image_size % 16:
                raise UserError(
                    "The objects design needs draw_steps x latent_depth above 4, and an image_size "
                    "that is a multiple of 16."
                )

    @property
    def grid_size(self) -> int:
        """Side of the latents. Each object has one cell of its own."""
        return {"paper": self.image_size // 4, "map": self.map_size, "objects": 1}[self.design]

    @property
    def z_depth(self) -> int:
        return self.draw_steps * self.latent_depth

    def in_scene(self, x: Any) -> Any:
        """Viewpoints [P, Dx] that begin with a user's pose, as a pose in the model's own frame."""
        if not self.scene_frame and self.camera_axes == "opencv":
            return x
        offset, matrix = viewpoint_map(self.scene_frame, self.camera_axes, x.shape[-1])
        return (x - offset) @ matrix

    def centred(self, viewpoints: Any) -> Any:
        return (self.in_scene(viewpoints) - self.viewpoint_centre) / self.viewpoint_spread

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
    """The Sequential Neural Process for vectors, the NP that it is compared with, or Kalman's."""

    model: str = setting("snp", "Which model to build.", choices=["snp", "np", "kalman"])
    x_size: int = setting(1, "Numbers in an x.", 1, 256)
    y_size: int = setting(1, "Numbers in a y.", 1, 256)
    width: int = setting(128, "Units in every layer, and numbers in z.", 1, _DEEPEST)
    time_span: int = setting(20, "T in NP's time code, 0.25 + 0.5 t / T. The data's length.")
    anchors: int = setting(33, "Places at which kalman follows the function.", 1, 512)
    timed: bool = setting(False, "Whether the action is a step's time, which only kalman reads.")
    cycles: int = setting(0, "Periods, such as a day, that kalman's mean may follow.", 0, 64)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.timed and self.model != "kalman":
            raise UserError(f"The data has actions, and the {self.model} model takes none.")

    @property
    def data_shapes(self) -> dict[str, tuple[int, ...]]:
        """The shapes of one x, one y and one action."""
        return {"x": (self.x_size,), "y": (self.y_size,), "action": (int(self.timed),)}

    @staticmethod
    def sizes_for(shapes: dict[str, tuple[int, ...]], length: int) -> dict[str, int]:
        """The settings that suit episodes with such `data_shapes` and so many steps."""
        if len(shapes["y"]) > 1:
            raise UserError("The data holds pictures, which need trainers.tgqn.")
        if shapes["action"] > (1,):
            raise UserError("The data has actions, and regression models take none but the time.")
        sizes = {"x_size": shapes["x"][0], "y_size": shapes["y"][0], "time_span": length}
        return sizes | {"timed": shapes["action"] == (1,)}


Config = TGQNConfig | SNPConfig
CONFIGS: dict[str, type[Config]] = {
    "tgqn": TGQNConfig,
    "gqn": TGQNConfig,
    "snp": SNPConfig,
    "np": SNPConfig,
    "kalman": SNPConfig,
}
