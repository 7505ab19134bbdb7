"""The commands that train, evaluate and forecast, and training from Python.

    from trainers import train

    model = train(x, y, workdir="runs/mine", steps=2000)

The names below are imported on first use, so that a command's --help need not wait for TensorFlow.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from trainers.from_arrays import train
    from trainers.keras_model import KerasModel

__all__ = ["KerasModel", "train"]
_MODULES = {"KerasModel": "keras_model", "train": "from_arrays"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
