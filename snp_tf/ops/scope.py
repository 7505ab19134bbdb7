"""The library's only implicit state: three options that change how layers are traced.

None of them changes what a layer means. Each is set around a whole model by a `with` block, and
read deep inside it, by `Conv` or `Dense`. As arguments, they would have to pass through every
method of every part, users' own included. Outside any block, layers behave as plain Keras layers.

    hoisting.hoisted(model)      tensors that depend on the weights alone, such as transformed
                                 kernels, are computed once, and not at every step of a loop
    gradients.forward_only()     hand-written gradients are left out, so that no export stores them
    precision.mixed_precision()  products with kernels are taken in bfloat16

The options are read while a `tf.function` is traced, so a block belongs inside the function. Each
thread has its own.
"""

import contextlib
import contextvars
import types
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple


class Scope(NamedTuple):
    """`derived` holds the hoisted tensors of each `HoistingLayer`."""

    derived: Mapping[Any, Any] = types.MappingProxyType({})
    forward_only: bool = False
    mixed_precision: bool = False


_CURRENT: contextvars.ContextVar[Scope] = contextvars.ContextVar("scope")


def current() -> Scope:
    return _CURRENT.get(Scope())


@contextlib.contextmanager
def changed(**options: Any) -> Iterator[None]:
    token = _CURRENT.set(current()._replace(**options))
    try:
        yield
    finally:
        _CURRENT.reset(token)
