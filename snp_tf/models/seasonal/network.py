"""An ensemble of networks, each of which attends over an example's candidates and gives knots."""

import io
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from snp_tf.models.seasonal.quantiles import LEVELS, MEDIAN, SCORES
from snp_tf.models.seasonal.reader import CANDIDATES, FEATURES, Examples
from snp_tf.models.seasonal.windows import compressed, filled, is_known
from snp_tf.saving.weights import named_weights

WIDTH, _BLOCKS, _CODE_SIZE = 192, 2, 8
_PRETRAINED = Path(__file__).with_name("pretrained")
# Turns the slopes between knots into the knots' distances from the median.
_PIECE, _KNOT = np.arange(len(LEVELS) - 1)[:, None], np.arange(len(LEVELS))
_FROM_MEDIAN = np.float32(np.diff(SCORES)[:, None] * (1.0 * (_PIECE < _KNOT) - (_PIECE < MEDIAN)))


class Stacked(keras.layers.Layer):
    """One dense layer for each member: [E, N, in] -> [E, N, out]."""

    def __init__(self, members: int, depth_in: int, depth_out: int, gain: float = 1.0) -> None:
        super().__init__()
        initializer = keras.initializers.RandomNormal(0, gain / depth_in**0.5)
        self.kernel = self.add_weight((members, depth_in, depth_out), initializer)
        self.bias = self.add_weight((members, 1, depth_out), "zeros")

    def apply(self, rows: tf.Tensor) -> tf.Tensor:
        return rows @ self.kernel + self.bias


class Trunk(keras.layers.Layer):
    """The part that means the same for any table, and so can be pretrained.

    median = sum_c softmax(a)_c candidate_c + a small free term, and the other knots lie about it
    at learned slopes. A candidate that is far from the first forecast starts with a low a.
    """

    def __init__(self, members: int) -> None:
        super().__init__()
        self.first = Stacked(members, CANDIDATES + FEATURES, WIDTH)
        for index in range(_BLOCKS):
            setattr(self, f"block{index}", Stacked(members, WIDTH, WIDTH))
        self.last = Stacked(members, WIDTH, 2 * CANDIDATES + len(LEVELS) + 2, gain=0.05)

    def hidden(self, examples: Examples, own: tf.Tensor | float = 0.0) -> tf.Tensor:
        """Examples [E or 1, N, ...] -> [E, N, WIDTH]. `own` is added to the first layer."""
        inputs = tf.concat([compressed(examples.candidates), examples.features], -1)
        hidden = tf.nn.silu(self.first.apply(inputs) + own)
        for index in range(_BLOCKS):
            hidden += tf.nn.silu(getattr(self, f"block{index}").apply(hidden))
        return hidden

    def knots(self, candidates: tf.Tensor, hidden: tf.Tensor) -> tf.Tensor:
        """[E, N, K]."""
        small = compressed(candidates)
        sizes = [CANDIDATES, CANDIDATES, 1, 1, 1, len(LEVELS) - 1]
        logits, signed, stay, log_spread, offset, slopes = tf.split(
            self.last.apply(hidden), sizes, -1
        )
        logits = tf.where(is_known(candidates), logits - 1.5 * tf.abs(small), -1e4)
        attention = tf.nn.softmax(tf.concat([logits, stay], -1))[..., :CANDIDATES]
        terms = attention * filled(candidates) + 0.05 * signed * small
        spread = tf.exp(tf.clip_by_value(log_spread, -8.0, 6.0) + 0.3)
        about = 0.5 * offset + tf.nn.softplus(slopes + 0.54) @ _FROM_MEDIAN
        return tf.reduce_sum(terms, -1, keepdims=True) + spread * about

    def load_pretrained(self) -> None:
        """The members take the shipped networks in turn."""
        shipped = [
            dict(np.load(file, allow_pickle=False)) for file in sorted(_PRETRAINED.glob("*.npz"))
        ]
        for name, weight in named_weights(self).items():
            parts = [shipped[member % len(shipped)][name] for member in range(weight.shape[0])]
            weight.assign(np.float32(np.concatenate(parts)))

    def to_bytes(self) -> bytes:
        """As one of the files that `load_pretrained` reads."""
        arrays: dict = {name: np.float16(w.numpy()) for name, w in named_weights(self).items()}
        np.savez_compressed(file := io.BytesIO(), **arrays)
        return file.getvalue()


