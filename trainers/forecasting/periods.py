"""Chooses the cycles that the model reads, from the calendar and from the data's periodogram.

A cycle shows as spectral lines at multiples of its frequency. A line is a peak far above the
median of the spectrum around it, so trends and random walks, whose spectra are smooth, have none.
That takes about five repeats of the cycle.
"""

from typing import NamedTuple

import numpy as np

MOST_CYCLES, SLOTS = 3, 2
# How often the history must hold a cycle of the calendar, and one that only the data shows.
_CALENDAR_REPEATS, _FOUND_REPEATS = 1.25, 3
_MOST_CHANNELS, _MOST_STEPS, _FEWEST_STEPS = 64, 50_000, 20
# A line stands this many standard deviations above the spectrum around it.
_SIGNIFICANT = 5.5
# A found cycle holds this share of the variance at its own time scale and shorter ones.
_CLEAR = 0.1
# Higher harmonics of a long cycle lie so densely that they would account for any line.
_CALENDAR_HARMONICS = 12
_HIGHEST_HARMONIC = 100


class Spectrum(NamedTuple):
    """`power` at each `frequency`, in cycles a step, of histories that are about `steps` long.
    `lines` are indices of both."""

    frequency: np.ndarray
    power: np.ndarray
    lines: np.ndarray
    steps: float

    def harmonics(self, lines: np.ndarray, period: float, bins: float = 1) -> np.ndarray:
        """Which harmonic of `period` each line is, to within `bins` / steps, or else 0."""
        order = self.frequency[lines] * period
        near = abs(order - order.round()) < max(bins * period / self.steps, 0.03)
        return order.round() * near


def find_periods(values: list[np.ndarray], candidates: dict[str, float]) -> dict[str, float]:
    """At most three cycles, by name and shortest first, with their lengths in steps.

    `values` has an array [T, P, D] for each series, and `candidates` are the calendar's cycles.
    Those are kept if the history is long enough, unless a cycle that they do not account for
    needs the place of one that shows no line.
    """
    longest = max(map(len, values))
    calendar = {
        name: float(period)
        for name, period in sorted(candidates.items(), key=lambda item: item[1])
        if period >= 2 and longest >= _CALENDAR_REPEATS * period
    }
    channels = _channels(values)
    found, idle = _explain(_spectrum(channels), calendar) if channels else ([], [])
    periods = calendar | {f"{period:g} steps": period for period in found}
    names = sorted(periods, key=periods.__getitem__)
    while not set(names[SLOTS:]) <= set(calendar) and (rivals := set(names[:SLOTS]) & set(idle)):
        names.remove(max(rivals, key=periods.__getitem__))
    while len(names) > MOST_CYCLES:
        names.remove(max(names, key=lambda name: (name in idle, periods[name])))
    return {name: periods[name] for name in names}


def _channels(values: list[np.ndarray]) -> list[np.ndarray]:
    """The changes from step to step, with unit variance, of some of the best observed channels."""
    columns = [
        column
        for series in values
        if len(series)
        for column in series[-_MOST_STEPS:].reshape(min(len(series), _MOST_STEPS), -1).T
        if np.fmax.reduce(column) > np.fmin.reduce(column)
    ]
    counts = np.array([np.isfinite(column).sum() for column in columns])
    good = np.flatnonzero(counts >= max(counts.max(initial=0) / 2, _FEWEST_STEPS))
    channels = []
    for index in np.random.default_rng(0).permutation(good)[:_MOST_CHANNELS]:
        (times,) = np.nonzero(np.isfinite(columns[index]))
        filled = np.interp(np.arange(times[0], times[-1] + 1), times, columns[index][times])
        # Clipping the changes alone would turn a wild reading into a lasting shift.
        changes = _clipped(np.diff(_clipped(filled)))
        if changes.std() > 1e-9 * abs(changes).max():
            channels.append((changes - changes.mean()) / changes.std())
    return channels


def _clipped(values: np.ndarray) -> np.ndarray:
    """Pulls in the one or two values at each end that lie far beyond all the others."""
    low, high = np.sort(values)[[2, -3]]
    return values.clip(low - (high - low) / 4, high + (high - low) / 4)


