"""Fills the gaps in a table's past, from both sides in time and from other places and columns.

Each channel is bent and its seasonal shapes are taken out. A Kalman smoother fills in the rest.
"""

from collections.abc import Iterable

import numpy as np

from snp_tf.models.seasonal import bending
from snp_tf.models.seasonal.filtering import LARGEST_SURPRISE, Filter, condition
from snp_tf.models.seasonal.modes import Modes, fit_modes, group_channels
from trainers.forecasting.shapes import moving_mean, seasonal_shape

# A cell costs more in a larger group, so larger tables get smaller groups.
_WORK, _SMALLEST_GROUP, _LARGEST_GROUP = 30_000_000, 12, 48
# How many numbers the covariances of one batch of groups may hold, and one batch of channels.
_MOST_KEPT, _MOST_CELLS = 12_000_000, 200_000
# The variances follow the surprises of this many steps, of the group and then of the channel.
_GROUP_SPAN, _CHANNEL_SPAN, _TRUST = 9, 200, 10


def fill(
    values: list[np.ndarray], periods: Iterable[float], scores: np.ndarray
) -> list[np.ndarray]:
    """For each series' `values` [T, P, D], the quantiles [missing, K] of its NaN cells in C order.

    They are at the normal `scores` [K], and `periods` are in steps. A place and column that has
    no reading in a series stays NaN there.
    """
    periods, filled = sorted(periods), [np.zeros((0, len(scores)))] * len(values)
    floor = np.min([bending.floors(series) for series in values], 0)
    # Series of like length are set side by side, with their ends together. They share the work,
    # and inform each other as far as they prove to be correlated.
    batches: dict[int, list[int]] = {}
    for index, series in enumerate(values):
        batches.setdefault(len(series).bit_length(), []).append(index)
    for batch in batches.values():
        if not any(np.isnan(values[index]).any() for index in batch):
            continue
        steps, (_, places, columns) = max(len(values[i]) for i in batch), values[0].shape
        table = np.full((steps, len(batch), places, columns), np.nan)
        for slot, index in enumerate(batch):
            table[steps - len(values[index]) :, slot] = bending.tamed(values[index])
        knee = bending.knees(table.reshape(steps, -1, columns)).reshape(table.shape[1:])
        np.arcsinh(table / knee, out=table)
        mean, stddev = (
            part.reshape(table.shape) for part in _moments(table.reshape(steps, -1), periods)
        )
        for slot, index in enumerate(batch):
            step, place, column = np.nonzero(np.isnan(values[index]))
            cells = (step + steps - len(values[index]), slot, place, column)
            knots = np.outer(stddev[cells], scores)
            knots += mean[cells][:, None]
            np.sinh(knots, out=knots)
            knots *= knee[slot, place, column, None]
            filled[index] = np.maximum(knots, floor[column, None], out=knots)
    return filled


def _moments(rest: np.ndarray, periods: list[float]) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the standard deviation [T, C] of each cell of `rest`, which is overwritten."""
    steps, channels = rest.shape
    mean, stddev = np.zeros_like(rest), np.zeros_like(rest)
    for part in _batches(channels, _MOST_CELLS / steps):
        for period in (period for period in periods if 2 <= period < steps):
            shape = seasonal_shape(rest[:, part], period)
            rest[:, part] -= shape
            mean[:, part] += shape
    largest = np.clip(_WORK // rest.size, _SMALLEST_GROUP, _LARGEST_GROUP)
    groups = group_channels(rest, max(min(int(largest), int((_MOST_KEPT / steps) ** 0.5)), 1))
    groups = groups[np.append(np.isnan(rest).any(0), False)[groups].any(1)]
    modes = fit_modes(rest, groups)
    for part in _batches(len(groups), _MOST_KEPT / steps / groups.shape[1] ** 2):
        members, model = groups[part], Modes(*(field[part] for field in modes))
        real = members < channels
        readings = np.where(real, rest.take(members, 1, mode="clip"), np.nan)
        middle, variance, surprises = smooth(model, (readings - model.centre) / model.spread)
        variance *= _volatility(surprises)
        mean[:, members[real]] += (model.centre + model.spread * middle)[:, real]
        stddev[:, members[real]] = (model.spread * variance**0.5)[:, real]
    mean[:, np.isnan(rest).all(0)] = np.nan
    return mean, stddev


def _batches(count: int, size: float) -> list[slice]:
    size = max(int(size), 1)
    return [slice(start, start + size) for start in range(0, count, size)]


def smooth(modes: Modes, readings: np.ndarray) -> tuple[np.ndarray, ...]:
    """The means and variances of the standardised `readings` [T, G, n], given all the known ones,
    and the filter's surprises, which are NaN where there is none. All are [T, G, n].

    This is de Jong's smoother. Going backwards, `score` and `information` are the gradient and
    the curvature of the later readings' log-likelihood, in the filtered state.
    """
    model, known = Filter(modes, np.linalg), 1.0 * ~np.isnan(readings)
    belief, history = model.prior, []
    for step in zip(np.nan_to_num(readings), known, strict=True):
        history.append((belief, model.innovation(belief, *step)))
        belief = model.advance(*history[-1])

    means, variances, surprises = np.nan_to_num(readings), *np.zeros((2, *readings.shape))
    score, information = (np.zeros_like(part) for part in model.prior)
    for t in reversed(range(len(history))):
        belief, innovation = history.pop()
        gain = belief.covariance @ innovation.precision
        if not known[t].all():
            predicted = model.readings(belief)
            mean, covariance = condition(predicted, innovation)
            cross = belief.covariance - gain @ predicted.covariance
            means[t] = (mean + score @ cross)[:, 0]
            variances[t] = covariance.diagonal(0, 1, 2) - (cross * (information @ cross)).sum(1)
        surprises[t] = model.surprises(innovation)
        onward, news = (model.transition - gain @ model.transition), innovation.precision
        score = innovation.error @ news @ model.transition + score @ onward
        information = model.transition @ news @ model.transition + onward.mT @ information @ onward
    surprises[(known == 0) | (modes.rate == 1)] = np.nan
    return means, variances.clip(0), surprises


def _volatility(surprises: np.ndarray) -> np.ndarray:
    """[T, G, n]: how many times the model's variance the errors have had, around each cell."""

    def nearby(total: np.ndarray, count: np.ndarray, span: int) -> np.ndarray:
        prior = _TRUST / span
        return (prior + moving_mean(total, span)) / (prior + moving_mean(count, span))

    known, surprises = (
        1.0 * ~np.isnan(surprises),
        np.nan_to_num(surprises).clip(0, LARGEST_SURPRISE),
    )
    shared = nearby(surprises.sum(2, keepdims=True), known.sum(2, keepdims=True), _GROUP_SPAN)
    return shared * nearby(surprises / shared, known, _CHANNEL_SPAN)
