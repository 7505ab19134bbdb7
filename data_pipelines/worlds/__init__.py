"""Simulated worlds. They do not use TensorFlow, and yield views not yet split into sets."""

import dataclasses
from collections.abc import Callable, Mapping
from inspect import signature
from typing import Any, Self

import numpy as np

from data_pipelines.worlds.base import World
from data_pipelines.worlds.color_shapes import ColorShapes
from data_pipelines.worlds.gp import GaussianProcess
from data_pipelines.worlds.solids import ColorCube, MultiObject
from snp_tf.support.errors import UserError
from snp_tf.support.settings import Settings, setting

SPLITS = ("train", "test")
_MOST_NUMBERS = 2**27


# Each takes those of `_OPTIONS` that apply to it, by name.
WORLDS: dict[str, Callable[..., World]] = {
    "color_shapes": ColorShapes,
    "color_cube": ColorCube,
    "multi_object": MultiObject,
    "gp": GaussianProcess,
}
_OPTIONS = ("image_size", "jitter", "jitter_share", "task")


@dataclasses.dataclass(frozen=True)
class WorldSettings(Settings):
    """A recipe for a set of episodes."""

    world: str = setting("color_shapes", "Which world to simulate.", choices=WORLDS)
    episodes: int = setting(1000, "Episodes in all, the held-out ones included.", 1, 10**7)
    held_out: int = setting(0, "Episodes in the test split; 0 takes a tenth, up to 256.", 0)
    length: int = setting(10, "Time steps in an episode. For gp, the task's: 20 or 50.", 1, 10_000)
    views: int = setting(20, "Views at each time step. For gp, 100 points.", 1, 10_000)
    image_size: int = setting(64, "Side of a view in pixels. The world scales with it.", 8, 512)
    jitter: bool = setting(False, "Add noise to every move, in a 3D world.")
    jitter_share: float = setting(1.0, "The share of episodes that --jitter applies to.", 0, 1)
    task: str = setting("a", "The paper's regression task, in the gp world.", choices="abc")
    seed: int = setting(0, "Seed of every random draw.", 0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.held_out > self.episodes:
            raise UserError(f"held_out is {self.held_out}, but episodes is only {self.episodes}.")
        for name in _OPTIONS:
            if name not in self.options and getattr(self, name) != getattr(WorldSettings, name):
                raise UserError(f"{name} does not apply to the {self.world} world.")
        if self.jitter_share != 1 and not self.jitter:
            raise UserError("jitter_share needs --jitter.")
        # The work of a curve grows with the square of its points.
        pictures = "image_size" in self.options
        per_view, name = (self.image_size**2, "image_size^2") if pictures else (self.views, "views")
        if self.length * self.views * per_view > _MOST_NUMBERS:
            raise UserError(f"length x views x {name} must be at most {_MOST_NUMBERS:,}.")

    @classmethod
    def pick(cls, values: Mapping[str, Any]) -> Self:
        """The gp world has sizes of its own by default."""
        if values.get("world") == "gp":
            values = {"length": 50 if values.get("task") == "c" else 20, "views": 100, **values}
        return super().pick(values)

    @property
    def options(self) -> dict[str, Any]:
        """The settings that this world is made with."""
        return {name: getattr(self, name) for name in signature(WORLDS[self.world]).parameters}

    @property
    def recipe(self) -> dict[str, Any]:
        """The settings that apply to this world."""
        unused = set(_OPTIONS) - set(self.options)
        if self.jitter_share == 1:
            # A stored set is known by its recipe, and those of earlier releases do not have this.
            unused.add("jitter_share")
        return {name: v for name, v in dataclasses.asdict(self).items() if name not in unused}

    def make(self) -> World:
        return WORLDS[self.world](**self.options)

    @property
    def counts(self) -> dict[str, int]:
        """Episodes in each split."""
        test = self.held_out or min(256, -(-self.episodes // 10))
        return {"train": self.episodes - test, "test": test}

    def rng(self, split: str, index: int) -> np.random.Generator:
        """An episode's randomness. No test episode is in the training split of any other set."""
        return np.random.default_rng([self.seed, SPLITS.index(split), index])
