"""Readings grouped into steps, from which padded sets are cut as they are needed."""

import numpy as np

from snp_tf.episode import Sets


class Steps:
    """The S distinct (series, tick) of P readings, which come sorted by series and then by tick.

    Attributes:
        series, tick, size: [S]. `size` counts a step's readings.
        of_reading: [P], each reading's step.
    """

    def __init__(self, series: np.ndarray, tick: np.ndarray, x: np.ndarray, y: np.ndarray) -> None:
        new = np.r_[True, (np.diff(series) != 0) | (np.diff(tick) != 0)]
        self.x, self.y, self._start = x, y.astype(np.float32), np.flatnonzero(new)
        self.series, self.tick, self.of_reading = series[new], tick[new], new.cumsum() - 1
        self.size = np.diff(self._start, append=len(new))

    def __len__(self) -> int:
        return len(self.size)

    def latest(self, series: np.ndarray, tick: np.ndarray) -> np.ndarray:
        """Each series' last step at or before its tick, or -1."""
        # Complex numbers sort by their real part first.
        step = np.searchsorted(self.series + 1j * self.tick, series + 1j * tick, "right") - 1
        return np.where(self.series[step] == series, step, -1)

    def rows(
        self, steps: np.ndarray, slots: int, rng: np.random.Generator | None = None
    ) -> np.ndarray:
        """[..., slots]: the readings of `steps` [...], or with `rng` a random choice of them."""
        offsets = np.zeros((*steps.shape, slots), int) + np.arange(slots)
        if rng:
            for index, size in np.ndenumerate(self.size[steps]):
                offsets[index][:size] = rng.choice(size, min(size, slots), replace=False)
        return self._start[steps][..., None] + np.minimum(offsets, self.size[steps][..., None] - 1)

    def sets(self, rows: np.ndarray, count: np.ndarray) -> Sets:
        return Sets(self.x[rows], self.y[rows], count.astype(np.int32))
