"""Color Shapes: two shapes bounce around a white canvas, and views are square crops of it."""

from typing import NamedTuple

import numpy as np

from data_pipelines.worlds.base import PALETTE, SceneWorld

SHAPES = 2
CHANGE_RATE = 0.05
# In pixels, for views of 64.
_CANVAS, _SHAPE, _SPEED = 130, 38, 13


class Scene(NamedTuple):
    """Each shape's form [2], top-left (row, column) [T, 2, 2] and place in the palette [T, 2].

    The palette runs from back to front. A change of colour swaps 0 with 1, 2 with 3, and 4 with 5.
    """

    form: np.ndarray
    position: np.ndarray
    colour: np.ndarray


class ColorShapes(SceneWorld[Scene]):
    """The world, scaled so that a view is `image_size` pixels wide.

    A viewpoint is the crop's top-left (row, column) over its largest possible value.
    """

    def __init__(self, image_size: int) -> None:
        scale = image_size / 64
        self.view_side, self.canvas_side = image_size, round(_CANVAS * scale)
        self.farthest = self.canvas_side - self.view_side
        self.shape_side, self.speed = round(_SHAPE * scale), _SPEED * scale
        down, across = (np.indices((self.shape_side,) * 2) + 0.5) / self.shape_side
        triangle = abs(across - 0.5) <= down / 2
        circle = np.hypot(down - 0.5, across - 0.5) <= 0.5
        self._stencils = np.stack([triangle, np.ones_like(circle), circle])[..., None].repeat(3, -1)
        self._swatches = np.tile(PALETTE[:, None], (1, self.shape_side, 1))

    def simulate(self, rng: np.random.Generator, length: int) -> Scene:
        limit = self.canvas_side - self.shape_side
        form = rng.integers(len(self._stencils), size=SHAPES)
        first_colour = rng.integers(len(PALETTE), size=SHAPES)
        change_step = rng.geometric(CHANGE_RATE, SHAPES)
        angle = rng.uniform(0, 2 * np.pi, SHAPES)
        velocity = self.speed * np.stack([np.sin(angle), np.cos(angle)], -1)
        positions = [rng.uniform(0, limit, (SHAPES, 2))]
        for _ in range(length - 1):
            ahead = positions[-1] + velocity
            velocity = np.where((ahead < 0) | (ahead > limit), -velocity, velocity)
            positions.append(positions[-1] + velocity)
        changed = np.arange(length)[:, None] >= change_step
        return Scene(form, np.stack(positions), first_colour ^ changed)

    def actions(self, scene: Scene) -> np.ndarray:
        return np.zeros((len(scene.colour), 0), np.float32)

    def action_names(self, scene: Scene) -> list[list[str]]:
        return [[] for _ in scene.colour]

    def viewpoints(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        corners = rng.integers(0, self.farthest, (*shape, 2), endpoint=True)
        return (corners / self.farthest).astype(np.float32)

    def fixed_viewpoints(self) -> dict[str, np.ndarray]:
        corners = {"NW": (0, 0), "NE": (0, 1), "SW": (1, 0), "SE": (1, 1)}
        return {name: np.array(corner, np.float32) for name, corner in corners.items()}

    def render(self, scene: Scene, x: np.ndarray) -> np.ndarray:
        return self.crop(self.draw_map(scene), np.rint(x * self.farthest).astype(int))

    def background(self, x: np.ndarray) -> np.ndarray:
        return np.full((len(x), self.view_side, self.view_side, 3), 255, np.uint8)

    def draw_map(self, scene: Scene) -> np.ndarray:
        """The whole canvas at each step, [T, side, side, 3] uint8."""
        canvases = np.full((len(scene.colour), self.canvas_side, self.canvas_side, 3), 255, "uint8")
        corners = np.round(scene.position).astype(int).tolist()
        for canvas, corner, colour in zip(canvases, corners, scene.colour.tolist(), strict=True):
            for shape in sorted(range(SHAPES), key=colour.__getitem__):
                row, column = corner[shape]
                box = canvas[row : row + self.shape_side, column : column + self.shape_side]
                np.copyto(
                    box, self._swatches[colour[shape]], where=self._stencils[scene.form[shape]]
                )
        return canvases

    def crop(self, canvases: np.ndarray, corners: np.ndarray) -> np.ndarray:
        """Views [T, V, side, side, 3] with the top-left pixels `corners` [T, V, 2]."""
        window = (self.view_side, self.view_side, 3)
        windows = np.lib.stride_tricks.sliding_window_view(canvases, window, (1, 2, 3))
        return windows[np.arange(len(canvases))[:, None], corners[..., 0], corners[..., 1], 0]
