"""Environments that are small enough to learn in a test. Importing this registers them."""

from typing import ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces

SIDE, LENGTH = 16, 12
MOVES = np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]])


def picture(dot, target):
    """Each is a square of 2x2 pixels, on a grid of 6x6 places."""
    pixels = np.full((SIDE, SIDE, 3), 30, np.uint8)
    for channel, (row, column) in enumerate(2 + 2 * np.array([dot, target])):
        pixels[row : row + 2, column : column + 2, 2 * channel] = 255
    return pixels


class Chase(gymnasium.Env):
    """A red dot earns 1 for each step next to or on a blue one. Its choices count from 1."""

    observation_space = spaces.Box(0, 255, (SIDE, SIDE, 3), np.uint8)
    action_space = spaces.Discrete(len(MOVES), start=1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.dot, self.target = self.np_random.integers(6, size=(2, 2))
        return picture(self.dot, self.target), {}

    def step(self, action):
        assert action in self.action_space
        self.dot = np.clip(self.dot + MOVES[action - 1], 0, 5)
        reward = float(abs(self.dot - self.target).sum() <= 1)
        return picture(self.dot, self.target), reward, False, False, {}


class Cliff(gymnasium.Env):
    """A step earns the place that it reaches, and the episode ends at 10 or beyond."""

    metadata: ClassVar = {"render_modes": []}
    observation_space = spaces.Dict(place=spaces.Box(-np.inf, np.inf, (1,), np.float64))

    def __init__(self, action_space=None):
        self.action_space = action_space or spaces.Box(-1.0, 3.0, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.uniform(0, 3, 1)
        return {"place": self.place.copy()}, {}

    def step(self, action):
        assert action in self.action_space
        self.place = self.place + action
        return {"place": self.place.copy()}, self.place[0], bool(self.place[0] >= 10), False, {}


class Words(Cliff):
    observation_space = spaces.Sequence(spaces.Discrete(3))


gymnasium.register("Chase-v0", Chase, max_episode_steps=LENGTH)
gymnasium.register("Cliff-v0", Cliff, max_episode_steps=LENGTH)
gymnasium.register("Words-v0", Words)
gymnasium.register("Keys-v0", Cliff, kwargs={"action_space": spaces.MultiBinary(3)})
gymnasium.register("Endless-v0", Cliff, kwargs={"action_space": spaces.Box(0, np.inf, (1,))})
