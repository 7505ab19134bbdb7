"""Matches the names in a later table to those that are known, however a program respelled them."""

import re
import unicodedata
from collections.abc import Callable, Hashable, Sequence

import numpy as np
import pandas as pd

from data_pipelines.tables import cells
from data_pipelines.tables.layout import folded


def loosely(name: str) -> str:
    """The same for 7, 007 and 7.0, and for New_York and new york."""
    name = unicodedata.normalize("NFKC", name).removesuffix(".")
    whole = re.fullmatch(r"0*(\d+)(?:[.,]0+)?", name)
    return whole[1] if whole else folded(name)


def matched(
    names: pd.Series, known: Sequence[str], meaning: Callable[[str], Hashable] = loosely
) -> np.ndarray:
    """Each name's index in `known`, or -1.

    A name that is not there as written takes the one with its `meaning`, unless `names` has that
    one too, and so tells them apart.
    """
    index = pd.Index(known, dtype="str").get_indexer(pd.Index(names))
    if not known or (index >= 0).all():
        return index
    alike: dict[Hashable, list[int]] = {}
    for number in sorted(set(range(len(known))) - set(index)):
        alike.setdefault(meaning(known[number]), []).append(number)
    found = {name: alike.get(meaning(name), [-1]) for name in names[index < 0].unique()}
    for name, numbers in found.items():
        if len(numbers) > 1:
            one, other = (known[number] for number in numbers[:2])
            cells.refuse(names, names == name, f"could be {one!r} or {other!r}. Write it as one.")
    index[index < 0] = [found[name][0] for name in names[index < 0]]
    return index
