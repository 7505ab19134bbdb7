"""Turns the readings before an origin into what the network reads, free of the table's units."""

import functools
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from snp_tf.models.seasonal import analogues
from snp_tf.models.seasonal.cleaning import without_shift, without_wild
from snp_tf.models.seasonal.effects import Effects
from snp_tf.models.seasonal.neighbours import Neighbours
from snp_tf.models.seasonal.past import CYCLES, read_past
from snp_tf.models.seasonal.tape import Queries, Tape
from snp_tf.models.seasonal.variation import RECENT
from snp_tf.models.seasonal.windows import (
    compressed,
    each_lead,
    filled,
    known_mean,
    only_where,
    rounded,
)

CANDIDATES, FEATURES, MOST_PERIODS = 107, 111, 3
_HARMONICS, _LONGEST_WINDOW, _LARGEST_CANDIDATE = 4, 4400, 1e4


class Examples(NamedTuple):
    """N forecasts to make, in units where y = centre + scale x (the network's output).

    Attributes:
        candidates: [N, CANDIDATES] forecasts, NaN where there is none.
        features: [N, FEATURES] numbers that mean the same in any table.
        extras: [N, X] numbers that only this table can teach: phases, inputs and other columns.
        alike: [N], one more candidate, from the times with like inputs. NaN without inputs.
        channel: [N] int32.
        floor: [N], where y is 0 if it is never negative, and otherwise -inf.
        centre, scale: [N] float64. They are NaN if the channel's window is empty.
    """

    candidates: tf.Tensor
    features: tf.Tensor
    extras: tf.Tensor
    alike: tf.Tensor
    channel: tf.Tensor
    floor: tf.Tensor
    centre: tf.Tensor
    scale: tf.Tensor


def window_length(periods: tuple[float, ...]) -> int:
    """Steps enough for all the analogues of a short cycle, and for several of a long one."""
    wanted = [min((analogues.COUNT + 1) * m, max(4.1 * m, 1400)) for m in periods[:CYCLES]]
    return int(min(max([RECENT + 64, *wanted]), _LONGEST_WINDOW))


