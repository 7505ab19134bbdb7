"""The matrices of Winograd's minimal filtering. Along one axis, a tile's outputs are

    y = A [(G g) * (B d)]

for a filter g and the inputs d under the tile. Over both axes, that divides the multiplications by

    tile    5x5    3x3    4x4 with stride 2, which is two interleaved 2-tap filters per axis
    4       6.25   4      2.56
    8       9.47   5.76   3.16

A wide tile makes the transformed kernel larger, so it pays only when many maps share one product.
"""

import dataclasses
from typing import NamedTuple

import numpy as np

NARROW, WIDE, WIDEST_FILTER = 4, 8, 5
# Polynomials are evaluated at infinity and the first few of these. They keep float32's relative
# error below 3e-5. The imaginary one costs three products for two, and makes it 20 times smaller.
_NODES = {
    NARROW: (0, 1, -1, 2, -2, 0.5, -0.5),
    WIDE: (1.25, -1.25, 0.8, -0.8, 2.35, -2.35, 1 / 2.35, -1 / 2.35, 0, 1j),
}


@dataclasses.dataclass(frozen=True)
class Plan:
    """One axis of a convolution, for square maps of one size. A tile takes `span` products.

    Attributes:
        cut: [span, tiles, side]. Pads, cuts overlapping tiles and applies B, all in one.
        spread: [span, width], which is G.
        paste: [tile, span / phases], which is A.
        phases: the interleaved sets of outputs, each of which has its own part of the span.
    """

    cut: np.ndarray
    spread: np.ndarray
    paste: np.ndarray
    phases: int


class _Filter(NamedTuple):
    """Kernel `taps` that slide over the inputs from `start` on."""

    taps: list[int]
    start: int


def same_size(side: int, tile: int, width: int) -> Plan:
    """y[i] = sum_k g[k] d[i + k - width // 2]."""
    return _plan(side, tile, [_Filter(list(range(width)), -(width // 2))])


def halving(side: int, tile: int) -> Plan:
    """y[i] = sum_k g[k] d[2 i + k - 1], for 4 taps."""
    return _plan(side, tile, [_Filter([0, 2], -1), _Filter([1, 3], 0)], stride=2)


def doubling(side: int, tile: int) -> Plan:
    """y[2 i + k - 1] += g[k] d[i], for 4 taps."""
    return _plan(side, tile, [_Filter([3, 1], -1), _Filter([2, 0], 0)], phases=2)


def _plan(side: int, tile: int, filters: list[_Filter], stride: int = 1, phases: int = 1) -> Plan:
    """Each filter makes one of the `phases`, or else their results are added."""
    a, g, b = _toom_cook(tile, len(filters[0].taps))
    width = sum(len(part.taps) for part in filters)
    cuts, spreads = [], []
    for part in filters:
        tile_starts = part.start + np.arange(0, side, tile * stride)
        inputs = tile_starts[:, None] + stride * np.arange(b.shape[1])
        # An input outside the map matches no column, and that is the zero padding.
        cuts.append(np.einsum("si,tij->stj", b, inputs[..., None] == np.arange(side)))
        spreads.append(g @ np.eye(width)[part.taps])
    return Plan(np.concatenate(cuts), np.concatenate(spreads), np.tile(a, stride), phases)


def _toom_cook(tile: int, taps: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A and G evaluate polynomials at the nodes. B is then whatever makes the result exact."""
    inputs = tile + taps - 1

    def evaluate(terms: int) -> np.ndarray:
        rows = [np.eye(terms)[-1]]
        for node in _NODES[tile][: inputs - 1]:
            powers = (node + 0j) ** np.arange(terms)
            rows += [powers.real, *([powers.imag, powers.real + powers.imag] if node.imag else [])]
        return rows / np.abs(rows).max(1, keepdims=True)

    a, g = evaluate(tile), evaluate(taps)
    products = np.einsum("so,sk->oks", a, g).reshape(tile * taps, -1)
    wanted = np.eye(inputs)[np.add.outer(range(tile), range(taps)).ravel()]
    return a.T, g, np.linalg.lstsq(products, wanted)[0]
