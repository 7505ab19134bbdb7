"""Collects how the input was understood and what was left out, for the command to print."""

import collections
import itertools
from collections.abc import Collection, Iterable

_MOST_NAMED = 10


class Section:
    """Lines that each end in a count or in a list of names. Empty ones are not shown."""

    def __init__(self) -> None:
        self._counts: collections.Counter[str] = collections.Counter()
        self._names: dict[str, dict[str, None]] = collections.defaultdict(dict)

    def count(self, what: str, number: int = 1) -> None:
        self._counts[what] += number

    def name(self, what: str, names: Iterable[object]) -> None:
        self._names[what] |= dict.fromkeys(map(str, names))

    def lines(self) -> list[str]:
        named = [f"  {what}: {listed(names)}" for what, names in self._names.items() if names]
        return named + [f"  {what}: {number:,}" for what, number in self._counts.items() if number]


class Summary:
    def __init__(self) -> None:
        self.understood, self.left_out = Section(), Section()

    def lines(self) -> list[str]:
        left_out = self.left_out.lines() or ["  Nothing"]
        return ["How the input was read:", *self.understood.lines(), "Left out:", *left_out]


def listed(names: Collection[str]) -> str:
    """The first few, and how many more there are."""
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(itertools.islice(names, _MOST_NAMED)) + more
