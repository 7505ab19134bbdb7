"""Questions times that are far from all the others, since a mistyped year moves the present."""

import numpy as np

from data_pipelines.tables.calendars import Calendar
from data_pipelines.tables.opening import DAY
from snp_tf.support.errors import UserError

# No shorter gap is questioned.
_STEPS = 30
# In an update, a gap that a mistyped year would make is questioned however long the history is.
_NEARLY_A_YEAR = 300 * DAY
# In a first table, so many times at either end may be strays.
_STRAYS = 2
# Models take ticks as float32, which holds quarters up to here.
_LAST_TICK = 2**22


def check_first(calendar: Calendar, instants: np.ndarray) -> None:
    """For a first table's distinct sorted `instants`."""
    core = instants[_STRAYS:-_STRAYS]
    if len(core):
        _check_beyond(calendar, instants, core[0], core[-1], longest=np.inf)


def check_update(calendar: Calendar, instants: np.ndarray, first: float, last: float) -> None:
    """For new distinct sorted `instants`, where the stored ones run from `first` to `last`."""
    longest = np.inf if calendar.unit == "numbers" else _NEARLY_A_YEAR
    _check_beyond(calendar, instants, first, last, longest)


def check_range(calendar: Calendar, first: float, last: float) -> None:
    if abs(calendar.ticks_at(ends := np.array([first, last]))).max() > _LAST_TICK:
        start, end = map(spelled, calendar.times_at(ends))
        raise UserError(
            f"The times run from {start} to {end}. The limit is {_LAST_TICK:,} usual steps."
        )


def spelled(time: object) -> str:
    return f"{time:.15g}" if isinstance(time, float) else str(time).removesuffix(" 00:00:00")


def _check_beyond(
    calendar: Calendar, instants: np.ndarray, first: float, last: float, longest: float
) -> None:
    """A gap is a jump if it is longer than everything before it, or than `longest`."""
    after, before = (
        np.r_[last, instants[instants > last]],
        np.r_[first, instants[instants < first][::-1]],
    )
    for outwards, other_end in [(after, first), (before, last)]:
        gaps, steps = abs(np.diff(outwards)), abs(np.diff(calendar.ticks_at(outwards)))
        jumps = (steps > _STEPS) & (gaps > np.minimum(abs(outwards[:-1] - other_end), longest))
        if jumps.any():
            index = jumps.argmax()
            near, far = map(spelled, calendar.times_at(outwards[index : index + 2]))
            raise UserError(
                f"The time {far} is {steps[index]:,.0f} steps from the nearest, {near}. "
                "Nothing was stored. Correct it, or give --allow_jump if it is right."
            )
