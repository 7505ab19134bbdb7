"""The base classes of the models' configs. No config imports TensorFlow, so --help is instant."""

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

from snp_tf.support.actions import ActionSpace
from snp_tf.support.errors import UserError
from snp_tf.support.frames import AXES, as_numbers, viewpoint_map
from snp_tf.support.settings import Settings, setting

if TYPE_CHECKING:
    from snp_tf.process import Process

# The most channels in a layer, and the most iterations of one.
DEEPEST, MOST_STEPS = 1024, 32

Shapes = dict[str, tuple[int, ...]]

_OF_PLANS = {"action_space", "horizon", "candidates", "iterations", "discount"}

# For each camera: the numbers in a viewpoint, and the fields that calibrate it.
CAMERAS: dict[str, tuple[int, set[str]]] = {
    "crop": (2, {"crop_share"}),
    "ring": (3, {"ring_radius", "ring_height", "ring_pitch", "ring_field_of_view"}),
    "pinhole": (16, set()),
    "fixed": (1, set()),
}


@dataclasses.dataclass(frozen=True)
class Config(Settings):
    """All that defines a model, apart from its weights. The run folder stores its fields.

    A subclass redeclares `model` with the names that it answers to as `choices`. Subclasses of
    `SceneConfig` and `VectorConfig` are offered by a trainer, and their fields become its flags.
    """

    model: str = setting("", "Which model to build.")
    # What a stored config means by lacking a field, where that is not the field's default.
    when_not_stored: ClassVar[Mapping[str, Any]] = {}
    # Whether the model that it builds has an `own_loss`, so that the ELBO's flags are refused.
    has_own_loss: ClassVar[bool] = False

    def build(self) -> Process:
        """A model with fresh weights. `keras.utils.set_random_seed` makes them repeatable."""
        raise NotImplementedError

    @property
    def data_shapes(self) -> Shapes:
        """The shapes of one "x", one "y" and one "action"."""
        raise NotImplementedError

    @classmethod
    def sizes_for(cls, shapes: Shapes, length: int) -> dict[str, Any]:
        """The settings that suit episodes with such `data_shapes` and so many steps."""
        raise NotImplementedError

    def handed_on(self, shapes: Shapes) -> dict[str, Any]:
        """The fields that a run takes over, if it starts from this model on data of such shapes."""
        return dict(vars(self))

    def with_notes(self, notes: Mapping[str, Any]) -> Self:
        """For the same weights, given the notes of a table that has been updated since the fit."""
        return self

    @property
    def calibrated(self) -> bool:
        """Whether x is a camera's pose and lens. If so, `scene_frame` and `camera_axes` exist."""
        return False

    @property
    def rig(self) -> dict[str, Any]:
        """The fields that describe the cameras and actions behind the data, and not the model."""
        return {}

    @property
    def title(self) -> str:
        """The flags that choose this model, for messages."""
        return f"--model={self.model}"

    @property
    def used_fields(self) -> set[str]:
        """The fields that a user may set. A subclass leaves out those that others switch off."""
        return {field.name for field in dataclasses.fields(self)}

    def check_conventions(self, stated: Mapping[str, Any]) -> None:
        """Refuses data whose manifest states conventions, such as camera axes, unlike its own."""