def _spectrum(channels: list[np.ndarray]) -> Spectrum:
    steps = float(np.median([len(changes) for changes in channels]))
    size = 2 ** int(np.ceil(np.log2(4 * max(map(len, channels)))))
    frequency, fine = np.fft.rfftfreq(size), size / steps
    power = np.zeros(len(frequency))
    for changes in channels:
        taper = np.sin(np.pi * (np.arange(len(changes)) + 0.5) / len(changes))
        power += abs(np.fft.rfft(changes * taper, size)) ** 2 / len(changes)

    # The cube root of a chi-squared variable is nearly normal. Its spread lies between that of
    # independent channels and that of identical ones, and channels may share slow changes only.
    roots = np.cbrt(power / (_running_median(power, fine) + 1e-6 * power.mean())) - 1
    width = int(2 * fine)
    jumps = abs(roots - np.roll(roots, width))
    deviation = np.maximum(np.median(jumps), _running_median(jumps, fine))
    spread = np.clip(deviation, 0.37 / len(channels) ** 0.5, 0.37)
    nearby = np.lib.stride_tricks.sliding_window_view(np.pad(power, width), 2 * width + 1)
    (lines,) = np.nonzero((roots > _SIGNIFICANT * spread) & (power == nearby.max(1)))
    lines = lines[frequency[lines] * steps >= _FOUND_REPEATS - 0.25]
    # The top of a parabola through each peak. The spectrum is mirrored at its end.
    before, top, after = (np.append(power, power[-2])[lines + side] for side in (-1, 0, 1))
    frequency[lines] += (after - before) / (2 * top - before - after) / (2 * size)
    # From the spectrum of the changes back to that of the values.
    power[1:] /= np.sin(np.pi * frequency[1:]) ** 2
    return Spectrum(frequency, power, lines, steps)


def _running_median(values: np.ndarray, fine: float) -> np.ndarray:
    """Over half to one and a half times each frequency, and at least 10 x `fine` either side."""
    centres = np.geomspace(fine, len(values) - 1, 100)
    reach = np.maximum(centres / 2, 10 * fine)
    medians = [
        np.median(values[int(max(centre - width, 0)) : int(centre + width)])
        for centre, width in zip(centres, reach, strict=True)
    ]
    return np.interp(np.arange(len(values)), centres, medians)


def _explain(spectrum: Spectrum, calendar: dict[str, float]) -> tuple[list[float], list[str]]:
    """The periods of the clear cycles that the calendar lacks, and its cycles without a line."""
    found: list[float] = []
    lines, idle = spectrum.lines, []
    for name, period in calendar.items():
        order = spectrum.harmonics(lines, period)
        own = (order > 0) & (order <= _CALENDAR_HARMONICS)
        lines = lines[~own]
        if not own.any() and spectrum.steps >= _FOUND_REPEATS * period:
            idle.append(name)
    for _ in range(2 * MOST_CYCLES):
        if not len(lines) or len(found) == SLOTS:
            break
        period = _fundamental(spectrum, lines)
        # A cycle whose length wanders has several lines side by side.
        own = spectrum.harmonics(lines, period) > 0
        own |= abs(spectrum.frequency[lines] * period - 1) < 0.2
        # A line is about 1.25 / steps wide.
        variance = spectrum.power[lines[own]].sum() * 1.25 / spectrum.steps
        rest = spectrum.power[spectrum.frequency > 0.5 / period].sum() * spectrum.frequency[1]
        known = any(abs(period / other - 1) < 0.02 for other in calendar.values())
        if variance > _CLEAR * rest and not known:
            found.append(period)
        lines = lines[~own]
    return found, idle


def _fundamental(spectrum: Spectrum, lines: np.ndarray) -> float:
    """The shortest period that has the strongest line as a harmonic, and most of the power that
    any such period has."""
    power, frequency = spectrum.power[lines], spectrum.frequency[lines]
    shortest = 1 / frequency[power.argmax()]
    shares = {shortest: power[spectrum.harmonics(lines, shortest, 0.5) > 0].sum()}
    for period in shortest * np.arange(2, _HIGHEST_HARMONIC + 1):
        order = spectrum.harmonics(lines, period, 0.5)
        # Any two lines have a common period, which alone is no sign that they are one cycle.
        related = (order == 1).any() or (order > 0).sum() > max(2, period / shortest / 2)
        if related and period * _FOUND_REPEATS <= spectrum.steps:
            shares[period] = power[order > 0].sum()
    period = next(period for period, held in shares.items() if held >= 2 / 3 * max(shares.values()))
    order = spectrum.harmonics(lines, period, 0.5)
    period = (power * order**2).sum() / (power * order * frequency).sum()
    # A whole number of steps is likelier, if the history could hardly tell the two apart.
    drift = abs(spectrum.steps / period - spectrum.steps / round(period))
    return float(round(period) if drift < 0.2 else f"{period:.5g}")
