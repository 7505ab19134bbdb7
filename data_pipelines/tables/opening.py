"""Opening hours: the steps of each week or day at which a table has readings at all."""

import dataclasses
import itertools
from typing import Self

import numpy as np

DAY = 86_400.0
WEEK = 7 * DAY
# The first Monday of 1970, from which weeks and days are counted.
_MONDAY = 4 * DAY
_DAY_NAMES = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
# A step is closed if it has readings less often than this, or only once in three rounds.
_RARELY = 0.25
_LEAST_CLOSED_SHARE = 1 / 8
_SHORTEST_STEP = 60.0


@dataclasses.dataclass(frozen=True)
class OpeningHours:
    """Of each `period`, a week or a day, the steps that begin at `starts` are open. In seconds."""

    period: float
    step: float
    starts: tuple[float, ...]

    @classmethod
    def like(cls, shown: np.ndarray, origin: float, step: float) -> Self | None:
        """From distinct local times near origin + n step. None unless they show closed hours."""
        if step < _SHORTEST_STEP or DAY % step:
            return None
        phase = (origin - _MONDAY) % step
        steps = np.unique(np.round((shown - _MONDAY - phase) / step)).astype(np.int64)
        for period, fewest_rounds in [(WEEK, 2), (DAY, 4)]:
            count = round(period / step)
            slots = np.arange(count)
            rounds = (steps[-1] - slots) // count - (steps[0] - 1 - slots) // count
            if rounds.min() < fewest_rounds:
                continue
            seen = np.bincount(steps % count, minlength=count)
            filled = seen / rounds
            is_open = (filled >= _RARELY) & (seen >= np.minimum(2, rounds - 1))
            # Few rounds with many gaps leave some steps empty by chance.
            regular = 0.6 if rounds.min() >= 4 else 0.9
            if 0 < is_open.mean() <= 1 - _LEAST_CLOSED_SHARE and (
                filled[is_open].mean() >= regular and filled[~is_open].mean() < _RARELY / 2
            ):
                return cls(period, step, tuple((phase + step * slots[is_open]).tolist()))
        return None

    def counted(self, shown: np.ndarray) -> np.ndarray:
        """The open steps since 1970. A time in closed hours lies halfway between two."""
        starts, tolerance = np.array(self.starts), self.step / 8
        rounds, within = np.divmod(shown + tolerance - _MONDAY - starts[0], self.period)
        slot = np.searchsorted(starts - starts[0], within, "right") - 1
        part = (within - tolerance - (starts[slot] - starts[0])) / self.step
        closes = np.diff(starts, append=starts[0] + self.period) > self.step
        part = np.clip(np.round(4 * part) / 4, 0, np.where(closes[slot], 0.5, 1))
        return rounds * len(starts) + slot + part

    def shown(self, counts: np.ndarray) -> np.ndarray:
        """The inverse of `counted`."""
        rounds, slot = np.divmod(np.floor(counts).astype(np.int64), len(self.starts))
        return _MONDAY + rounds * self.period + np.array(self.starts)[slot] + counts % 1 * self.step

    def cycles(self) -> dict[str, float]:
        """In open steps. There is no daily cycle if the open days differ in length."""
        week = len(self.starts) * WEEK / self.period
        lengths = {len(starts) for starts in self._by_day().values()}
        day = {"day": float(lengths.pop())} if len(lengths) == 1 else {}
        return day | {"week": week, "year": week * 365.25 / 7}

    def __str__(self) -> str:
        """Such as "Mon Tue Wed Thu Fri 09:00-17:00, Sat 09:00-12:00"."""
        parts = []
        for hours, days in itertools.groupby(self._by_day().items(), lambda day: day[1]):
            names = [_DAY_NAMES[day] for day, _ in days if self.period == WEEK]
            runs = np.split(np.array(hours), np.flatnonzero(np.diff(hours) > self.step) + 1)
            spans = [f"{_clock(run[0])}-{_clock(run[-1])}" for run in runs if self.step < DAY]
            parts.append(" ".join([*names, *spans]))
        return ", ".join(parts)

    def _by_day(self) -> dict[int, list[float]]:
        days = itertools.groupby(self.starts, lambda start: int(start // DAY))
        return {day: [start % DAY for start in starts] for day, starts in days}


def _clock(seconds: float) -> str:
    return f"{seconds // 3600:02.0f}:{seconds % 3600 // 60:02.0f}"
