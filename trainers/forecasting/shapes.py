"""Each channel's local seasonal shape, from the same phase of the cycles before and after."""

import numpy as np

from snp_tf.models.seasonal.bending import mean_known

# How much a cycle counts beside the next nearer one.
_DECAYS = (0.5, 0.85, 0.98)
# A shape is kept if it removes this share of a channel's changes.
_USEFUL = 0.12
_FEWEST_PHASES = 48


def seasonal_shape(values: np.ndarray, period: float) -> np.ndarray:
    """[T, C] with NaN -> [T, C] without. It is 0 for a channel that the shape would not help.

    No step's shape uses that step's cycle, so it fits the readings no better than the gaps.
    """
    # Beside a gap, a moving mean covers only part of a cycle, so it is taken twice.
    level = moving_mean(values, round(period))
    level = moving_mean(values - _other_cycles(values - level, period, _DECAYS[1]), round(period))
    options = [_other_cycles(values - level, period, decay) for decay in _DECAYS]
    options.append(moving_mean(options[-1], 2 * round(period / 32) + 1))

    def roughness(rest: np.ndarray) -> np.ndarray:
        """The geometric mean of the mean absolute change over one step and over a longer span."""
        short, long = (
            mean_known(abs(rest[lag:] - rest[:-lag])) for lag in (1, int(period / 8) + 1)
        )
        return np.sqrt(short * long)

    shape, least = np.zeros_like(values), (1 - _USEFUL) * roughness(values)
    for option in options:
        error = roughness(values - option)
        shape, least = np.where(error < least, option, shape), np.minimum(error, least)
    return shape


def moving_mean(values: np.ndarray, width: int) -> np.ndarray:
    """The mean of the known `values` [T, ...] among the `width` nearest steps, or else 0."""
    start = (np.arange(len(values)) - width // 2).clip(0, max(len(values) - width, 0))
    end = np.minimum(start + width, len(values))
    total, count = (
        np.cumulative_sum(part, axis=0, include_initial=True)
        for part in (np.nan_to_num(values), ~np.isnan(values))
    )
    return (total[end] - total[start]) / np.maximum(count[end] - count[start], 1)


def _other_cycles(values: np.ndarray, period: float, decay: float) -> np.ndarray:
    """The weighted mean of the known `values` [T, C] at each step's phase in the other cycles."""
    phases = int(period) if period % 1 == 0 else max(int(period) + 1, _FEWEST_PHASES)
    cycle, phase = np.divmod((np.arange(len(values)) * phases / period).round().astype(int), phases)
    grid = np.zeros((cycle[-1] + 1, phases, 2, values.shape[1]))
    grid[cycle, phase, 0], grid[cycle, phase, 1] = np.nan_to_num(values), ~np.isnan(values)
    sums = np.zeros_like(grid)
    for order in (range(len(grid)), reversed(range(len(grid)))):
        running = np.zeros_like(grid[0])
        for index in order:
            sums[index] += running
            running = decay * running + grid[index]
    return (sums[:, :, 0] / (sums[:, :, 1] + 1e-100))[cycle, phase]
