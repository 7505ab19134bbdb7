"""Plays episodes of an environment."""

import enum
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from data_pipelines.environments import Environment
from data_pipelines.episodes.packing import Packed, pack
from snp_tf.inference.predictor import Predictor
from snp_tf.support.actions import ActionSpace

# From the latest observation, the action that led to it and its reward, to the next action.
Policy = Callable[[np.ndarray, np.ndarray, float], np.ndarray]

_LONGEST_BURST = 10
# After so many steps without any reward, bursts of a random action come four times as often.
_PATIENCE = 30


class Purpose(enum.IntEnum):
    """Each has random streams of its own, so that no seed plays a training episode again."""

    TRAINING_EPISODE = 0
    SCORED_EPISODE = 1
    BATCH = 2


def stream(purpose: Purpose, seed: int, index: int) -> np.random.Generator:
    return np.random.default_rng([purpose, seed, index])


class Played(NamedTuple):
    """One episode, each [T, ...]. The first step is the reset, whose action and reward are zero."""

    y: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    end: np.ndarray

    @classmethod
    def from_stored(cls, arrays: dict[str, np.ndarray]) -> Self:
        return cls(arrays["y"][:, 0], arrays["action"], arrays["reward"], arrays["end"])

    def packed(self) -> Packed:
        return pack(self.x, self.y[:, None], self.action, self.reward, self.end)

    @property
    def x(self) -> np.ndarray:
        """[T, 1, 1]: one view at each step, from the one fixed sensor."""
        return np.zeros((len(self.y), 1, 1), np.float32)

    @property
    def actions_taken(self) -> int:
        return len(self.y) - 1

    @property
    def total_reward(self) -> float:
        return float(self.reward.sum(dtype=float))


def play(
    env: Environment, policy: Policy, rng: np.random.Generator, most_actions: float = np.inf
) -> Played:
    y, action = env.reset(int(rng.integers(2**31))), np.zeros(len(env.actions.low), np.float32)
    steps, over = [(y, action, 0.0, False)], False
    while not over and len(steps) <= most_actions:
        action = policy(*steps[-1][:3])
        y, reward, end, over = env.step(action)
        steps.append((y, action, reward, end))
    ys, *others = zip(*steps, strict=True)
    return Played(np.array(ys), *(np.array(field, np.float32) for field in others))


def at_random(space: ActionSpace, rng: np.random.Generator) -> Policy:
    return lambda *_: space.sample(rng)


def planned(model: Predictor, rng: np.random.Generator) -> Policy:
    """For one episode."""
    session = model.session(int(rng.integers(2**31)))

    def policy(y: np.ndarray, action: np.ndarray, reward: float) -> np.ndarray:
        session.step([[0.0]], [y], action=action)
        return session.act()

    return policy


def exploring(policy: Policy, space: ActionSpace, noise: float, rng: np.random.Generator) -> Policy:
    """Adds `noise`, as a share of half the range, and now and then holds a random action.

    Noise alone would never take a good policy far from where it likes to be.
    """
    burst, unrewarded = list[np.ndarray](), 0

    def noisy(y: np.ndarray, last_action: np.ndarray, reward: float) -> np.ndarray:
        nonlocal unrewarded
        action, unrewarded = policy(y, last_action, reward), 0 if reward else unrewarded + 1
        if not burst and rng.random() < noise * (4 if unrewarded > _PATIENCE else 1) / 6:
            burst.extend([space.sample(rng)] * int(rng.integers(1, _LONGEST_BURST + 1)))
        if burst or space.discrete:
            return burst.pop() if burst else action
        moved = rng.normal(action, noise * (space.high - space.low) / 2)
        return np.clip(moved, space.low, space.high).astype(np.float32)

    return noisy
