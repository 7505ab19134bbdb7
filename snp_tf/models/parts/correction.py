"""How a step's views correct the parts, which compete for patches and triangulate what they win."""

from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from snp_tf.models.parts.geometry import Views, solve
from snp_tf.models.parts.network import Network, length, within
from snp_tf.models.parts.patches import FEATURES, Patches, Sight
from snp_tf.models.parts.state import FORM_SIZE, MEMORY_SIZE, PAINT_SIZE, Parts
from snp_tf.ops import small
from snp_tf.ops.shapes import sizes

# How far from a part its patches are looked for in each round, until it has learned better.
_RADII = (0.7, 0.5, 0.35)
_OUTPUTS = [3, 3, 3, FORM_SIZE, FORM_SIZE, 1, PAINT_SIZE, 1, 1, 1, MEMORY_SIZE, MEMORY_SIZE]


class Correction(keras.layers.Layer):
    """Shapes are of B scenes, V views, K parts and N patches."""

    def __init__(self, width: int, reach: Sequence[float]) -> None:
        super().__init__()
        self._reach = reach
        known = MEMORY_SIZE + FORM_SIZE + 2
        self.search = Network(known, 48, 3 * len(_RADII) + 3, gain=0.02)
        self.completion = Network(8 + FORM_SIZE, 48, 6, gain=0.05)
        self.offsets = Network(3, FEATURES)
        inputs = FEATURES + 24 + PAINT_SIZE + known
        self.update = Network(inputs, width, width, sum(_OUTPUTS), gain=0.05)
        self.built = True

    def correct(self, parts: Parts, sight: Sight) -> tuple[Parts, tf.Tensor]:
        """The corrected parts, and the mass [B, K, 1] that each has won over all views.

        A part that wins nothing is left as it was, but loses presence if it should be in view.
        """
        *searches, precision = tf.split(self.search(_known(parts)), len(_RADII) + 1, -1)
        precision = tf.exp(2 * within(2, precision) - 2 + 2 * parts.presence)
        found, mass = parts, tf.ones_like(parts.presence)
        for radius, search in zip(_RADII, searches, strict=True):
            won = _compete(found, mass, sight, radius, search)
            mass, kept = tf.reduce_sum(won, [1, 3])[..., None], 0.1 + 2 * parts.presence
            keys = tf.reduce_sum(small.product(won, sight.patches.key), 1)
            key = (keys + kept * parts.key) / (mass + kept)
            votes = _mean_votes(won, sight.patches)
            if radius == _RADII[-1]:
                votes = self._completed(parts, won, sight.patches, *votes)
            place = _triangulate(parts.place, precision, sight.views, *votes)
            found = parts._replace(place=place, key=key)
        return self._updated(parts, found, won, mass, sight), mass

    def _completed(
        self, parts: Parts, won: tf.Tensor, patches: Patches, point: tf.Tensor, weight: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Allows for what a picture's border, or another part, has cut off a part."""
        across, down = tf.split(patches.point, 2, -1)
        powers = [tf.ones_like(down), patches.point, across * patches.point, down**2]
        sums = small.product(won, tf.concat(powers, -1))
        mass, rest = tf.split(sums, [1, 5], -1)
        mean, squares = tf.split(rest / (mass + 1e-3), [2, 3], -1)
        across, down = tf.split(mean, 2, -1)
        uu, uv, vv = tf.split(squares - tf.concat([across * mean, down**2], -1), 3, -1)
        # An even spread of mass ends this far from its mean.
        half = tf.sqrt(3 * tf.maximum(tf.concat([uu, vv], -1), 0) + 1e-3)
        cut = tf.sigmoid(20 * (tf.concat([half + mean, half - mean], -1) - 0.9))
        outwards = cut[..., :2] - cut[..., 2:]
        form = tf.broadcast_to(parts.form[:, None], [*sizes(mass)[:3], FORM_SIZE])
        shape = [4 * half - 1, tf.asinh(30 * uv), tf.math.log(mass + 0.1) / 2, 2 * cut, form / 2]
        hidden, shift, trust = tf.split(self.completion(shape), 3, -1)
        return point + 0.3 * outwards * hidden + 0.1 * half * shift, weight * tf.exp(
            within(4, 2 * trust)
        )

    def _updated(
        self, parts: Parts, found: Parts, won: tf.Tensor, mass: tf.Tensor, sight: Sight
    ) -> Parts:
        """Blends what was `found`, and what a network reads from the patches, into the parts."""
        share, seen = won / (mass[:, None] + 0.05), certainty(mass)
        middle, depth = sight.views.project(found.place[:, None])
        colour = tf.reduce_sum(small.product(share, sight.patches.colour), 1)
        inside = tf.sigmoid(10 * (1 - tf.reduce_max(abs(middle), -1, keepdims=True)))
        in_view = tf.reduce_sum(sight.real[:, :, None, None] * inside, 1)
        views = tf.maximum(tf.reduce_sum(sight.real, 1), 1)[:, None, None] * tf.ones_like(mass)
        size, innovation = mass / views, found.place - parts.place
        evidence = [
            *self._shape(share, middle, depth, sight),
            4 * (colour - parts.paint[..., :3]),
            2 * colour - 1,
            tf.asinh(20 * innovation),
            tf.math.log(size + 0.1) / 2,
            tf.minimum(views, 2) - 1,
            in_view / views,
        ]
        state = [parts.paint, found.place, 5 * parts.velocity, _known(parts)]
        outputs = tf.split(self.update(evidence + state), _OUTPUTS, -1)
        shift, gain, push, form_gate, form, paint_gate, paint = outputs[:7]
        key_gate, least_size, presence_gate, memory_gate, memory = outputs[7:]

        def blend(old: tf.Tensor, new: tf.Tensor, gate: tf.Tensor) -> tf.Tensor:
            """A part that was absent has little to keep."""
            return old + seen * tf.sigmoid(gate + 3 * (1 - parts.presence)) * (new - old)

        gain = 1.2 * tf.sigmoid(2 * gain) * parts.presence
        there = size / (size + 0.1 * tf.exp(2 * tf.tanh(least_size)))
        looked = tf.maximum(seen, tf.minimum(in_view, 1))
        looked *= tf.sigmoid(2 * presence_gate + 4 * seen - 1)
        miss = tf.math.log(length(innovation, 0.005) / 0.03)
        paint = tf.concat([colour + 0.1 * paint[..., :3], paint[..., 3:]], -1)
        return Parts(
            found.place + seen * 0.02 * shift,
            parts.velocity + gain * innovation + seen * 0.02 * push,
            blend(parts.form, within(3, 1.5 * form), 2 * form_gate + 1),
            blend(parts.paint, paint, 2 * paint_gate),
            blend(parts.key, found.key, 2 * key_gate + 1),
            parts.presence + looked * (there - parts.presence),
            tf.stop_gradient(
                parts.surprise + 0.35 * seen * parts.presence * (miss - parts.surprise)
            ),
            blend(parts.memory, tf.tanh(memory), memory_gate),
            parts.solid,
        ).bounded(self._reach)

    def _shape(
        self, share: tf.Tensor, middle: tf.Tensor, depth: tf.Tensor, sight: Sight
    ) -> list[tf.Tensor]:
        """The mean features of each part's patches, and their second moments about it.

        Offsets are in the scene's axes, so that they mean the same from every camera.
        """
        patches, views = sight.patches, sight.views
        scale = 6 * depth / views.focal[:, :, None]
        sideways = (patches.point[:, :, None] - middle[:, :, :, None]) * scale[:, :, :, None]
        right, down = (views.axes[:, :, None, None, :, axis] for axis in range(2))
        offsets = sideways[..., :1] * right + sideways[..., 1:] * down
        features = small.silu(patches.features[:, :, None] + self.offsets(offsets))
        moments = tf.reduce_sum(
            small.product(share[..., None] * offsets, offsets, transpose_a=True), 1
        )
        moments = tf.reshape(moments, [-1, moments.shape[1], 9])
        upper = tf.gather(moments, [0, 1, 2, 4, 5, 8], axis=-1)
        return [2 * tf.reduce_sum(share[..., None] * features, [1, 3]), tf.asinh(3 * upper)]


def certainty(mass: tf.Tensor) -> tf.Tensor:
    """From 0 for a part that has won nothing, towards 1 for one that is in plain sight."""
    return mass / (mass + 0.2)


def _known(parts: Parts) -> tf.Tensor:
    return tf.concat([parts.memory, parts.form, 2 * parts.presence - 1, parts.surprise], -1)


def _compete(
    parts: Parts, mass: tf.Tensor, sight: Sight, radius: float, search: tf.Tensor
) -> tf.Tensor:
    """The mass of each patch that goes to each part, [B, V, K, N], by nearness and by key.

    A part that won much `mass` in the last round is favoured, so that two do not share one thing.
    """
    patches, (middle, depth) = sight.patches, sight.views.project(parts.place[:, None])
    log_radius, log_strictness, bias = tf.split(within(2, search[:, None]), 3, -1)
    across, down = (patches.vote[:, :, None, :, axis] - middle[..., axis, None] for axis in (0, 1))
    scale = depth / sight.views.focal[:, :, None, :1] / (radius * tf.exp(log_radius))
    far = tf.math.log1p((tf.square(across) + tf.square(down)) * tf.square(scale))
    unlike = (
        tf.reduce_sum(tf.square(parts.key), -1)[:, None, :, None]
        + tf.reduce_sum(tf.square(patches.key), -1)[:, :, None]
        - 2 * small.product(parts.key[:, None], patches.key, transpose_b=True)
    )
    favour = 2 * bias + tf.math.log(mass[:, None] + 0.1)
    logits = favour - 4 * far - 2 * tf.exp(log_strictness) * unlike
    return small.softmax(logits, 2) * patches.mass[:, :, None, :, 0]


def _mean_votes(won: tf.Tensor, patches: Patches) -> tuple[tf.Tensor, tf.Tensor]:
    """Where each part is in each picture, and the weight of each axis of that, [B, V, K, 2]."""
    sums = small.product(
        won, tf.concat([patches.confidence, patches.confidence * patches.vote], -1)
    )
    weight, total = tf.split(sums, 2, -1)
    return total / (weight + 1e-6), weight


def _triangulate(
    prior: tf.Tensor, precision: tf.Tensor, views: Views, point: tf.Tensor, weight: tf.Tensor
) -> tf.Tensor:
    """Least squares between the prior's place, and two planes through each view's `point`."""
    sideways = (point - views.middle[:, :, None]) / views.focal[:, :, None]
    axes = tf.linalg.matrix_transpose(views.axes)[:, :, None]
    normals = axes[..., :2, :] - sideways[..., None] * axes[..., 2:, :]
    gap = tf.reduce_sum(normals * (views.origin[:, :, None] - prior[:, None])[..., None, :], -1)
    weighted = weight[..., None] * normals
    information = tf.reduce_sum(weighted[..., None] * normals[..., None, :], [1, 3])
    information += precision[..., None] * np.eye(3, dtype=np.float32)
    pull = tf.reduce_sum(weighted * gap[..., None], [1, 3])
    return prior + solve(information, pull[..., None])[..., 0]
