"""Cuts recordings into episodes, and gives each a split."""

import collections
import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from data_pipelines.importing.recordings import Frame, Recording
from data_pipelines.writer import HELD_OUT_EVERY, usual_split
from snp_tf.support.errors import UserError


class Cut(NamedTuple):
    """An episode's frames, whose steps count from 0, and its actions [T, A]."""

    frames: list[Frame]
    action: np.ndarray
    split: str


class Cutter:
    """Holds out whole recordings if there are enough, or else stretches of time, or else views.

    Attributes:
        shared: how many frames were left out, because their file is in the other split already.
    """

    def __init__(self, length: int, views: int) -> None:
        self._length, self._views, self.shared = length, views, 0
        self._split_of_file: dict[int, str] = {}

    def __call__(self, recordings: Iterator[Recording], has_test: bool) -> Iterator[Cut]:
        """`has_test` tells of a test split that only later recordings may show."""
        first = list(itertools.islice(recordings, HELD_OUT_EVERY))
        has_test = has_test or any(recording.split == "test" for recording in first)
        many, alone, turns = len(first) == HELD_OUT_EVERY, len(first) == 1, itertools.count()
        for recording in itertools.chain(first, recordings):
            if has_test or recording.split == "test":
                split = recording.split or "train"
            else:
                split = usual_split(next(turns)) if many else ""
            for group in self._groups(recording, halve=alone and not split):
                chosen = split or usual_split(next(turns))
                for frames, action in group:
                    if frames := self._unshared(frames, chosen):
                        yield Cut(frames, action, chosen)

    def _groups(self, recording: Recording, halve: bool) -> Iterator[list[tuple]]:
        """The episodes that must share a split. With `halve`, there are two groups if possible."""
        stretches: dict = collections.defaultdict(lambda: collections.defaultdict(list))
        total = 1 + max([0, *recording.actions, *(frame.step for frame in recording.frames)])
        pieces = min(total, max(-(-total // self._length), 1 + halve))
        for frame in recording.frames:
            stretches[frame.step * pieces // total][frame.step].append(frame)
        for piece, by_step in sorted(stretches.items()):
            start, end = (-(-number * total // pieces) for number in (piece, piece + 1))
            action, most = _actions(recording, start, end), max(map(len, by_step.values()))
            hands = min(most, max(-(-most // self._views), 1 + (halve and total == 1)))
            episodes = [
                (
                    [
                        f._replace(step=f.step - start)
                        for views in by_step.values()
                        for f in views[hand::hands]
                    ],
                    action,
                )
                for hand in range(hands)
            ]
            yield from [episodes] if total > 1 else ([episode] for episode in episodes)

    def _unshared(self, frames: list[Frame], split: str) -> list[Frame]:
        def is_free(path: object) -> bool:
            if not isinstance(path, Path):
                return True
            return self._split_of_file.setdefault(hash(os.path.normpath(path)), split) == split

        kept = [frame for frame in frames if is_free(frame.picture)]
        self.shared += len(frames) - len(kept)
        return kept


def _actions(recording: Recording, start: int, end: int) -> np.ndarray:
    """Nothing need lead into a recording's first step."""
    if not recording.actions:
        return np.zeros((end - start, 0))
    actions = {0: 0 * next(iter(recording.actions.values()))} | recording.actions
    rows = [actions.get(step) for step in range(start, end)]
    if any(row is None or row.shape != actions[0].shape for row in rows):
        name = recording.frames[0].name
        raise UserError(f"The recording of {name} needs an action of one size for every step.")
    return np.array(rows)
