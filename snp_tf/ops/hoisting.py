"""Computes what depends on the weights alone once, outside the loops that use it."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import keras
import tensorflow as tf

from snp_tf.ops import scope
from snp_tf.saving.weights import named_layers


class HoistingLayer(keras.layers.Layer):
    """A layer with tensors that are costly functions of its weights, like transformed kernels."""

    def derive(self) -> Any:
        """Computes those tensors, as any nest."""
        raise NotImplementedError

    def gradient_sources(self, derived: Any) -> list:
        """Those of the `derived` tensors through which a gradient reaches the weights."""
        return tf.nest.flatten(derived)

    def derived(self) -> Any:
        """The enclosing `hoisted` block's tensors, or fresh ones outside any."""
        values = scope.current().derived
        return values[self] if self in values else self.derive()


def substituted(values: Mapping[HoistingLayer, Any]) -> contextlib.AbstractContextManager:
    """Within the block, each of these layers takes its `derived` tensors from `values`."""
    return scope.changed(derived={**scope.current().derived, **values})


@contextlib.contextmanager
def hoisted(root: keras.layers.Layer) -> Iterator[dict[HoistingLayer, Any]]:
    """Derives the tensors of all layers under `root` for the whole block, and yields them."""
    values: dict[HoistingLayer, Any] = {}
    # Children first: a parent may call them while it derives.
    for layer in reversed(named_layers(root).values()):
        if isinstance(layer, HoistingLayer):
            with substituted(values):
                values[layer] = layer.derived()
    with substituted(values):
        yield values