class Network(keras.layers.Layer):
    """A `Trunk`, with what only one table can teach: the extras, a code for each channel, and
    how far to go towards the forecast from like inputs.

    Attributes:
        anchoring: the share of the way from the median to the latest reading that the knots go.
        widening: [2], by which the knots below and above the median are moved from it.
    """

    def __init__(self, members: int, channels: int, extra_size: int) -> None:
        super().__init__()
        self.trunk, self.own = Trunk(members), Stacked(members, extra_size + _CODE_SIZE, WIDTH, 0)
        self.gate = Stacked(members, WIDTH + extra_size, 1, 0)
        codes = keras.initializers.RandomNormal(0, 0.3)
        self.codes = self.add_weight((members, channels, _CODE_SIZE), codes)
        self.anchoring = self.add_weight((), "zeros", trainable=False)
        self.widening = self.add_weight((2,), "ones", trainable=False)

    def members(self, examples: Examples) -> tf.Tensor:
        """Each member's knots [E, N, K] for examples [E, N, ...]."""
        channels = self.codes.shape[1]
        codes = tf.gather(self.codes, tf.minimum(examples.channel, channels - 1), batch_dims=1)
        # A channel that came after the fit has no code.
        codes = tf.where(examples.channel[..., None] < channels, codes, 0.0)
        own = self.own.apply(tf.concat([examples.extras, codes], -1))
        knots = self.trunk.knots(examples.candidates, hidden := self.trunk.hidden(examples, own))
        pull = tf.sigmoid(self.gate.apply(tf.concat([hidden, tf.abs(examples.extras)], -1)) - 1.5)
        towards = examples.alike[..., None] - knots[..., MEDIAN, None]
        return knots + pull * filled(towards)

    def knots(self, examples: Examples) -> tf.Tensor:
        """The members' mean for examples [N, ...], as float64 [N, K] in the table's units."""
        shared = Examples(*(part[None] for part in examples))
        extras, channel = (
            tf.repeat(part, self.codes.shape[0], 0) for part in (shared.extras, shared.channel)
        )
        each = shared._replace(extras=extras, channel=channel)
        knots = anchored(tf.reduce_mean(self.members(each), 0), examples, self.anchoring)
        knots = widened(knots, self.widening)
        knots = examples.centre[:, None] + examples.scale[:, None] * tf.cast(knots, tf.float64)
        bounded = tf.math.is_finite(examples.floor)[:, None]
        return tf.where(bounded & (knots < 0), tf.constant(0, tf.float64), knots)


def anchored(knots: tf.Tensor, examples: Examples, share: tf.Tensor | float) -> tf.Tensor:
    """The first candidate is the latest reading."""
    return knots + filled(examples.candidates[..., :1] - knots[..., MEDIAN, None]) * share


def widened(knots: tf.Tensor, widening: tf.Tensor) -> tf.Tensor:
    median = knots[..., MEDIAN, None]
    return median + (knots - median) * tf.gather(widening, np.int32(SCORES > 0))


def pinball_loss(knots: tf.Tensor, y: tf.Tensor, floor: tf.Tensor, reach: float) -> tf.Tensor:
    """[...] from knots [..., K]. Errors beyond about `reach` count logarithmically.

    Quantiles commute with any rising function, so the best knots are still the true quantiles.
    """
    y, floor = y[..., None], tf.maximum(floor[..., None], -1e9)
    # A knot below the floor is as good as one on it. The small slope lets it find its way back.
    knots = tf.where((knots < floor) & (y <= floor + 1e-4), floor + 0.02 * (knots - floor), knots)
    errors = reach * (tf.asinh(y / reach) - tf.asinh(knots / reach))
    return tf.reduce_mean(tf.maximum(LEVELS * errors, (LEVELS - 1) * errors), -1)
