"""The actions that a planner may choose among. This module does not import TensorFlow."""

from typing import NamedTuple, Self

import numpy as np

from snp_tf.support.errors import UserError
from snp_tf.support.frames import as_numbers, as_text

_ONE_HOT = "one_hot"


class ActionSpace(NamedTuple):
    """Vectors between `low` and `high` [A]. If the space is `discrete`, they are one-hot."""

    low: np.ndarray
    high: np.ndarray
    discrete: bool = False

    @classmethod
    def of_choices(cls, count: int) -> Self:
        return cls(np.zeros(count), np.ones(count), discrete=True)

    @classmethod
    def from_text(cls, text: str, size: int) -> Self:
        if text == _ONE_HOT:
            return cls.of_choices(size)
        low, high = as_numbers("action_space", text, 2 * size).reshape(2, size)
        if (low > high).any():
            raise UserError("action_space must list the lowest values first, and then the highest.")
        return cls(low, high)

    @property
    def text(self) -> str:
        """As a config stores it."""
        return _ONE_HOT if self.discrete else as_text([*self.low, *self.high])

    @property
    def sizes(self) -> np.ndarray:
        """The largest magnitude of each number, or 1 if it is always zero."""
        largest = np.maximum(abs(self.low), abs(self.high))
        return np.where(largest > 0, largest, 1)

    @classmethod
    def spanned_by(cls, action: np.ndarray) -> Self:
        """The smallest space that holds an episode's actions [T, A]. The first may be all zero."""
        if not action[0].any() and len(action) == 1:
            return cls(action[0], action[0], discrete=True)
        action = action if action[0].any() else action[1:]
        one_hot = np.isin(action, (0, 1)).all() and (action.sum(1) == 1).all()
        return cls(action.min(0), action.max(0), bool(one_hot))

    def union(self, other: Self) -> Self:
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return type(self)(low, high, self.discrete and other.discrete)

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        if self.discrete:
            return np.eye(len(self.low), dtype=np.float32)[rng.integers(len(self.low))]
        return rng.uniform(self.low, self.high).astype(np.float32)
