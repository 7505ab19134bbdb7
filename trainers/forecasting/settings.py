"""The settings of a forecast, beside the table's `Layout`. This module imports no TensorFlow."""

import dataclasses
import math
from collections.abc import Iterable
from numbers import Integral

from snp_tf.support.errors import UserError
from snp_tf.support.settings import Settings, setting

HORIZON, LONGEST_HORIZON = 7, 10_000
LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)
_MOST_PERIODS, _LONGEST_PERIOD = 3, 10**6
_MOST_LEVELS, _LOWEST_LEVEL = 199, 1e-4


@dataclasses.dataclass(frozen=True)
class FitSettings(Settings):
    """To a fit, `horizon` is only a hint of the leads that matter, and 0 gives none."""

    steps: int = setting(0, "The most updates; 0 leaves that to the model.", 0)
    seed: int = setting(0, "Seed of every random draw.", 0)
    periods: str = setting("", "Cycles in steps, such as 24,168, or none. Empty finds them.")
    horizon: int = setting(
        0, "Steps to forecast; 0 gives the table's last time.", 0, LONGEST_HORIZON
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        _read_periods(self.periods)

    @property
    def cycles(self) -> dict[str, float] | None:
        """The given periods by name, shortest first, or None if they are to be found."""
        return _read_periods(self.periods)


@dataclasses.dataclass(frozen=True)
class ResultSettings(Settings):
    quantiles: str = setting(",".join(map(str, LEVELS)), "The levels of the quantiles to write.")
    paths: int = setting(0, "Joint sample paths to write to paths.csv.", 0)
    fill_gaps: bool = setting(False, "Write the missing readings of the past to filled.csv.")

    def __post_init__(self) -> None:
        super().__post_init__()
        read_levels(self.quantiles)

    @property
    def levels(self) -> tuple[float, ...]:
        return read_levels(self.quantiles)


def checked_horizon(horizon: int) -> int:
    """NumPy's integers are taken too."""
    return FitSettings(horizon=int(horizon) if isinstance(horizon, Integral) else horizon).horizon


def read_levels(quantiles: str | float | Iterable[float]) -> tuple[float, ...]:
    """The distinct levels, in order."""
    levels = _numbers(listed(quantiles))
    if not 0 < len(levels) <= _MOST_LEVELS:
        raise UserError(f"quantiles must have 1 to {_MOST_LEVELS} levels.")
    if not all(_LOWEST_LEVEL <= level <= 1 - _LOWEST_LEVEL for level in levels):
        raise UserError(
            f"quantiles must lie between {_LOWEST_LEVEL} and {1 - _LOWEST_LEVEL}, such as "
            f"0.1,0.5,0.9. They are {listed(quantiles)[:60]!r}."
        )
    return tuple(levels)


def listed(values: object) -> str:
    """A list from Python, as a flag would give it."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        return str(values)
    return ",".join(map(str, values))


def _read_periods(text: str) -> dict[str, float] | None:
    if not text.strip():
        return None
    periods = [] if text.strip().lower() == "none" else _numbers(text)
    if len(periods) > _MOST_PERIODS or not all(2 <= p <= _LONGEST_PERIOD for p in periods):
        raise UserError(
            f"periods must be none, or up to {_MOST_PERIODS} lengths of 2 to {_LONGEST_PERIOD:,} "
            f"steps, such as 24,168. It is {text[:60]!r}."
        )
    return {f"{period:g} steps": period for period in periods}


def _numbers(text: str) -> list[float]:
    """Distinct and in order, or one NaN if any part is not a number."""
    try:
        return sorted({round(float(part), 8) for part in text.split(",")})
    except ValueError:
        return [math.nan]
