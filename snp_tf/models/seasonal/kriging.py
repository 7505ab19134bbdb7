"""Ordinary kriging, with its distance, kernel and bend chosen by leave-one-place-out error."""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from snp_tf.models.seasonal.bending import STRAIGHT

NEIGHBOURS = 16
# The errors are measured at this many readings, of at most this many places.
_READINGS, _PLACES = 1500, 150
# Matern kernels of order 1/2, 3/2 and 5/2, as (linear, quadratic) of `Kernel`.
_ORDERS = ((0, 0), (1, 0), (1, 1 / 3))
# Lengths are in units of the typical distance to a neighbour.
_LENGTHS, _NUGGETS = (0.25, 1, 4), (1e-8, 1e-5, 1e-3, 0.01, 0.04, 0.15, 0.5, 2, 20)
_STRETCHES = (1 / 30, 1 / 3, 3, 30)
_COLUMNS_FOR_DISTANCE = 3
# A more elaborate distance must gain this much log-likelihood a reading.
_GAIN = 0.03


class Kernel(NamedTuple):
    """(1 + linear r + quadratic r^2) exp(-r), where r = distance / length, and a white `nugget`."""

    linear: float = 0
    quadratic: float = 0
    length: float = 1
    nugget: float = 1


class Metric(NamedTuple):
    """Distances are Euclidean in scale * asinh(x / knee). Both are [Dx]."""

    knee: np.ndarray
    scale: np.ndarray

    def positions(self, x: tf.Tensor) -> tf.Tensor:
        return self.scale * tf.asinh(x / self.knee)


class Fit(NamedTuple):
    """A column's model. `variance` multiplies the kernel, for values bent by asinh(y / knee).

    `coherence` is the size of the neighbours' weighted change from step to step, over the mean
    size of their changes: 1 if they move as one, and less if their errors cancel.
    """

    loss: float
    kernel: Kernel
    knee: float
    variance: float
    coherence: float


def nearest(wanted: tf.Tensor, places: tf.Tensor, usable: tf.Tensor) -> tf.Tensor:
    """The indices [Q, k] of the `places` [P, Dx] nearest to each of `wanted` [Q, Dx], with those
    that are not `usable` [P] last."""
    wanted, places = wanted - places[0], places - places[0]
    closeness = 2 * tf.matmul(wanted, places, transpose_b=True) - tf.reduce_sum(places**2, -1)
    closeness = tf.where(usable, closeness, tf.float64.min)
    return tf.math.top_k(closeness, min(NEIGHBOURS, places.shape[0])).indices


