"""The ring of cameras around a 3D world. Its z axis is up, and a viewpoint is (cos u, sin u, u)."""

from typing import NamedTuple

import numpy as np

FIELD_OF_VIEW = 55


class Orbit(NamedTuple):
    """Cameras at `distance` from the point (0, 0, `height`), looking down on it by `pitch`."""

    distance: float
    height: float
    pitch: float

    def poses(self, angle: np.ndarray) -> np.ndarray:
        """Camera-to-world matrices [..., 4, 4]. A camera's axes point right, down and forward."""
        cos, sin, zero = np.cos(angle), np.sin(angle), np.zeros_like(angle)
        level, drop = np.cos(self.pitch), np.sin(self.pitch)
        forward = np.stack([-level * cos, -level * sin, zero - drop], -1)
        right = np.stack([-sin, cos, zero], -1)
        place = [0, 0, self.height] - self.distance * forward
        pose = np.tile(np.eye(4), (*angle.shape, 1, 1))
        pose[..., :3, :] = np.stack([right, np.cross(forward, right), forward, place], -1)
        return pose


RING = Orbit(distance=4.2, height=0.3, pitch=np.radians(30))
OVERHEAD = Orbit(distance=10, height=0, pitch=np.pi / 2)


def viewpoints(angle: np.ndarray) -> np.ndarray:
    return np.stack([np.cos(angle), np.sin(angle), angle], -1).astype(np.float32)


def intrinsics(image_size: int) -> np.ndarray:
    """K, which maps a point in a camera's frame to (column, row). Pixel i spans [i, i + 1)."""
    centre = image_size / 2
    focal = centre / np.tan(np.radians(FIELD_OF_VIEW / 2))
    return np.array([[focal, 0, centre], [0, focal, centre], [0, 0, 1]], np.float32)
