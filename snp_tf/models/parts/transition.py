"""How parts move: an interaction network over their pairs, driven by the action and by noise."""

from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from snp_tf.models.parts.network import Network, length, within
from snp_tf.models.parts.state import FORM_SIZE, MEMORY_SIZE, SCENE_NOISE, Parts
from snp_tf.ops import small

_OUTPUTS = [3, 3, 3, 3, 3, 1, FORM_SIZE, FORM_SIZE, MEMORY_SIZE, MEMORY_SIZE, 6]
# Independent noise would crumble a form, so forms vary through the scene's noise.
_USUAL_SCALE, _FORM_SCALE = 0.003, 0.003
# Parts may overlap, and the direction between them must not then turn on a hair.
_SOFTENING = 0.1


class Transition(keras.layers.Layer):
    """Every change passes through a gate, so that a part on which nothing acts coasts exactly."""

    def __init__(self, action_size: int, width: int, reach: Sequence[float]) -> None:
        super().__init__()
        self._reach, half = reach, width // 2
        self.node = Network(MEMORY_SIZE + FORM_SIZE + 19, width)
        self.drive = Network(action_size + SCENE_NOISE, width, gain=0.15)
        self.ends = Network(width, 2 * half)
        self.pair = Network(10, half)
        self.message = Network(half, half)
        self.contact = Network(4, 24, 3, gain=0.1)
        self.force = Network(half, 3, gain=0.02)
        self.update = Network(width + half + 3, width, width, sum(_OUTPUTS), gain=0.02)
        self.wariness = self.add_weight((), "zeros")
        self.built = True

    def move(self, parts: Parts, action: tf.Tensor, noise: tf.Tensor) -> tuple[Parts, tf.Tensor]:
        """The parts one step on, and the standard deviation of their `moving` numbers.

        `noise` [B, SCENE_NOISE] is shared by the parts, so that jointed ones can err together.
        """
        ahead, doubt = parts.place + parts.velocity, self.doubt(parts)
        waves = [wave(3 * k * ahead) / k for k in (1, 2) for wave in (tf.sin, tf.cos)]
        state = [parts.memory, parts.form, parts.surprise, 2 * ahead, 6 * parts.velocity]
        node = self.node(state + waves)
        node = small.silu(node + self.drive([2 * action, 0.3 * doubt * noise])[:, None])
        heard, kick, nudge = self._interact(parts, ahead, node)

        outputs = tf.split(within(3, self.update([node, heard, 10 * kick])), _OUTPUTS, -1)
        acting, push, drag, shift, lag, changing, change, fading, gate, memory, scale = outputs
        acting, changing = tf.sigmoid(2 * acting - 1), tf.sigmoid(2 * changing - 1)
        velocity = parts.velocity + kick + acting * (0.12 * push + 0.7 * drag * parts.velocity)
        place = (
            parts.place + velocity + nudge + acting * (0.07 * shift + 0.4 * lag * parts.velocity)
        )
        form = parts.form + changing * (change - tf.sigmoid(fading - 3) * parts.form)
        moved = parts._replace(
            place=place,
            velocity=velocity,
            form=tf.clip_by_value(form, -3, 3),
            memory=parts.memory + tf.sigmoid(gate - 1) * (tf.tanh(memory) - parts.memory),
        ).bounded(self._reach)
        scale = _USUAL_SCALE * doubt[:, None] * tf.exp(2 * scale)
        return moved, tf.pad(scale, [[0, 0], [0, 0], [0, FORM_SIZE]], constant_values=_FORM_SCALE)

    def doubt(self, parts: Parts) -> tf.Tensor:
        """A factor [B, 1] for all noise, since some scenes prove more erratic than others."""
        presence = tf.stop_gradient(parts.presence)
        total, count = (tf.reduce_sum(field, 1) for field in (presence * parts.surprise, presence))
        return tf.exp(within(2, 4 * self.wariness * total / (count + 0.1)))

    def _interact(self, parts: Parts, ahead: tf.Tensor, node: tf.Tensor) -> list[tf.Tensor]:
        """What each part hears from the others, and what they add to its velocity and its place.

        Those act along the line between two parts, with a strength that can depend on distances
        and speeds alone. A collision in one direction then teaches all directions.
        """
        gap, closing = (field[:, None] - field[:, :, None] for field in (ahead, parts.velocity))
        distance = length(gap, _SOFTENING)
        direction = gap / distance
        distances = [
            2 * tf.math.log(3 * d + 0.1) for d in (distance, length(gap - closing, _SOFTENING))
        ]
        approach = tf.reduce_sum(direction * closing, -1, keepdims=True)
        invariants = tf.concat([*distances, 8 * approach, 8 * length(closing, 0.03) - 1], -1)

        sender, receiver = tf.split(self.ends(node), 2, -1)
        pair = self.pair([3 * gap, 6 * closing, invariants])
        message = small.silu(
            self.message(small.silu(sender[:, None] + receiver[:, :, None] + pair))
        )
        others = 1 - np.eye(node.shape[1], dtype=np.float32)[..., None]
        weight = parts.presence[:, None] * others
        force, touch = tf.split(self.force(message) + self.contact(invariants), [2, 1], -1)
        force = 0.1 * within(4, force) * weight * tf.sigmoid(2 * touch - 1)
        pushes = tf.unstack(small.product(force, direction, transpose_a=True), 2, -2)
        return [tf.reduce_sum(weight * message, 2) / 2, *pushes]
