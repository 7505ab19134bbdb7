"""Color Cube and Multi-Object: solids that slide over an arena's floor as their actions say."""

import itertools
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np

from data_pipelines.worlds import cameras
from data_pipelines.worlds.arena import Arena
from data_pipelines.worlds.base import PALETTE, Arrays, SceneWorld

# What each action adds to (x, y, yaw), in moves. Left and up are as on the map.
MOVES = {
    "left": (-1, 0, 0),
    "right": (1, 0, 0),
    "up": (0, 1, 0),
    "down": (0, -1, 0),
    "clockwise": (0, 0, -1),
    "anticlock.": (0, 0, 1),
}
_TURNS = 12
MOVE_SIZE = np.array([0.4, 0.4, 2 * np.pi / _TURNS])
# The standard deviation of jitter, in moves.
JITTER = 0.25


class Scene(NamedTuple):
    """Each solid's (x, y, yaw) [T, S, 3] and action [T, S], and each geom's palette index."""

    place: np.ndarray
    action: np.ndarray
    colour: np.ndarray


class Solids(SceneWorld[Scene]):
    """Solids start on the lattice of their moves. Jitter takes them off it.

    Attributes:
        bodies: each solid's MJCF geoms.
        choices: how many of the `MOVES` a solid has.
        reach: how many moves from the centre a solid's own centre may go, along either axis.
        width: the side of the square that a solid keeps to itself.
    """

    bodies: ClassVar[list[str]]
    choices: ClassVar[int]
    reach: ClassVar[int]
    width: ClassVar[float]

    def __init__(self, image_size: int, jitter: bool, jitter_share: float = 1.0) -> None:
        self._arena, self._intrinsics = (
            Arena(self.bodies, image_size),
            cameras.intrinsics(image_size),
        )
        self._geoms = sum(body.count("<geom") for body in self.bodies)
        self._joint_actions = np.array(
            list(itertools.product(range(self.choices), repeat=len(self.bodies)))
        )
        moves = np.array(list(MOVES.values()))[: self.choices]
        self._joint_moves, self._movable = moves[self._joint_actions], abs(moves).max(0)
        self._jitter, self._jitter_share = JITTER * self._movable * jitter, jitter_share

    def episode(self, rng: np.random.Generator, length: int, views: int) -> Arrays:
        arrays = super().episode(rng, length, views)
        pose = cameras.RING.poses(arrays["x"][..., 2]).astype(np.float32)
        return arrays | {"pose": pose, "intrinsics": self._intrinsics}

    def simulate(self, rng: np.random.Generator, length: int) -> Scene:
        """Actions are uniform among those that keep the solids inside and apart. So is jitter."""
        colour, size = rng.permutation(len(PALETTE))[: self._geoms], (len(self.bodies), 3)
        turns = _TURNS if self._movable[2] else 1
        low, high = (-self.reach, -self.reach, 0), (self.reach + 1, self.reach + 1, turns)
        place = self._until_allowed(rng.integers, low, high, size)
        jitter = self._jitter * (self._jitter_share == 1 or rng.random() < self._jitter_share)
        places, actions = [], []
        for _ in range(length):
            choice = rng.choice(np.flatnonzero(self._allowed(place + self._joint_moves)))
            aim = place + self._joint_moves[choice]
            place = self._until_allowed(rng.normal, aim, jitter)
            places.append(place * MOVE_SIZE)
            actions.append(self._joint_actions[choice])
        return Scene(np.stack(places), np.stack(actions), colour)

    def _until_allowed(self, draw: Callable, *arguments: Any) -> np.ndarray:
        return next(filter(self._allowed, (draw(*arguments) for _ in itertools.count())))

    def _allowed(self, place: np.ndarray) -> np.ndarray:
        """[..., S, 3], in moves -> [...] bool."""
        floor = place[..., :2]
        gaps = abs(floor[..., None, :] - floor[..., None, :, :]).max(-1) * MOVE_SIZE[0]
        # Each solid overlaps itself.
        apart = (gaps < self.width).sum((-2, -1)) == len(self.bodies)
        return apart & (abs(floor).max((-2, -1)) <= self.reach)

    def actions(self, scene: Scene) -> np.ndarray:
        """One one-hot vector per solid, side by side."""
        return np.eye(self.choices, dtype=np.float32)[scene.action].reshape(len(scene.action), -1)

    def action_names(self, scene: Scene) -> list[list[str]]:
        return [[list(MOVES)[action] for action in step] for step in scene.action]

    def viewpoints(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return cameras.viewpoints(rng.uniform(0, 2 * np.pi, shape))

    def fixed_viewpoints(self) -> dict[str, np.ndarray]:
        degrees = [quarter + offset for quarter in range(0, 360, 90) for offset in (0, 20)]
        return {f"{angle}°": cameras.viewpoints(np.radians(angle)) for angle in degrees}

    def render(self, scene: Scene, x: np.ndarray) -> np.ndarray:
        return self._arena.render(scene.place, _rgba(scene.colour), cameras.RING, x[..., 2])

    def draw_map(self, scene: Scene) -> np.ndarray:
        from_south = np.full((len(scene.place), 1), -np.pi / 2)
        maps = self._arena.render(scene.place, _rgba(scene.colour), cameras.OVERHEAD, from_south)
        return maps[:, 0]

    def background(self, x: np.ndarray) -> np.ndarray:
        anywhere, clear = np.zeros((1, len(self.bodies), 3)), np.zeros((self._geoms, 4))
        return self._arena.render(anywhere, clear, cameras.RING, x[None, :, 2])[0]


def _rgba(colour: np.ndarray) -> np.ndarray:
    return np.pad(PALETTE[colour] / 255, [(0, 0), (0, 1)], constant_values=1)


class ColorCube(Solids):
    """One cube, which also turns. Its five faces are thin boxes of different colours.

    Side i, the geom of that number, faces the angle yaw + 90 i degrees. The last geom is the top.
    """

    choices, reach, width = 6, 2, 1.1
    bodies: ClassVar = [
        """
        <geom type="box" pos=".55 0 .55" size=".0001 .55 .55"/>
        <geom type="box" pos="0 .55 .55" size=".55 .0001 .55"/>
        <geom type="box" pos="-.55 0 .55" size=".0001 .55 .55"/>
        <geom type="box" pos="0 -.55 .55" size=".55 .0001 .55"/>
        <geom type="box" pos="0 0 1.1" size=".55 .55 .0001"/>
        """
    ]

    def facing(self, scene: Scene, side: int, x: np.ndarray) -> np.ndarray:
        """[T, V]: the cosine between a side's normal and its line to each camera x [T, V, 3].

        The side can be seen where that is positive.
        """
        centre, angle = scene.place[:, :, :2], scene.place[:, :, 2] + side * np.pi / 2
        normal = np.stack([np.cos(angle), np.sin(angle)], -1)
        line = cameras.RING.poses(x[..., 2])[..., :2, 3] - (centre + normal * self.width / 2)
        return (normal * line).sum(-1) / np.linalg.norm(line, axis=-1)


class MultiObject(Solids):
    """A sphere, a cylinder and a cube of different colours, which only slide."""

    choices, reach, width = 4, 3, 0.76
    bodies: ClassVar = [
        '<geom type="sphere" pos="0 0 .38" size=".38"/>',
        '<geom type="cylinder" pos="0 0 .5" size=".38 .5"/>',
        '<geom type="box" pos="0 0 .38" size=".38 .38 .38"/>',
    ]
    resynchronise_at = 20
