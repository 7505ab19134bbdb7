"""A Gymnasium environment, with the observations and actions that a model takes. No TensorFlow."""

import contextlib
import dataclasses
import importlib
import io
import warnings
from typing import Any, NamedTuple

import numpy as np

from data_pipelines.photos import prepare_view
from data_pipelines.worlds.gl import import_mujoco
from snp_tf.support.actions import ActionSpace
from snp_tf.support.errors import UserError
from snp_tf.support.settings import Settings, setting

_EXTRA = "Install snp-tf's control extra: pip install 'snp-tf[control]'"
# It requires labmaze, which only its mazes use and which has no build for this Python.
_DM_CONTROL = f"{_EXTRA}, and then pip install --no-deps dm_control"
_MOST_NUMBERS = 256
# Long enough for an action's effect to show in a small picture.
_SECONDS_HELD = 0.08
# For an environment that has no time limit of its own.
_MOST_STEPS = 10_000


@dataclasses.dataclass(frozen=True)
class EnvironmentSettings(Settings):
    env: str = setting("", "A Gymnasium ID, such as CartPole-v1 or dm_control/reacher-easy-v0.")
    observe: str = setting(
        "",
        "What the model sees: the environment's own observations, or a rendered camera. By default "
        "the camera for DeepMind Control, and else its own.",
        choices=["", "own", "camera"],
    )
    repeat: int = setting(
        0, "Steps for which an action is held; 0 takes 1, or 0.08 s of DeepMind Control.", 0, 100
    )

    @property
    def is_dm_control(self) -> bool:
        return self.env.startswith("dm_control/")


class Step(NamedTuple):
    """`end` is Gymnasium's `terminated`. An episode is also `over` when it is cut off."""

    y: np.ndarray
    reward: float
    end: bool
    over: bool


class Environment:
    """Observations are float32 vectors of `y_size` numbers. If that is 0, they are uint8 pictures.

    Actions are vectors in `actions`, and each is held for `repeat` steps, whose rewards are added.
    """

    def __init__(self, settings: EnvironmentSettings, image_size: int) -> None:
        observe = settings.observe or ("camera" if settings.is_dm_control else "own")
        self.settings, self._image_size = dataclasses.replace(settings, observe=observe), image_size
        self._spaces = _import("gymnasium.spaces", _EXTRA)
        self._env, self._steps = _make(self.settings, image_size), 0
        if not settings.repeat:
            repeat = round(_SECONDS_HELD / self._env.unwrapped.dt) if settings.is_dm_control else 1
            self.settings = dataclasses.replace(self.settings, repeat=max(1, repeat))
        try:
            self.actions, self.y_size = self._action_space(), self._observation_size()
        except UserError:
            self.close()
            raise

    def reset(self, seed: int) -> np.ndarray:
        self._steps = 0
        try:
            return self._seen(self._env.reset(seed=seed)[0])
        except importlib.import_module("gymnasium.error").DependencyNotInstalled as error:
            raise UserError(f"{self.settings.env} cannot draw: {error}") from error

    def step(self, action: np.ndarray) -> Step:
        space, total = self._env.action_space, 0.0
        if self.actions.discrete:
            native: Any = int(space.start + action.argmax())
        else:
            native = np.clip(action.reshape(space.shape), space.low, space.high).astype(space.dtype)
        for _ in range(self.settings.repeat):
            observation, reward, end, cut_off, _ = self._env.step(native)
            total, self._steps = total + float(reward), self._steps + 1
            if over := bool(end or cut_off or self._steps >= _MOST_STEPS):
                break
        if not np.isfinite(total):
            raise UserError(f"{self.settings.env} gave a reward that is not finite.")
        return Step(self._seen(observation), total, bool(end), over)

    def close(self) -> None:
        self._env.close()

    def _action_space(self) -> ActionSpace:
        space = self._env.action_space
        if isinstance(space, self._spaces.Discrete) and space.n <= _MOST_NUMBERS:
            return ActionSpace.of_choices(int(space.n))
        is_box = isinstance(space, self._spaces.Box) and space.dtype.kind == "f"
        if is_box and space.is_bounded() and 0 < space.low.size <= _MOST_NUMBERS:
            return ActionSpace(space.low.ravel().astype(float), space.high.ravel().astype(float))
        raise UserError(
            f"The actions of {self.settings.env} are {_short(space)}. They must be Discrete, or a "
            f"bounded Box of floats, of size up to {_MOST_NUMBERS}."
        )

    def _observation_size(self) -> int:
        space = self._env.observation_space
        shape = (
            space.shape if isinstance(space, self._spaces.Box) and space.dtype == "uint8" else ()
        )
        is_picture = len(shape) > 1 and min(shape[:2]) >= 8 and shape[2:] in [(), (1,), (3,)]
        if is_picture or self.settings.observe == "camera":
            return 0
        if space.is_np_flattenable and 0 < (size := self._spaces.flatdim(space)) <= _MOST_NUMBERS:
            return size
        raise UserError(
            f"The observations of {self.settings.env} are {_short(space)}. They must be uint8 "
            f"pictures [H, W, 3] or up to {_MOST_NUMBERS} numbers. Try --observe=camera."
        )

    def _seen(self, observation: Any) -> np.ndarray:
        if not self.y_size:
            picture = self._env.render() if self.settings.observe == "camera" else observation
            return prepare_view(np.asarray(picture), image_size=self._image_size)[1]
        y = np.array(self._spaces.flatten(self._env.observation_space, observation), np.float32)
        if not np.isfinite(y).all():
            raise UserError(f"{self.settings.env} gave an observation that is not finite.")
        return y


def _make(settings: EnvironmentSettings, image_size: int) -> Any:
    gymnasium, options = _import("gymnasium", _EXTRA), dict[str, Any]()
    if settings.observe == "camera":
        options["render_mode"] = "rgb_array"
    if settings.is_dm_control:
        if options:
            import_mujoco()
            # Without a GPU, shadows take most of the time.
            camera = {"camera_id": 0, "render_flag_overrides": {"shadow": False}}
            options["render_kwargs"] = {"height": image_size, "width": image_size, **camera}
        _import("dm_control", _DM_CONTROL)
        # Importing it registers the IDs, and prints that the mazes are missing.
        with contextlib.redirect_stdout(io.StringIO()):
            _import("shimmy", _EXTRA)
        # dm_control turns these warnings on for every library, and causes one at every step.
        warnings.simplefilter("ignore", DeprecationWarning)
    try:
        env = gymnasium.make(settings.env, **options)
    except (gymnasium.error.Error, ImportError, TypeError, ValueError) as error:
        raise UserError(f"Cannot make the environment {settings.env}: {error}") from error
    if options and "rgb_array" not in env.metadata.get("render_modes", ()):
        raise UserError(f"{settings.env} has no camera: it does not render to rgb_array.")
    return env


def _import(module: str, cure: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise UserError(f"{error.name} is not installed. {cure}") from error


def _short(space: Any) -> str:
    return type(space).__name__ + (f" of shape {list(space.shape)}" if space.shape else "")
