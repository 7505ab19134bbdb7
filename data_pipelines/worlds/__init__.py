"""Simulated worlds. They use NumPy alone, and yield views that are not yet split into sets."""

import dataclasses
from collections.abc import Callable
from typing import Protocol

import numpy as np

from data_pipelines.worlds.color_shapes import ColorShapes
from snp_tf.support.errors import UserError
from snp_tf.support.settings import Settings, setting

SPLITS = ("train", "test")
_MOST_PIXELS = 2**27


class World(Protocol):
    def episode(self, rng: np.random.Generator, length: int, views: int) -> dict[str, np.ndarray]:
        """x [length, views, Dx], y [length, views, ...] and action [length, A]."""


WORLDS: dict[str, Callable[[int], World]] = {"color_shapes": ColorShapes}


@dataclasses.dataclass(frozen=True)
class WorldSettings(Settings):
    """A recipe for a set of episodes."""

    world: str = setting("color_shapes", "Which world to simulate.", choices=WORLDS)
    episodes: int = setting(1000, "Episodes in all, the held-out ones included.", 1, 10**7)
    held_out: int = setting(0, "Episodes in the test split; 0 takes a tenth, up to 256.", 0)
    length: int = setting(10, "Time steps in an episode.", 1, 10_000)
    views: int = setting(20, "Views at each time step.", 1, 10_000)
    image_size: int = setting(64, "Side of a view in pixels. The world scales with it.", 8, 512)
    seed: int = setting(0, "Seed of every random draw.", 0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.held_out > self.episodes:
            raise UserError(f"held_out is {self.held_out}, but episodes is only {self.episodes}.")
        if self.length * self.views * self.image_size**2 > _MOST_PIXELS:
            raise UserError(f"length x views x image_size^2 must be at most {_MOST_PIXELS:,}.")

    @property
    def counts(self) -> dict[str, int]:
        """Episodes in each split."""
        test = self.held_out or min(256, -(-self.episodes // 10))
        return {"train": self.episodes - test, "test": test}

    def rng(self, split: str, index: int) -> np.random.Generator:
        """An episode's randomness. No test episode is in the training split of any other set."""
        return np.random.default_rng([self.seed, SPLITS.index(split), index])
