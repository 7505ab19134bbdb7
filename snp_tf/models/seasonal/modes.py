"""Fits a linear Gaussian model of channels that move together, by matching moments.

The channels are split into groups, which are independent. In a group of n channels,

    (y_t - centre) / spread = U (s_t + e_t),    s_t = rate * s_(t-1) + w_t,

where the columns of U are orthonormal modes. Each mode's s is a stationary AR(1) process of
variance `signal`, and its e is white, of variance `noise`.
"""

from typing import Any, NamedTuple

import numpy as np

from snp_tf.models.seasonal.bending import mean_known, sample_rows

LAGS = (1, 3, 9)
_FOLDS, _FACTORS, _ROUNDS, _SKETCH = 5, 8, 5, 48
# The moments are measured at a sample of the times, with about this many cells in all.
_MOST_CELLS, _FEWEST_TIMES, _MOST_TIMES = 1_000_000, 400, 4000
_RATES = np.append(0, np.exp(-np.geomspace(3, 1e-5, 50)))[:, None, None]
_NOISE_SHARES = 1 / (1 + np.exp(np.linspace(-3, 14, 35)))[:, None]
# The variance of a mode that the data shows to be still, which keeps every matrix invertible.
_LEAST = 1e-6
# A channel's own variance starts from its whole variance, which counts as this many readings.
_PRIOR = 0.1


class Modes(NamedTuple):
    """For G groups: `vectors` U [G, n, n], and the other fields [G, n]."""

    centre: Any
    spread: Any
    vectors: Any
    rate: Any
    signal: Any
    noise: Any


