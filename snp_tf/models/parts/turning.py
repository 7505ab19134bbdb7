"""How solids turn, and how views correct their angles and colour their faces."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from snp_tf.models.parts.correction import Correction, certainty
from snp_tf.models.parts.network import Network, within
from snp_tf.models.parts.patches import Sight
from snp_tf.models.parts.solids import Solid, SolidRenderer, cast
from snp_tf.models.parts.state import FORM_SIZE, MEMORY_SIZE, SCENE_NOISE, Parts
from snp_tf.models.parts.transition import Transition
from snp_tf.ops import small

_TRIED_TURNS = np.radians(np.linspace(-56, 56, 15), dtype=np.float32)
# A sixth of a patch, in the picture.
_BLUR = 0.02
# Old views count for no more than this many patches of a face, so that a wrong colour can heal.
_MOST_SEEN = 30.0


class TurningTransition(Transition):
    def __init__(self, action_size: int, width: int, reach: Sequence[float]) -> None:
        super().__init__(action_size, width, reach)
        self.torque = Network(
            MEMORY_SIZE + FORM_SIZE + action_size, width // 2, 3 + SCENE_NOISE, gain=0.02
        )

    def move(self, parts: Parts, action: tf.Tensor, noise: tf.Tensor) -> tuple[Parts, tf.Tensor]:
        moved, scale = super().move(parts, action, noise)
        action = 3 * action[:, None] + 0 * parts.presence
        outputs = self.torque([parts.memory, parts.form / 3, action])
        push, inertia, log_scale, mixture = tf.split(outputs, [1, 1, 1, SCENE_NOISE], -1)
        noise *= self.doubt(parts)
        jolt = tf.reduce_sum(tf.math.l2_normalize(mixture, -1) * noise[:, None], -1, keepdims=True)
        solid = Solid.of(parts)
        spin = (
            0.3 * push
            + tf.sigmoid(2 * inertia - 3) * solid.spin
            + 0.03 * tf.exp(within(3, 2 * log_scale)) * jolt
        )
        return solid._replace(angle=solid.angle + spin, spin=spin).into(moved), scale


class SolidCorrection(Correction):
    """Tries each solid at several angles, and takes those at which it best explains its patches."""

    def __init__(self, width: int, reach: Sequence[float], renderer: SolidRenderer) -> None:
        super().__init__(width, reach)
        self._faces, self._shade = renderer.faces, renderer.shade
        self.trust = Network(MEMORY_SIZE + 1, 16, 2, gain=0.02)

    def _updated(
        self, parts: Parts, found: Parts, won: tf.Tensor, mass: tf.Tensor, sight: Sight
    ) -> Parts:
        updated, solid = super()._updated(parts, found, won, mass, sight), Solid.of(parts)
        fixed, won = tf.nest.map_structure(tf.stop_gradient, (updated, won))
        misfit = self._tried(fixed, _TRIED_TURNS, won, sight)[0]
        trust = self.trust([parts.memory, 2 * parts.presence - 1])
        in_views, in_prior = tf.split(tf.exp(within(3, 2 * trust)), 2, -1)
        logits = -5 * in_views * misfit - 5 * in_prior * parts.presence * tf.math.log1p(
            (_TRIED_TURNS / 0.3) ** 2
        )
        # The mean of two good angles may be a bad one, so only the best one's neighbours count.
        best = tf.gather(_TRIED_TURNS, tf.argmax(logits, -1))[..., None]
        weights = small.softmax(logits - tf.square((_TRIED_TURNS - best) / 0.3), -1)
        turn = tf.minimum(2 * certainty(mass), 1) * tf.reduce_sum(
            weights * _TRIED_TURNS, -1, keepdims=True
        )
        _, colour, seen = self._tried(fixed, tf.stop_gradient(turn), won, sight)
        spin = (solid.spin + turn) * parts.presence
        return Solid(solid.angle + turn, spin, colour[:, :, 0], seen[:, :, 0]).into(updated)

    def _tried(
        self, parts: Parts, turns: tf.Tensor | np.ndarray, won: tf.Tensor, sight: Sight
    ) -> list[tf.Tensor]:
        """After each of H `turns`: the misfit of the patches [B, K, H], and the faces' `colour`
        and `seen` [B, K, H, F, C]. Inside, the axes are [B, V, K, H, F, N].
        """
        solid, views, patches = Solid.of(parts), sight.views, sight.patches
        angles = (solid.angle + turns)[:, None, :, :, None]
        normal, distance = self._faces(parts.form[:, None, :, None], angles, frozen=True)
        origin = views.origin[:, :, None] - parts.place[:, None]
        blur = _BLUR * views.project(parts.place[:, None])[1] / views.focal[:, :, None, :1]
        rays = views.rays(patches.point)[:, :, None, None]
        cover, share = cast(normal, distance, origin[:, :, :, None], rays, blur[:, :, :, None])
        shade = self._shade(normal, views.axes[:, :, None, None, None, :, 2])
        won, observed = won[:, :, :, None], patches.colour[:, :, None, None]

        # A patch that straddles an edge says little of either face, or of one that is edge on.
        to_camera = tf.math.l2_normalize(origin, -1)[:, :, :, None, None]
        facing = tf.clip_by_value(
            4 * tf.reduce_sum(normal * to_camera, -1, keepdims=True) - 1, 0, 1
        )
        pure = facing * (won * cover)[..., None, :] * tf.square(share * share * share)
        new = tf.reduce_sum(pure, [1, 5])[..., None]
        known = tf.minimum(solid.seen, _MOST_SEEN)[:, :, None]
        total = (
            tf.reduce_sum(small.product(pure, observed) / shade, 1)
            + known * solid.colour[:, :, None]
        )
        colour = (total + 0.01 * parts.paint[:, :, None, None, :3]) / (known + new + 0.01)
        error = small.product(share, shade * colour[:, None], transpose_a=True) - observed
        misfit = won * (cover * tf.reduce_sum(tf.square(error), -1) + 1 - cover)
        return [*map(tf.stop_gradient, (tf.reduce_sum(misfit, [1, 4]), colour, known + new))]
