"""Gives each series, and each place of a series, an id that never changes."""

import dataclasses
import functools
from typing import Self

import numpy as np
import pandas as pd

from data_pipelines.tables.axes import Axis

# Programs disagree on a number's last digits, so these bits of a coordinate are not compared.
_NOISY_BITS = 12


@dataclasses.dataclass(frozen=True, eq=False)
class Register:
    """Distinct rows of `codes` [N, D]. A row's id is its index."""

    codes: np.ndarray

    def find(self, codes: np.ndarray) -> np.ndarray:
        """The ids of `codes` [Q, D], or -1."""
        if not len(self.codes):
            return np.full(len(codes), -1, np.int32)
        (keys, ids), wanted = self._sorted, _comparable(codes)
        index = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        return np.where(keys[index] == wanted, ids[index], -1).astype(np.int32)

    def including(self, codes: np.ndarray) -> Self:
        """With those of `codes` that are new at its end, in sorted order."""
        if not len(new := codes[self.find(codes) < 0]):
            return self
        new = new[np.unique(_comparable(new), return_index=True)[1]]
        order = np.lexsort([np.zeros(len(new)), *new.T[::-1]])
        return type(self)(np.concatenate([self.codes, new[order]]))

    @functools.cached_property
    def _sorted(self) -> tuple[np.ndarray, np.ndarray]:
        return np.unique(_comparable(self.codes), return_index=True)


@dataclasses.dataclass(frozen=True, eq=False)
class Places:
    """The N distinct (series, place) of a table. Their codes are the series' and then the x's."""

    series_axes: tuple[Axis, ...]
    x_axes: tuple[Axis, ...]
    register: Register

    def __len__(self) -> int:
        return len(self.register.codes)

    @functools.cached_property
    def series(self) -> np.ndarray:
        """[N]: each place's series id."""
        return self.find_series(self.register.codes)

    @property
    def series_count(self) -> int:
        return len(self._series_register.codes)

    @functools.cached_property
    def coordinates(self) -> np.ndarray:
        return self.coordinates_of(self.register.codes)

    @functools.cached_property
    def frame(self) -> pd.DataFrame:
        """The series and x columns, in order of id."""
        return self.written(self.register.codes)

    def find_series(self, codes: np.ndarray) -> np.ndarray:
        return self._series_register.find(codes[:, : len(self.series_axes)])

    def coordinates_of(self, codes: np.ndarray) -> np.ndarray:
        """[Q, max(1, Dx)] float64. A name's is its index, and a table without x has x = 0."""
        x_codes = codes[:, len(self.series_axes) :].T
        columns = [axis.positions(own) for axis, own in zip(self.x_axes, x_codes, strict=True)]
        return np.stack(columns or [np.zeros(len(codes))], 1)

    def written(self, codes: np.ndarray) -> pd.DataFrame:
        axes = zip((*self.series_axes, *self.x_axes), codes.T, strict=True)
        return pd.DataFrame({a.name: a.written(own) for a, own in axes}, pd.RangeIndex(len(codes)))

    @functools.cached_property
    def _series_register(self) -> Register:
        """Series are numbered as their first places are."""
        codes = self.register.codes[:, : len(self.series_axes)]
        return Register(codes[np.sort(np.unique(_comparable(codes), return_index=True)[1])])


def _comparable(codes: np.ndarray) -> np.ndarray:
    """[N, D] -> [N], each row as one string of bytes."""
    bits = np.zeros((len(codes), max(1, codes.shape[1])), np.int64)
    # Adding zero turns -0.0 into 0.0.
    bits[:, : codes.shape[1]] = (
        (codes + 0.0).view(np.int64) + 2 ** (_NOISY_BITS - 1)
    ) >> _NOISY_BITS
    return bits.view(f"S{8 * bits.shape[1]}")[:, 0]
