"""Sorts rows by time and place, and makes one of those that share both."""

from collections.abc import Callable, Sequence

import numpy as np

from data_pipelines.tables import cells
from data_pipelines.tables.chunks import Chunk, keys_of
from snp_tf.support.errors import UserError


def merged(
    times: np.ndarray,
    ids: np.ndarray,
    values: np.ndarray,
    names: Sequence[str],
    averaged: Sequence[bool],
    row_of: Callable[[int], object],
) -> Chunk:
    """From `times` and `ids` [P], and the `values` [P, V] of columns with those `names`.

    A repeated value counts once. Two that disagree are refused, unless their column is `averaged`.
    """
    if not len(times):
        return Chunk(keys_of(times, ids), values)
    # Integers sort several times faster than complex keys.
    rank = cells.factorized(times, sort=True)[0]
    rank *= int(ids.max()) + 1
    rank += ids
    order = np.argsort(rank)
    rank = rank[order]
    new, values = np.r_[True, rank[1:] != rank[:-1]], values[order]
    del rank
    if new.all():
        return Chunk(keys_of(times[order], ids[order]), values)
    starts = np.flatnonzero(new)
    low, high = (pick.reduceat(values, starts) for pick in (np.fmin, np.fmax))
    if (clash := (low < high) & ~np.array(averaged)).any():
        group, column = np.argwhere(clash)[0]
        rivals = np.flatnonzero(new.cumsum() - 1 == group)
        first, second = sorted(
            order[rivals[values[rivals, column] == end[group, column]]].min() for end in (low, high)
        )
        raise UserError(
            f"Rows {row_of(first)} and {row_of(second)} give different {names[column]!r} for one "
            "time and place. Check --x, --series and --timezone, or give --average_duplicates."
        )
    counts = np.add.reduceat(~np.isnan(values), starts, dtype=int).clip(min=1)
    means = np.add.reduceat(np.nan_to_num(values), starts) / counts
    return Chunk(keys_of(times[order[new]], ids[order[new]]), np.where(low < high, means, low))