@dataclasses.dataclass(frozen=True)
class AgentConfig(Config):
    """What the models share that take actions, and can predict rewards and plan with them."""

    action_size: int = setting(0, "Numbers in an action; 0 for a world without.", 0, 256)
    action_sizes: str = setting("", "What actions are divided by. The data sets it.")
    reward_size: str = setting("", "The largest reward. Data with rewards sets it.")
    action_space: str = setting(
        "", "For plans: one_hot, or all lowest and all highest values. Data with rewards sets it."
    )
    horizon: int = setting(8, "Steps in a plan.", 1, 100)
    candidates: int = setting(64, "Plans that are imagined at once.", 1, 4096)
    iterations: int = setting(3, "Rounds in which the plans are refined.", 1, 16)
    discount: float = setting(0.95, "What a reward is worth if it comes one step later.", 0, 0.999)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.action_sizes:
            as_numbers("action_sizes", self.action_sizes, self.action_size)
        if self.reward_size and as_numbers("reward_size", self.reward_size, 1) <= 0:
            raise UserError(f"reward_size must be above 0, not {self.reward_size}.")
        if self.action_space:
            ActionSpace.from_text(self.action_space, self.action_size)

    @property
    def actions(self) -> ActionSpace:
        return ActionSpace.from_text(self.action_space, self.action_size)

    @property
    def action_divisors(self) -> Any:
        if not self.action_sizes:
            return 1.0
        return as_numbers("action_sizes", self.action_sizes, self.action_size)

    @property
    def used_fields(self) -> set[str]:
        return super().used_fields - (set() if self.reward_size else _OF_PLANS)

    def handed_on(self, shapes: Shapes) -> dict[str, Any]:
        fields = super().handed_on(shapes)
        del fields["reward_size"], fields["action_space"]
        if shapes["action"] != self.data_shapes["action"]:
            del fields["action_sizes"]
        return fields

    def with_outcomes(self, model: Process) -> Process:
        """`build` passes its model through this, which adds a head if the data has rewards."""
        if self.reward_size:
            model.add_outcomes(float(self.reward_size))
        return model


