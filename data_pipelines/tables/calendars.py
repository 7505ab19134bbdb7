"""Turns times into ticks, in which a table's usual step is 1, and back."""

import dataclasses
import datetime
from typing import Any

import numpy as np
import pandas as pd

from snp_tf.support.errors import UserError

# Readings that are this close count as simultaneous, so that staggered sensors share steps.
_GRAIN = 0.25
_DAY = 86_400.0
# A day, a week and a year in each unit, and the harmonics of each that a model may follow.
_CYCLES: dict[str, dict[float, int]] = {
    "seconds": {_DAY: 4, 7 * _DAY: 3, 365.25 * _DAY: 2},
    "weekdays": {5: 2, 260.89: 2},
    "months": {12: 4},
}
_FEWEST_CYCLES = 3


@dataclasses.dataclass(frozen=True)
class Calendar:
    """tick = (time in `unit`s since 1970 - origin) / step.

    Attributes:
        unit: "numbers", or for dates "seconds", "weekdays" or "months".
        day: of the month, for "months". 31 is always the last.
    """

    unit: str
    origin: float
    step: float
    day: int = 1
    zoned: bool = False

    @classmethod
    def like(cls, times: pd.Series, series: np.ndarray, place: np.ndarray) -> "Calendar":
        """For readings in order of time within each of the groups `series` and `place` [P]."""
        rough = cls(_unit(times), 0.0, 1.0, zoned=_zoned(times))
        counts = pd.Series(rough._counted(times))
        between_steps, between_readings = (
            (gaps := counts.groupby(groups).diff())[gaps > 0] for groups in (series, place)
        )
        if between_steps.empty:
            raise UserError("No series has readings at two different times. Check --series.")
        # Staggered sensors make far more steps than any one of them has.
        usual = between_readings.quantile(0.1, "lower") if len(between_readings) else 0
        step = float(f"{max(between_steps.quantile(0.5, 'lower'), usual):.12g}")
        dated = rough.unit == "months"
        day = int((times.dt.day.where(~times.dt.is_month_end, 31)).median()) if dated else 1
        return cls(rough.unit, float(counts.min()), step, day, rough.zoned)

    def ticks(self, times: pd.Series) -> np.ndarray:
        if (self.unit == "numbers", self.zoned) != (not _dated(times), _zoned(times)):
            kind = (
                "numbers"
                if self.unit == "numbers"
                else f"dates with{'' if self.zoned else 'out'} a time zone"
            )
            raise UserError(f"The model was trained on times that are {kind}, and these are not.")
        return np.round((self._counted(times) - self.origin) / self.step / _GRAIN) * _GRAIN

    def later(self, times: pd.Series, steps: np.ndarray) -> Any:
        """`times` [P], each so many whole `steps` [P] later."""
        counts = self._counted(times) + steps * self.step
        if self.unit == "numbers":
            return np.round(counts, 10)
        if self.unit == "weekdays":
            # A weekend's reading counts as Monday's.
            dates = np.busday_offset(np.datetime64("1970-01-01"), counts.astype(int))
        elif self.unit == "months":
            first, after = (
                (counts + n).astype(int).astype("M8[M]").astype("M8[D]") for n in (0, 1)
            )
            dates = np.minimum(first + (self.day - 1), after - 1)
        else:
            dates = np.round(counts * 1e6).astype(np.int64).astype("M8[us]")
        return pd.to_datetime(dates, utc=self.zoned).as_unit("us")

    def step_name(self) -> str:
        if self.unit == "seconds":
            return str(datetime.timedelta(seconds=self.step)).removesuffix(", 0:00:00")
        unit = {"numbers": "", "weekdays": " weekday", "months": " month"}[self.unit]
        return f"{self.step:g}{unit}{'s' if unit and self.step != 1 else ''}"

    def periods(self, span: float) -> list[float]:
        """In ticks, the cycles and harmonics that come round often enough in `span` ticks."""
        return [
            period / self.step / harmonic
            for period, harmonics in _CYCLES.get(self.unit, {}).items()
            for harmonic in range(1, harmonics + 1)
            if 2 * harmonic <= period / self.step <= span / _FEWEST_CYCLES
        ]

    def _counted(self, times: pd.Series) -> np.ndarray:
        if self.unit == "numbers":
            return times.to_numpy(float)
        dates = times.dt.tz_localize(None).to_numpy("M8[us]")
        if self.unit == "weekdays":
            days = dates.astype("M8[D]")
            return (
                np.busday_count("1600-01-03", days)
                - np.busday_count("1600-01-03", "1970-01-01") * 1.0
            )
        if self.unit == "months":
            return dates.astype("M8[M]").astype(float)
        return dates.astype(np.int64) / 1e6


def _dated(times: pd.Series) -> bool:
    return pd.api.types.is_datetime64_any_dtype(times)


def _zoned(times: pd.Series) -> bool:
    return _dated(times) and times.dt.tz is not None


def _unit(times: pd.Series) -> str:
    if not _dated(times):
        return "numbers"
    distinct = times.drop_duplicates().sort_values()
    days = distinct.diff().dt.total_seconds().dropna() / _DAY
    if days.min() >= 20 and days.median() >= 28.5 and (days % 7 != 0).any():
        return "months"
    daily = days.median() == 1 and (distinct == distinct.dt.normalize()).all()
    return "weekdays" if daily and (distinct.dt.dayofweek < 5).all() else "seconds"
