"""Forecasts of tables. Each name is imported on first use, since that loads TensorFlow."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from trainers.forecasting.forecaster import Forecaster
    from trainers.forecasting.maps import plot_map
    from trainers.forecasting.plots import plot_forecast

__all__ = ["Forecaster", "plot_forecast", "plot_map"]
_MODULES = {"Forecaster": "forecaster", "plot_forecast": "plots", "plot_map": "maps"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