@dataclasses.dataclass(frozen=True)
class SceneConfig(AgentConfig):
    """What the models of pictures share. `trainers.tgqn` offers them. Defaults are the paper's."""

    model: str = setting("tgqn", "Which model to build.", choices=["tgqn", "gqn"])
    image_size: int = setting(64, "Side of a view in pixels, a multiple of 4.", 8, 512)
    viewpoint_size: int = setting(2, "Numbers in a viewpoint.", 1, 256)
    tower_depth: int = setting(256, "Channels of the Tower and of a set's code.", 2, DEEPEST)
    draw_depth: int = setting(128, "Channels of the prior and posterior ConvLSTMs.", 1, DEEPEST)
    draw_steps: int = setting(6, "DRAW steps in each time step.", 1, MOST_STEPS)
    latent_depth: int = setting(4, "Channels of z drawn at each DRAW step.", 1, 64)
    renderer_depth: int = setting(128, "Channels of the renderer's ConvLSTM.", 1, DEEPEST)
    kernel_size: int = setting(5, "Width of the ConvLSTM and head kernels, odd.", 1, 9)
    posterior_offset: bool = setting(False, "Predict the posterior as an offset from the prior.")
    background: float = setting(0.0, "Grey level that pictures are read and drawn against.", 0, 1)
    pixel_variance: float = setting(2.0, "Variance of the distribution over a pixel.", 1e-6, 1e6)
    pixel_noise: str = setting(
        "gaussian",
        "That distribution. Laplace's gives sharper edges.",
        choices=["gaussian", "laplace"],
    )
    camera_axes: str = setting(
        "opencv", "Of a pinhole's pose. Imported data sets it.", choices=AXES
    )
    scene_frame: str = setting("", "The scene's origin, scale and rotation. Imported data sets it.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.viewpoint_size != 16 and (self.scene_frame or self.camera_axes != "opencv"):
            raise UserError("scene_frame and camera_axes are for viewpoints of 16 numbers.")
        if self.scene_frame:
            as_numbers("scene_frame", self.scene_frame, 13)
        if self.image_size % 4:
            raise UserError(f"image_size must be a multiple of 4, not {self.image_size}.")
        if self.kernel_size % 2 == 0:
            raise UserError(f"kernel_size must be odd, not {self.kernel_size}.")

    @property
    def calibrated(self) -> bool:
        return bool(self.scene_frame)

    @property
    def rig(self) -> dict[str, Any]:
        sizes = "image_size", "viewpoint_size", "action_size"
        names = *sizes, "camera_axes", "scene_frame", "action_sizes"
        return {name: getattr(self, name) for name in names}

    @property
    def has_transition(self) -> bool:
        """Whether z depends on the last z. The baseline, GQN, draws each z afresh."""
        return self.model == "tgqn"

    @property
    def z_depth(self) -> int:
        return self.draw_steps * self.latent_depth

    def in_scene(self, x: Any) -> Any:
        """Viewpoints [P, Dx] that begin with a user's pose, as a pose in the model's own frame."""
        if not self.scene_frame and self.camera_axes == "opencv":
            return x
        offset, matrix = viewpoint_map(self.scene_frame, self.camera_axes, x.shape[-1])
        return (x - offset) @ matrix

    @property
    def data_shapes(self) -> Shapes:
        picture = (self.image_size, self.image_size, 3)
        return {"x": (self.viewpoint_size,), "y": picture, "action": (self.action_size,)}

    @classmethod
    def sizes_for(cls, shapes: Shapes, length: int) -> dict[str, Any]:
        if shapes["y"] != (shapes["y"][0], shapes["y"][0], 3):
            raise UserError(
                f"The data has y of shape {list(shapes['y'])}, which is not a square RGB picture. "
                "Vectors need trainers.snp."
            )
        names = {"x": "viewpoint_size", "y": "image_size", "action": "action_size"}
        return {name: shapes[field][0] for field, name in names.items()}

    def handed_on(self, shapes: Shapes) -> dict[str, Any]:
        fields = super().handed_on(shapes)
        if shapes["x"] != self.data_shapes["x"]:
            del fields["camera_axes"], fields["scene_frame"]
        return fields

    def check_conventions(self, stated: Mapping[str, Any]) -> None:
        if (axes := stated.get("camera_axes", self.camera_axes)) != self.camera_axes:
            raise UserError(f"The data's poses are {axes}, and the model's {self.camera_axes}.")


@dataclasses.dataclass(frozen=True)
class CameraConfig(SceneConfig):
    """What the designs share that are told the geometry of their `camera`."""

    camera: str = setting("crop", "What a viewpoint means.", choices=CAMERAS)
    crop_share: float = setting(64 / 130, "A crop's side over the canvas's.", 1e-3, 1)
    ring_radius: float = setting(3.6373, "The ring cameras' distance from the z axis.", 0, 1e6)
    ring_height: float = setting(2.4, "Their z.", -1e6, 1e6)
    ring_pitch: float = setting(30.0, "Degrees by which they look down.", -90, 90)
    ring_field_of_view: float = setting(55.0, "Their field of view in degrees.", 1, 179)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.viewpoint_size != (size := CAMERAS[self.camera][0]):
            raise UserError(
                f"A {self.camera} camera's viewpoint has {size} numbers, and the data's has "
                f"{self.viewpoint_size}. Choose another --camera, or other --data."
            )

    @property
    def used_fields(self) -> set[str]:
        of_cameras = {name for _, names in CAMERAS.values() for name in names}
        return super().used_fields - of_cameras | CAMERAS[self.camera][1]

    @property
    def calibrated(self) -> bool:
        return self.camera == "pinhole"

    @property
    def rig(self) -> dict[str, Any]:
        names = "camera", *CAMERAS[self.camera][1]
        return super().rig | {name: getattr(self, name) for name in names}


@dataclasses.dataclass(frozen=True)
class VectorConfig(Config):
    """What the models of vectors share. `trainers.snp` offers them."""

    x_size: int = setting(1, "Numbers in an x.", 1, 256)
    y_size: int = setting(1, "Numbers in a y.", 1, 256)

    @property
    def data_shapes(self) -> Shapes:
        return {"x": (self.x_size,), "y": (self.y_size,), "action": (0,)}

    @classmethod
    def sizes_for(cls, shapes: Shapes, length: int) -> dict[str, Any]:
        if len(shapes["y"]) > 1:
            raise UserError("The data holds pictures, which need trainers.tgqn.")
        return {"x_size": shapes["x"][0], "y_size": shapes["y"][0]}
