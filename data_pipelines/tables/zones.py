"""Time zones, and instants: a date's seconds since 1970, in UTC if it has a zone, as float64."""

import datetime
import zoneinfo

import numpy as np
import pandas as pd

from data_pipelines.tables import cells
from snp_tf.support.errors import UserError

# Many zones share their offsets. These are tried first, since people know them.
_FAMILIAR = (
    "Europe/London",
    "Europe/Berlin",
    "Europe/Athens",
    "America/New_York",
    "America/Chicago",
    "America/Denver",
    "America/Los_Angeles",
    "Australia/Sydney",
    "Pacific/Auckland",
)


def is_dated(times: pd.Series) -> bool:
    return pd.api.types.is_datetime64_any_dtype(times)


def instants(times: pd.Series | pd.Index) -> np.ndarray:
    """Numbers that count time stay as they are."""
    if not is_dated(times):
        return times.to_numpy(float)
    return pd.DatetimeIndex(times).as_unit("us").asi8 / 1e6


def dates(seconds: np.ndarray, zone: str = "") -> pd.DatetimeIndex:
    """The inverse of `instants`."""
    naive = pd.DatetimeIndex(np.round(seconds * 1e6).astype("m8[us]") + np.datetime64(0, "us"))
    return naive.tz_localize("UTC").tz_convert(zone) if zone else naive


def wall_clock(seconds: np.ndarray, zone: str) -> np.ndarray:
    """The seconds since 1970 that the zone's clocks show at those instants."""
    return instants(dates(seconds, zone).tz_localize(None)) if zone else seconds


def from_wall_clock(shown: np.ndarray, zone: str) -> np.ndarray:
    """The first instant at which the zone's clocks show that, or else jump past it."""
    if not zone:
        return shown
    summer, winter = (
        instants(dates(shown).tz_localize(zone, np.full(len(shown), dst), "shift_forward"))
        for dst in (True, False)
    )
    return np.minimum(summer, winter)


def checked(zone: str) -> str:
    try:
        pd.Timestamp(0, tz=zone or None)
    except (KeyError, ValueError, OSError) as error:
        raise UserError(f"There is no time zone {zone!r}. Give one like Europe/Berlin.") from error
    return zone


def name_of(times: pd.Series) -> str:
    """The zone of those dates, or ""."""
    if not is_dated(times) or times.dt.tz is None:
        return ""
    offsets = instants(times.dt.tz_localize(None)) - instants(times)
    return getattr(times.dt.tz, "key", None) or with_offsets(times, offsets.round())


def with_offsets(times: pd.Series, offsets: np.ndarray) -> str:
    """A zone that is `offsets` seconds ahead of UTC at those times, or UTC if there is none."""
    if (offsets == offsets[0]).all():
        return str(datetime.timezone(datetime.timedelta(seconds=offsets[0])))
    seconds = instants(times)

    def fits(zone: str, stride: int) -> bool:
        shown = wall_clock(seconds[::stride], zone)
        return np.allclose(shown - seconds[::stride], offsets[::stride], atol=1)

    # A sample rules out most zones cheaply.
    stride = 1 + len(seconds) // 50
    for candidates in (lambda: _FAMILIAR, lambda: sorted(zoneinfo.available_timezones())):
        for zone in candidates():
            if "/" in zone and fits(zone, stride) and fits(zone, 1):
                return zone
    return "UTC"


def localized(
    times: pd.Series, which: np.ndarray, place: np.ndarray, zone: str
) -> tuple[np.ndarray, np.ndarray]:
    """The instants [R] of rows with the local `times[which]`, and which of them are in doubt.

    When the clocks go back, an hour comes twice. A `place` that has such a time twice has both,
    in the table's order. One that has it once is taken to mean the first, which is the doubt.
    """
    both = [
        times.dt.tz_localize(zone, ambiguous=np.full(len(times), dst), nonexistent="NaT")
        for dst in (True, False)
    ]
    if (skipped := both[0].isna()).any():
        cells.refuse(times, skipped, f"was skipped by the clocks of {zone}. Check --timezone.")
    first, second = np.sort([instants(dated) for dated in both], 0)
    seconds, doubt = first[which], np.zeros(len(which), bool)
    if len(rows := np.flatnonzero((first != second)[which])):
        backwards = np.sign(np.diff(first)).sum() < 0
        groups = pd.Series(rows).groupby([which[rows], place[rows]])
        sizes = groups.transform("size").to_numpy()
        again = rows[2 * groups.cumcount(ascending=not backwards).to_numpy() >= sizes]
        seconds[again], doubt[rows] = second[which[again]], sizes == 1
    return seconds, doubt