def krige(kernel: Kernel, offsets: tf.Tensor, known: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The weights [..., k], which sum to 1, and the error's variance [...] at the origin, from the
    places at `offsets` [..., k, Dx] for which `known` [..., k] is 1."""
    among, toward = _among(kernel, offsets, known), _covariance(kernel, offsets) * known
    simple, level = tf.unstack(tf.linalg.solve(among, tf.stack([toward, known], -1)), 2, -1)
    shortfall = 1 - tf.reduce_sum(simple, -1)
    multiplier = shortfall / tf.reduce_sum(level, -1)
    variance = 1 + kernel.nugget - tf.reduce_sum(simple * toward, -1) + multiplier * shortfall
    return simple + multiplier[..., None] * level, variance


def surprises(kernel: Kernel, offsets: tf.Tensor, known: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    """[..., k]: the squared error of each of `y` [..., k] when it is kriged from the others, over
    that error's variance. This is Dubrule's formula, with one inverse for all."""
    inverse = tf.linalg.inv(_among(kernel, offsets, known))
    level = tf.linalg.matvec(inverse, known)
    shares = level / tf.reduce_sum(level, -1, keepdims=True)
    centred = known * (y - tf.reduce_sum(shares * y, -1, keepdims=True))
    precision = tf.linalg.diag_part(inverse) - level * shares
    return tf.linalg.matvec(inverse, centred) ** 2 / tf.maximum(precision, 1e-12)


def _covariance(kernel: Kernel, offsets: tf.Tensor) -> tf.Tensor:
    r = tf.sqrt(tf.reduce_sum(tf.square(offsets), -1)) / kernel.length
    return (1 + r * (kernel.linear + r * kernel.quadratic)) * tf.exp(-r)


def _among(kernel: Kernel, offsets: tf.Tensor, known: tf.Tensor) -> tf.Tensor:
    """The neighbours' covariance [..., k, k], in which the unknown ones stand apart."""
    among = _covariance(kernel, offsets[..., None, :] - offsets[..., None, :, :])
    among *= known[..., None] * known[..., None, :]
    return tf.linalg.set_diag(among, tf.ones_like(known) + kernel.nugget)


def choose_metric(x: np.ndarray, values: np.ndarray) -> Metric:
    """For places `x` [P, Dx] with `values` [T, P, D]. The axes start in common units or in their
    own spreads. Then each in turn may be bent, if it spans orders of magnitude, and stretched."""

    def loss(metric: Metric) -> float:
        kernels = [Kernel(*order, 1, nugget) for order in _ORDERS[:2] for nugget in _NUGGETS[1::3]]
        columns = range(min(values.shape[2], _COLUMNS_FOR_DISTANCE))
        return float(
            np.mean([fit_column(metric, x, values[..., d], kernels).loss for d in columns])
        )

    straight = STRAIGHT * (abs(x).max(0) + 1e-100)
    best, (axes,) = Metric(straight, straight), np.nonzero(np.ptp(x, axis=0))
    least = loss(best)

    def consider(knee: np.ndarray, scale: np.ndarray) -> None:
        nonlocal best, least
        if (tried := loss(Metric(knee, scale))) < least - _GAIN:
            best, least = Metric(knee, scale), tried

    if len(axes) > 1:
        consider(straight, straight / np.where(np.ptp(x, axis=0), x.std(0), 1))
    for axis in axes:
        this, along = np.arange(x.shape[1]) == axis, x[:, axis]
        positive, spread = along[along > 0], (best.scale / best.knee)[axis] * along.std()
        if along.min() >= 0 and positive.max() > 10 * positive.min():
            for knee in (np.median(positive), positive.min()):
                scale = spread / np.arcsinh(along / knee).std()
                consider(np.where(this, knee, best.knee), np.where(this, scale, best.scale))
        start = best
        for stretch in _STRETCHES if len(axes) > 1 else ():
            consider(start.knee, start.scale * np.where(this, stretch, 1))
    return best


def fit_column(
    metric: Metric, x: np.ndarray, values: np.ndarray, kernels: Iterable[Kernel] = ()
) -> Fit:
    """The kernel and the bend under which a sample of `values` [T, P] is likeliest, when each is
    predicted from other places at its step. Without two readings at one step, the places are
    taken to differ as much as the readings do."""
    positions, seen = metric.positions(x).numpy(), ~np.isnan(values)
    rng, usable = np.random.default_rng(0), seen.any(0)
    places = rng.permutation(np.flatnonzero(usable))[:_PLACES]
    index = nearest(positions[places], positions, usable).numpy()
    cells = rng.permutation(np.argwhere(seen[:, places]))[:_READINGS]
    step, slot = cells.T
    known = seen[step[:, None], index[slot]] & (index[slot] != places[slot, None])
    step, slot, known = (part[known.any(1)] for part in (step, slot, known))
    knees = _knees(values[step, places[slot]] if len(step) else values[seen])
    if not len(step):
        variance = np.arcsinh(values[seen] / knees[0]).var() / 4 if seen.any() else 0
        return Fit(0, Kernel(), knees[0], variance, 1)

    offsets = positions[index] - positions[places, None]
    distances = np.linalg.norm(offsets, axis=-1)[usable[index]]
    unit = np.median(distances[distances > 0]) if distances.any() else 1
    # Readings of one place with the same neighbours known share their weights.
    patterns, pattern = np.unique(np.c_[slot, known], axis=0, return_inverse=True)
    own = np.arcsinh(values[step, places[slot]] / knees[:, None])
    others, before = (
        np.arcsinh(values[at[:, None], index[slot]] / knees[:, None, None])
        for at in (step, step - 1)
    )
    changes, others = np.nan_to_num(others - before) * known, np.nan_to_num(others)
    log_slope = np.log(knees[:, None] * np.cosh(own)).mean(1)

    def fit(kernel: Kernel) -> Fit:
        kernel = kernel._replace(length=kernel.length * unit)
        kriged = krige(kernel, offsets[patterns[:, 0]], 1.0 * patterns[:, 1:])
        weights, variance = (part.numpy()[pattern] for part in kriged)
        squares = (own - np.vecdot(others, weights)) ** 2 / variance + 1e-40
        losses = (np.log(squares.mean(1)) + np.log(variance).mean()) / 2 + log_slope
        best, shares = losses.argmin(), abs(weights) / abs(weights).sum(1, keepdims=True)
        scale = squares[best].mean()
        together = (np.vecdot(changes[best], weights) ** 2).sum() + 1e-100
        apart = np.vecdot(changes[best] ** 2, shares).sum() + 1e-100
        return Fit(losses[best], kernel, knees[best], scale, min(together / apart, 1) ** 0.5)

    grid = itertools.product(_ORDERS, _LENGTHS, _NUGGETS)
    return min(map(fit, kernels or (Kernel(*order, *rest) for order, *rest in grid)))


def _knees(values: np.ndarray) -> np.ndarray:
    """The bends to try. The first is straight, and the only one unless most values are positive
    and none is negative, since the likelihood would reward a bend for crowding the zeros."""
    straight = [STRAIGHT * (abs(values).max(initial=0) or 1)]
    if not len(values) or values.min() < 0 or np.quantile(values, 0.2) == 0:
        return np.array(straight)
    return np.append(straight, np.quantile(values[values > 0], [0.9, 0.5, 0.05]))