def group_shape(channels: int, largest: int) -> tuple[int, int]:
    """The fewest groups G of at most `largest` channels, and their size n."""
    groups = -(-channels // largest)
    return groups, -(-channels // groups)


def group_channels(values: np.ndarray, largest: int) -> np.ndarray:
    """[T, C] -> the channels [G, n] of groups that are correlated within. C stands for none.

    The channels are halved again and again, along the direction in which they differ most.
    """
    channels = values.shape[1]
    groups, size = group_shape(channels, largest)
    order = np.arange(channels)
    if groups > 1:
        rows = sample_rows(values, 500 * channels)
        rows = _unit_columns(np.nan_to_num(rows - mean_known(rows)))
        probes = np.random.default_rng(0).normal(size=(channels, _SKETCH))
        sketch = _unit_columns(np.linalg.qr(rows @ probes).Q.T @ rows).T

        def sort(members: np.ndarray) -> np.ndarray:
            if len(members) <= size:
                return members
            points = sketch[members] - sketch[members].mean(0)
            along = points @ np.linalg.eigh(points.T @ points).eigenvectors[:, -1]
            half = -(-len(members) // size) // 2 * size
            return np.concatenate([*map(sort, np.split(members[along.argsort()], [half]))])

        order = sort(order)
    return np.append(order, [channels] * (groups * size - channels)).astype(int).reshape(groups, -1)


def fit_modes(values: np.ndarray, groups: np.ndarray) -> Modes:
    """From `values` [T, C], with NaN for missing ones, and the `groups` of `group_channels`."""
    channels = values.shape[1]
    times = int(np.clip(_MOST_CELLS / channels, _FEWEST_TIMES, _MOST_TIMES))
    fits = (
        _fit(np.where(group < channels, values.take(group, 1, mode="clip"), np.nan), times)
        for group in groups
    )
    return Modes(*map(np.stack, zip(*fits, strict=True)))


def _unit_columns(matrix: np.ndarray) -> np.ndarray:
    return matrix / (np.linalg.norm(matrix, axis=0) + 1e-100)


def _fit(values: np.ndarray, times: int) -> Modes:
    """One group. A channel that never varies stands alone, and keeps to its latest reading."""
    size, centre = values.shape[1], mean_known(values)
    varies = np.fmax.reduce(values) - np.fmin.reduce(values) > 1e-12 * abs(centre)
    spread, vectors = np.full(size, 1e-18), np.eye(size)
    rate, signal, noise = np.ones(size), np.ones(size), np.full(size, _LEAST)
    if varies.any():
        rng = np.random.default_rng(0)
        spread[varies] = mean_known((values - centre)[:, varies] ** 2) ** 0.5
        scores = (values - centre)[:, varies] / spread[varies]
        changes = {lag: scores[lag:] - scores[:-lag] for lag in LAGS}
        lags = [lag for lag in LAGS if (~np.isnan(changes[lag])).any(1).sum() >= _FOLDS]
        levels, *others = (
            _completed(rows, times, rng) for rows in (scores, *(changes[lag] for lag in lags))
        )
        # In units of their changes, slow channels are large, so no mode mixes them with fast ones.
        pace = np.sqrt(((others or [levels])[0] ** 2).mean(0) + _LEAST)
        shift = levels.mean(0)
        centre[varies] += shift * spread[varies]
        spread[varies] *= pace
        samples = [rows / pace for rows in (levels - shift, *others)]
        vectors[np.ix_(varies, varies)], variances = _held_out_modes(samples)
        rate[varies], share = _dynamics(variances[1:] / (2 * variances[0]), lags)
        signal[varies], noise[varies] = variances[0] * (1 - share), variances[0] * share
    return Modes(centre, spread, vectors, rate, signal, noise)


def _completed(rows: np.ndarray, times: int, rng: np.random.Generator) -> np.ndarray:
    """At most `times` of the `rows` [T, n] that have a reading, with their other cells drawn from a
    factor analysis. Covariances of pairs that are seen at different times would not fit together.
    """
    rows = sample_rows(rows[~np.isnan(rows).all(1)], times * rows.shape[1])
    if not np.isnan(rows).any():
        return rows
    known, zeroed = 1.0 * ~np.isnan(rows), np.nan_to_num(rows)
    count, size = known.sum(0), rows.shape[1]
    typical = mean_known(rows**2, np.nanmean(rows**2)) + _LEAST
    rank = min(_FACTORS, (size + 1) // 3, len(rows) // 8)
    strengths, vectors = np.linalg.eigh(zeroed.T @ zeroed / len(rows))
    loadings = (vectors * abs(strengths) ** 0.5)[:, size - rank :]
    mean, own = np.zeros(size), typical / 2
    for _ in range(_ROUNDS):  # Expectation maximisation, with the mean as a last loading.
        weighted = loadings / own[:, None]
        posterior = np.linalg.inv(np.eye(rank) + _sums(known, weighted, loadings))
        factors = np.matvec(posterior, (zeroed - known * mean) @ weighted)
        inputs = np.c_[factors, np.ones(len(rows))]
        gram = _sums(known.T, inputs, inputs) + np.eye(rank + 1) * (own / typical)[:, None, None]
        gram[:, :rank, :rank] += np.tensordot(known.T, posterior, 1)
        moments = zeroed.T @ inputs
        weights = np.linalg.solve(gram, moments[..., None])[..., 0]
        loadings, mean = weights[:, :rank], weights[:, rank]
        own = ((zeroed**2).sum(0) - (weights * moments).sum(1) + typical * _PRIOR) / (
            count + _PRIOR
        )
    factors += np.matvec(np.linalg.cholesky(posterior), rng.normal(size=factors.shape))
    drawn = mean + factors @ loadings.T + own**0.5 * rng.normal(size=rows.shape)
    return np.where(known, rows, drawn)


def _sums(weights: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """sum_j weights[i, j] outer(left[j], right[j]), as one matrix product."""
    return np.tensordot(weights, left[:, :, None] * right[:, None], 1)


def _held_out_modes(samples: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvectors [n, n] of the first sample's covariance, and each sample's variance along
    them, [samples, n].

    Eigenvalues overstate the strong modes and understate the weak. So each span of time is
    measured along the eigenvectors of the others, which shrinks them as far as the data demands.
    """
    folds = [np.array_split(rows, _FOLDS) for rows in samples]
    total, squares = samples[0].T @ samples[0], 0
    for spans in zip(*folds, strict=True):
        vectors = np.linalg.eigh(total - spans[0].T @ spans[0]).eigenvectors
        squares += np.array([((span @ vectors) ** 2).sum(0) for span in spans])
    counts = np.array([[len(rows)] for rows in samples])
    variances = squares / counts + _LEAST
    variances[0] += 1e-10 * variances.max()
    return np.linalg.eigh(total).eigenvectors, variances


def _dynamics(variogram: np.ndarray, lags: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """The rate [n] and the share of noise [n] nearest to the `variogram` [lags, n], which is
    1 - (1 - share) rate^lag."""
    modelled = np.log(1 - (1 - _NOISE_SHARES) * _RATES ** np.array(lags))
    errors = (modelled**2).sum(-1, keepdims=True) - 2 * modelled @ np.log(variogram)
    rate, share = np.unravel_index(errors.reshape(-1, errors.shape[-1]).argmin(0), errors.shape[:2])
    return _RATES.ravel()[rate], _NOISE_SHARES.ravel()[share]
