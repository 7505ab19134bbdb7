"""The names of the columns that results add to a table's own."""

from collections.abc import Sequence

from trainers.forecasting.settings import LEVELS


def statistics(levels: Sequence[float]) -> list[str]:
    """Such as mean, q05, q50 and q97.5."""
    return ["mean", *(f"q{100 * level:09.6f}".rstrip("0").rstrip(".") for level in levels)]


def result_names(y: Sequence[str], levels: Sequence[float]) -> list[str]:
    """With several y, each name starts with its own, as in PM10_mean."""
    return [f"{name}_{part}" if len(y) > 1 else part for name in y for part in statistics(levels)]


STATISTICS = statistics(LEVELS)
