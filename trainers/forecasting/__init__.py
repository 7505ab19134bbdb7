"""Forecasts of tables. `Forecaster` is imported on first use, since it loads TensorFlow."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from trainers.forecasting.forecaster import Forecaster

__all__ = ["Forecaster"]


def __getattr__(name: str) -> Any:
    if name != "Forecaster":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from trainers.forecasting.forecaster import Forecaster

    return Forecaster
