"""The decoder of the parts design: pictures from any view, and the parts' tracks."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf
import tensorflow_probability as tfp

from snp_tf.layers.pixels import Pixels
from snp_tf.layers.sampling import centres, grid
from snp_tf.models.parts.background import Background, tinted, tints
from snp_tf.models.parts.geometry import Rig
from snp_tf.models.parts.guesses import FaceGuesses
from snp_tf.models.parts.recolouring import Recolouring
from snp_tf.models.parts.solids import SolidRenderer
from snp_tf.models.parts.splats import SplatRenderer
from snp_tf.models.parts.state import Layout, Memory, Parts


class SceneDecoder(keras.layers.Layer):
    chunk_size, shares_viewpoints = 8, True

    def __init__(
        self,
        layout: Layout,
        rig: Rig,
        background: Background,
        renderer: SplatRenderer | SolidRenderer,
        recolouring: Recolouring | FaceGuesses,
        pixels: Pixels,
        image_size: int,
    ) -> None:
        super().__init__()
        self._layout, self._pixels, self._side = layout, pixels, image_size
        self.background, self.renderer, self.recolouring = background, renderer, recolouring
        self.views: Callable = rig.views
        self._to_user, self._user_origin = rig.to_user, rig.user_origin
        self.y_shape, self.built = (image_size, image_size, 3), True

    @property
    def track_shapes(self) -> dict[str, tuple[int, ...]]:
        count = self._layout.count
        place = (count, len(self._user_origin))
        return {"place": place, "velocity": place, "presence": (count,), "colour": (count, 3)}

    def adapt(self, *sample: Any) -> None:
        self.background.adapt(*sample)

    def decode(
        self, h: tf.Tensor, z: tf.Tensor, x: tf.Tensor, owner: tf.Tensor
    ) -> tfp.distributions.Distribution:
        memory, parts = self._scene(tf.gather(h, owner), tf.gather(z, owner))
        views, across = self.views(x), centres(self._side)[None]
        colour, opacity = self.renderer.draw(parts, views, across, across)
        behind = self._behind(x, tints(memory.tint_sums))
        return self._pixels.around(tf.reshape(colour + (1 - opacity) * behind, [-1, *self.y_shape]))

    def tracks(self, h: tf.Tensor, z: tf.Tensor) -> dict[str, tf.Tensor]:
        """A part's place is the centroid of its splats, and its velocity is its last step."""
        memory, parts = self._scene(h, z)
        splats = self.renderer.outline(parts)
        share = tf.nn.softmax(splats.log_weight + 2 * tf.math.log(splats.radius), -2)
        place = parts.place + tf.reduce_sum(share * splats.offset, -2)
        last_place, last_presence = tf.split(memory.earlier, [3, 1], -1)
        velocity = tf.where(last_presence > 0.5, parts.place - last_place, 0.0)
        return {
            "place": place @ self._to_user + self._user_origin,
            "velocity": velocity @ self._to_user,
            "presence": parts.presence[..., 0],
            "colour": tf.clip_by_value(parts.paint[..., :3], 0, 1),
        }

    def _behind(self, x: tf.Tensor, tint: tf.Tensor) -> tf.Tensor:
        """The background is most of a picture's work, and all but its tint depends on x alone."""
        distinct, index = tf.raw_ops.UniqueV2(x=x, axis=[0])
        views = self.views(tf.ensure_shape(distinct, [None, x.shape[1]]))
        base, regions = self.background.base_and_regions(views, grid(self._side)[:, ::-1])
        return tinted(tf.gather(base, index), tf.gather(regions, index), tint)

    def _scene(self, h: tf.Tensor, z: tf.Tensor) -> tuple[Memory, Parts]:
        memory = self._layout.memory(h)
        parts, colour_noise, _ = self._layout.drawn(memory, z)
        return memory, self.recolouring.sample(parts, memory.unseen_for, colour_noise)