class Reader(keras.layers.Layer):
    """Has nothing to learn by gradients: `adapt` sets all its weights.

    Attributes:
        periods: in steps, shortest first, and then zeros.
        usual_change: [D], the size of a change in a window that has had none.
    """

    def __init__(self, places: int, columns: int, inputs: int) -> None:
        super().__init__()
        self._sizes = places, columns, inputs

        def fixed(size: int, value: str = "zeros", dtype: str = "float32") -> keras.Variable:
            return self.add_weight((size,), value, dtype, trainable=False, autocast=False)

        self.columns, self.neighbours, self.effects = (
            columns,
            Neighbours(places, columns),
            Effects(inputs),
        )
        self.periods, self.repeated = fixed(MOST_PERIODS, dtype="float64"), fixed(MOST_PERIODS)
        self.never_negative, self.usual_change = fixed(columns), fixed(columns, "ones", "float64")
        self.extra_size = (
            2 * MOST_PERIODS * _HARMONICS + self.neighbours.extra_size + self.effects.extra_size + 2
        )

    def adapt(self, tape: Tape, periods: tuple[float, ...], longest_series: int) -> None:
        """From a tape of NumPy arrays."""
        padded = np.pad(np.array(periods, float), (0, MOST_PERIODS - len(periods)))
        self.periods.assign(padded)
        # A phase that came round only once or twice would let the network learn dates by heart.
        self.repeated.assign(np.float32((padded > 0) & (2.5 * padded <= longest_series)))
        self.never_negative.assign(np.float32(~(tape.y < 0).any((0, 1))))
        spreads = np.ma.masked_equal(np.ma.masked_invalid(tape.y).std(0), 0)
        self.usual_change.assign(np.ma.filled(np.ma.median(spreads, 0), 1) / 2)
        self.neighbours.adapt(tape.y, round(padded[0]))
        longest = min(longest_series, window_length(periods)) / 4
        self.effects.adapt(tape, [round(m) for m in periods if m <= longest] or [1])

    @property
    def example_specs(self) -> Examples:
        matrices = (tf.TensorSpec([None, n]) for n in (CANDIDATES, FEATURES, self.extra_size))
        kinds = tf.float32, tf.int32, tf.float32, tf.float64, tf.float64
        return Examples(*matrices, *(tf.TensorSpec([None], kind) for kind in kinds))

    def traced(self, tape: Tape, queries: Queries, length: tf.Tensor) -> Examples:
        """`read`, as one graph for tapes and queries of any size."""
        with tf.init_scope():
            read = _traced(*self._sizes)
        return read([tf.convert_to_tensor(w.value) for w in self.weights], tape, queries, length)

    def read(self, tape: Tape, queries: Queries, length: tf.Tensor) -> Examples:
        """The R x H examples, from windows of `length` steps."""
        channel, lead = queries.place * self.columns + queries.column, queries.lead
        window = without_wild(tape.look_back(queries, channel[:, None], tf.range(length))[:, 0])
        bounded = tf.gather(self.never_negative, queries.column) > 0
        bounded &= tf.reduce_all(filled(window) >= 0, 1)
        short, long = tf.unstack(tf.cast(self.periods[:CYCLES], tf.float32), CYCLES)
        cycle = tf.where(2 * short < _LONGEST_WINDOW, rounded(short), 0)
        window, shift, factor, alike, input_extras = self.effects.take_out(
            tape, queries, window, bounded, cycle
        )
        window = without_shift(window, bounded)

        # A float32 could not hold small changes of a large level, so the level goes first.
        level = known_mean(window)[:, None]
        unit = known_mean(tf.abs(window - level))[:, None]
        usual = tf.gather(self.usual_change, queries.column)[:, None]
        usual = tf.where(level == 0, usual, tf.minimum(usual, 0.1 * tf.abs(level)))
        unit = tf.where(unit > 1e-13 * tf.abs(level), unit, usual)
        floor = only_where(bounded, tf.cast(-level / unit, tf.float32)[:, 0])
        # Both cycles should be in phase at an analogue, so a year of days is 52 weeks.
        aligned = short * tf.round(tf.math.divide_no_nan(long, short))
        long = tf.where(tf.abs(aligned - long) < 0.02 * long, aligned, long)
        past = read_past((window - level) / unit, lead, tf.stack([short, long]), floor)

        moves, column_extras = self.neighbours.read(tape, queries, cycle)
        moves /= tf.cast(unit, tf.float32)[..., None]
        centre, error = past.centre[..., None], past.error[..., None]
        suggested = past.latest[:, None, None] + moves[..., :4]
        candidates = (tf.concat([past.candidates, suggested], -1) - centre) / error
        candidates = only_where(tf.abs(candidates) < _LARGEST_CANDIDATE, candidates)
        alike = (tf.cast((alike - level) / unit, tf.float32)[..., None] - centre) / error
        height = (centre - floor[:, None, None]) / error
        features = [
            compressed(moves / error),
            tf.math.log(past.sizes / error + 0.02) / 1.5,
            past.ratios,
            tf.exp(-tf.nn.relu(filled(height, np.inf)) / [1.0, 5.0, 30.0]),
        ]
        size = 2 * tf.tanh(tf.math.log(error * tf.cast(unit / usual, tf.float32)[..., None]) / 3)
        extras = [self._phases(queries), each_lead(column_extras, lead), *input_extras]
        extras += [size, compressed(alike)]
        features, extras = (filled(tf.concat(parts, -1)) for parts in (features, extras))
        return Examples(
            candidates=tf.reshape(candidates, [-1, CANDIDATES]),
            features=tf.reshape(tf.clip_by_value(features, -20, 20), [-1, FEATURES]),
            extras=tf.reshape(extras, [-1, self.extra_size]),
            alike=tf.reshape(only_where(tf.abs(alike) < _LARGEST_CANDIDATE, alike), [-1]),
            channel=tf.repeat(channel, tf.shape(lead)[1]),
            floor=tf.reshape(filled(-height, -np.inf), [-1]),
            centre=tf.reshape(
                shift + factor * (level + unit * tf.cast(past.centre, tf.float64)), [-1]
            ),
            scale=tf.reshape(factor * unit * tf.cast(past.error, tf.float64), [-1]),
        )

    def _phases(self, queries: Queries) -> tf.Tensor:
        """[R, H, 2 x periods x harmonics]: sines and cosines of each target's phases."""
        ticks = queries.tick[:, None, None] + tf.cast(queries.lead, tf.float64)[..., None]
        turns = tf.cast(tf.math.divide_no_nan(ticks, self.periods) % 1, tf.float32)
        angles = tf.concat([2 * np.pi * (k + 1) * turns for k in range(_HARMONICS)], -1)
        waves = tf.concat([tf.sin(angles), tf.cos(angles)], -1)
        return waves * tf.tile(self.repeated, [2 * _HARMONICS])


@functools.lru_cache(maxsize=8)
def _traced(places: int, columns: int, count: int) -> Any:
    """Tracing takes seconds, so readers of the same sizes share it and pass in their weights."""
    reader, inputs = Reader(places, columns, count), tf.TensorSpec([None, None, count])
    tape = Tape(tf.TensorSpec([None, None, columns], tf.float64), inputs)
    index, tick = tf.TensorSpec([None], tf.int32), tf.TensorSpec([None], tf.float64)
    leads, length = tf.TensorSpec([None, None], tf.int32), tf.TensorSpec([], tf.int32)
    queries = Queries(index, index, index, index, tick, leads, inputs)

    def read(weights: list[tf.Tensor], *arguments: Any) -> Examples:
        with keras.StatelessScope(list(zip(reader.weights, weights, strict=True))):
            return reader.read(*arguments)

    weights = [tf.TensorSpec(weight.shape, weight.dtype) for weight in reader.weights]
    return tf.function(read, autograph=False).get_concrete_function(weights, tape, queries, length)
