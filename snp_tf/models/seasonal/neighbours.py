"""Reads the recent past of other channels: the most correlated, a sample of all, and leaders."""

import keras
import numpy as np
import tensorflow as tf

from snp_tf.models.seasonal.tape import Queries, Tape
from snp_tf.models.seasonal.windows import each_lead, filled, is_known, known_mean

_NEAREST, _NEAR, _SAMPLED, _LEADING = 3, 12, 16, 4
_COUNT = _NEAR + _SAMPLED + _LEADING
# Of each, the last steps are read, some older ones that say what is usual, and a few a cycle back.
_STEPS, _CYCLE_STEPS = 16, 4
_AGES = [*range(_STEPS), *(_STEPS + 7 * k + k**2 // 2 for k in range(16))]
_LEADERS_TRIED, _STEPS_FITTED, _AT_ONCE = 32, 4000, 2**22


class Neighbours(keras.layers.Layer):
    """Each table has a row for each channel, and a last one of zeros for places that come later.

    Attributes:
        index: the other channels that are read.
        shares: their signed weights in three means: of the nearest, the near and the sampled.
        delays, slopes: how much later, and how far, the channel follows each of its leaders.
    """

    def __init__(self, places: int, columns: int) -> None:
        super().__init__()
        self._channels, self._columns = places * columns, columns
        self.extra_size = 4 * columns if columns > 1 else 0

        def table(*shape: int, dtype: str = "float32") -> keras.Variable:
            return self.add_weight((self._channels + 1, *shape), "zeros", dtype, trainable=False)

        self.index, self.shares = table(_COUNT, dtype="int32"), table(3, _COUNT)
        self.delays, self.slopes = table(_LEADING, dtype="int32"), table(_LEADING)

    def adapt(self, y: np.ndarray, period: int) -> None:
        """From readings [T, P, D]."""
        channels, columns = self._channels, self._columns
        readings = np.ma.masked_invalid(y[-_STEPS_FITTED:].reshape(-1, channels))
        scores = ((readings - readings.mean(0)) / readings.std(0)).clip(-5, 5).astype(np.float32)
        (changes, sizes), (slow, _) = (_surprises(scores, period, lag) for lag in (1, 4))
        index, shares, delays, slopes = (np.zeros(w.shape, w.dtype) for w in self.weights)
        everyone, count = np.arange(channels), min(_LEADERS_TRIED, channels - 1)
        sampled = np.linspace(0, channels // columns - 1, _SAMPLED).round().astype(int) * columns
        size = max(1, _AT_ONCE // max(channels, _LEADERS_TRIED * len(changes)))
        for own in np.split(everyone, everyone[size::size]) if count else []:
            correlation = slow[:, own].T @ slow
            closeness = np.where(own[:, None] == everyone, -1, abs(correlation))
            near = np.argsort(-closeness)[:, : min(_NEAR, count)]
            strength = np.take_along_axis(correlation, near, 1)
            index[own, : near.shape[1]], shares[own, 1, : near.shape[1]] = (
                near,
                strength * abs(strength),
            )
            shares[own, 0, :_NEAREST] = shares[own, 1, :_NEAREST]
            index[own, _NEAR:-_LEADING] = sampled + own[:, None] % columns
            shares[own, 2, _NEAR:-_LEADING] = index[own, _NEAR:-_LEADING] != own[:, None]
            # The place's other columns are always tried, since a leader need not move with it.
            closeness += 0.5 * (own[:, None] // columns == everyone // columns)
            leader, delay, slope = _leaders(changes, own, np.argsort(-closeness)[:, :count])
            found = np.ix_(own, np.arange(leader.shape[1]))
            index[:, -_LEADING:][found], delays[found] = leader, delay
            slopes[found] = slope * sizes[own, None] / sizes[leader]
        self.set_weights([index, shares, delays, slopes])

    def read(self, tape: Tape, queries: Queries, cycle: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Changes from the latest reading that the others suggest [R, H, F], in the table's units,
        and the recent moves of the place's own columns [R, extra_size]."""
        ages = tf.concat([_AGES, cycle + tf.range(_CYCLE_STEPS)], 0)
        channels = queries.place[:, None] * self._columns + tf.range(self._columns)
        columns, spreads = _standardised(tape.look_back(queries, channels, ages))
        own, spread, channel = (
            tf.gather(part, queries.column, batch_dims=1) for part in (columns, spreads, channels)
        )
        index, shares, delays, slopes = (
            tf.gather(table, tf.minimum(channel, self._channels)) for table in self.weights
        )
        others, _ = _standardised(tape.look_back(queries, index, ages))
        groups = (shares @ filled(others)) / (
            tf.abs(shares) @ tf.cast(is_known(others), tf.float32)
        )
        latest = tf.gather(own, tf.argmax(tf.cast(is_known(own), tf.int32), 1), batch_dims=1)
        gap, usual_gap = groups[..., 0] - latest[:, None], (groups - own[:, None])[..., :_STEPS]
        now, *trends = _trends(groups)
        cyclic = known_mean(groups[..., :_CYCLE_STEPS]) - known_mean(groups[..., -_CYCLE_STEPS:])
        moves = tf.concat([gap - known_mean(usual_gap), gap, *trends, now, cyclic], -1)

        leaders, delays = others[:, -_LEADING:], delays[..., None]
        before = tf.gather(leaders, delays, batch_dims=2)
        after = tf.gather(leaders, tf.maximum(delays - queries.lead[:, None], 0), batch_dims=2)
        led = tf.reduce_sum(slopes[..., None] * filled(after - before), 1)
        moves = tf.concat([led[..., None], each_lead(moves, queries.lead)], -1)
        return moves * spread[:, None, None], tf.concat(_trends(columns), -1)[:, : self.extra_size]


def _standardised(values: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Readings [..., N] as float32 scores, and their spreads [...].

    They are measured against themselves, since a mean over the table would tell of the future.
    """
    deviations = tf.cast(values - known_mean(values)[..., None], tf.float32)
    spread = 1.25 * known_mean(tf.abs(deviations))
    return deviations / (spread[..., None] + 1e-30), spread


def _trends(scores: tf.Tensor) -> list[tf.Tensor]:
    """The latest of `scores` [..., N], and how far it is from three earlier levels."""
    now, spans = scores[..., 0], [scores[..., 1:2], scores[..., :4], scores[..., :_STEPS]]
    return [now, *(now - known_mean(span) for span in spans)]


def _surprises(scores: np.ma.MaskedArray, period: int, lag: int) -> tuple[np.ndarray, np.ndarray]:
    """Changes over `lag` steps, less their mean at each phase if there are enough cycles.

    They come as columns of unit length, with the lengths that they had.
    """
    changes = scores[lag:] - scores[:-lag]
    if 0 < 4 * period <= len(changes):
        cycles = changes[len(changes) % period :].reshape(-1, period, scores.shape[1])
        changes = (cycles - cycles.mean(0)).reshape(-1, scores.shape[1])
    centred = np.float32((changes - changes.mean(0)).filled(0))
    lengths = np.linalg.norm(centred, axis=0) + np.float32(1e-9)
    return centred / lengths, lengths


def _leaders(changes: np.ndarray, own: np.ndarray, tried: np.ndarray) -> tuple[np.ndarray, ...]:
    """Those of `tried` whose changes best foretell each own channel's, with delays and weights."""
    ours = np.pad(changes.T[own], [(0, 0), (0, _STEPS)])
    later = np.stack([ours[:, delay : delay + len(changes)] for delay in range(1, _STEPS)], -1)
    correlation = changes.T[tried] @ later
    delay = abs(correlation).argmax(-1)
    best = np.take_along_axis(correlation, delay[..., None], -1)[..., 0]
    # The largest of so many correlations is several standard errors by chance alone.
    best = np.where(abs(best) > 5 / np.sqrt(len(changes) + 1), best, 0)
    order = np.argsort(-abs(best))[:, :_LEADING]
    leader, delay, best = (np.take_along_axis(a, order, 1) for a in (tried, delay + 1, best))
    return leader, delay, best**3 / ((best**2).sum(1, keepdims=True) + 1e-12)
