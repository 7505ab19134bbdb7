"""What a calibrated camera's viewpoint must satisfy, as checks inside the graph.

Such a viewpoint is the top three rows of a camera-to-world matrix, and then (fx, fy, cx, cy) over
the picture's side. A model would draw a picture for any 16 numbers, so mistakes would go unnoticed.
"""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from snp_tf.inference.guards import Rules
from snp_tf.support.frames import AXES, viewpoint_map

# Twice what importing allows, so that rounding cannot refuse a pose that was trained on.
_TOLERANCE = 0.02
# In sides of the picture. That focal length is a field of view of 0.6 degrees.
_LONGEST_FOCAL_LENGTH, _FARTHEST_PRINCIPAL_POINT = 100, 3


def rules_for(config: Any) -> Rules | None:
    """None unless the model's x is a calibrated viewpoint."""
    if not config.calibrated:
        return None
    offset, matrix = viewpoint_map(config.scene_frame, config.camera_axes)
    # From the world's origin to the scene, in the model's units of length.
    to_scene = offset[3:12:4] * np.linalg.norm(matrix[3])
    return functools.partial(_rules, forward=AXES[config.camera_axes][2], to_scene=to_scene)


def _rules(x: tf.Tensor, forward: int, to_scene: np.ndarray) -> Iterator[tuple[tf.Tensor, str]]:
    # Sixteen equal numbers are padding, as this package and a batching server write it.
    padding = tf.reduce_all(x == x[..., :1], -1)
    rows = [x[..., first : first + 3] for first in (0, 4, 8)]
    rotation, position = tf.stack(rows, -2), x[..., 3:12:4]
    focal, principal = x[..., 12:14], x[..., 14:]

    gram = tf.reduce_sum(rotation[..., None, :] * rotation[..., None, :, :], -1)
    rigid = tf.reduce_all(abs(gram - tf.eye(3)) <= _TOLERANCE, [-2, -1])
    rigid &= tf.reduce_sum(tf.linalg.cross(rows[0], rows[1]) * rows[2], -1) > 0
    yield (
        padding | rigid,
        "holds a pose that is not a rotation and a position. Is it transposed, scaled or mirrored?",
    )

    # The top of a transposed 4 x 4 matrix is a valid pose at exactly the origin. A camera that is
    # really there is either the world's reference, and so not turned, or else faces the scene.
    at_origin = tf.reduce_all(position == 0, -1)
    unturned = tf.reduce_all(abs(abs(rotation) - tf.eye(3)) <= _TOLERANCE, [-2, -1])
    depth = forward * tf.reduce_sum(rotation[..., 2] * to_scene, -1)
    faces_scene = depth > max(1.0, 0.7 * float(np.linalg.norm(to_scene)))
    yield (
        padding | ~at_origin | unturned | faces_scene,
        "holds a camera at exactly (0, 0, 0) that does not face the scene. Is its pose transposed?",
    )

    lens = (focal > 0) & (focal <= _LONGEST_FOCAL_LENGTH)
    lens &= abs(principal - 0.5) <= _FARTHEST_PRINCIPAL_POINT
    yield (
        padding | tf.reduce_all(lens, -1),
        "holds an impossible lens. Give (fx, fy, cx, cy) over the picture's side, not in pixels.",
    )
