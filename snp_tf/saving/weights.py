"""Stable names for a model's layers and weights: the attributes that lead to them.

Checkpoints are keyed by these names, so renaming an attribute changes the run folder's format.
Keras's own paths will not do, since they are numbered in order of creation within a process.
"""

from typing import Any

import keras


def named_layers(root: keras.layers.Layer) -> dict[str, keras.layers.Layer]:
    """`root` and every layer under it, parents first, keyed by prefixes like "encoder.stem."."""
    layers = {"": root}
    for name, child in _attributes(root, keras.layers.Layer).items():
        layers |= {f"{name}.{path}": layer for path, layer in named_layers(child).items()}
    return layers


def named_weights(root: keras.layers.Layer) -> dict[str, keras.Variable]:
    """Every weight under `root`, keyed like "encoder.stem.kernel"."""
    weights = {
        prefix + name: weight
        for prefix, layer in named_layers(root).items()
        for name, weight in _attributes(layer, keras.Variable).items()
    }
    if len(weights) != len(root.weights):
        raise TypeError("Each layer and weight must be one public attribute, or it would be lost.")
    return weights


def _attributes(layer: keras.layers.Layer, kind: type) -> dict[str, Any]:
    public = {name: value for name, value in vars(layer).items() if not name.startswith("_")}
    return {name: value for name, value in public.items() if isinstance(value, kind)}
