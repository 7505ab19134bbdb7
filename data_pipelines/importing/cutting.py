"""Cuts recordings into episodes, and gives each a split."""

import collections
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from data_pipelines.importing.recordings import Frame, Recording
from data_pipelines.importing.summary import Summary
from data_pipelines.writer import HELD_OUT_EVERY, usual_split
from snp_tf.support.errors import UserError


class Cut(NamedTuple):
    """An episode's frames, whose steps count from 0, its actions [T, A] and any outcomes."""

    frames: list[Frame]
    action: np.ndarray
    outcomes: dict[str, np.ndarray]
    split: str


class Cutter:
    """Unless the input names a test split, it holds out a tenth of the recordings.

    If they are too few, it holds out stretches of time, or the views of a still scene.
    """

    def __init__(self, length: int, views: int, summary: Summary) -> None:
        self._length, self._views, self._summary = length, views, summary
        # By the hash of a picture's path, which takes less memory than the path.
        self._split_of_picture: dict[int, str] = {}

    def __call__(self, recordings: Iterator[Recording]) -> Iterator[Cut]:
        """Any test recordings should come first. Later ones are held out too, on top of a tenth."""
        first = list(itertools.islice(recordings, HELD_OUT_EVERY))
        has_test = any(recording.split == "test" for recording in first)
        many, alone, turns = len(first) == HELD_OUT_EVERY, len(first) == 1, itertools.count()
        for recording in itertools.chain(first, recordings):
            if has_test or recording.split == "test":
                split, rule = recording.split or "train", "what the input names so"
            elif many:
                split, rule = usual_split(next(turns)), "every tenth recording"
            else:
                split, rule = "", "every tenth piece of the recordings, which are fewer than ten"
            self._summary.understood.name("Test split", [rule])
            for group in self._groups(recording, halve=alone and not split):
                chosen = split or usual_split(next(turns))
                for frames, action, outcomes in group:
                    if frames := self._not_in_other_split(frames, chosen):
                        yield Cut(frames, action, outcomes, chosen)

    def _groups(self, recording: Recording, halve: bool) -> Iterator[list[tuple]]:
        """The episodes that must share a split. With `halve`, there are two groups if possible."""
        stretches: dict = collections.defaultdict(lambda: collections.defaultdict(list))
        total = 1 + max([0, *recording.actions, *(frame.step for frame in recording.frames)])
        pieces = min(total, max(-(-total // self._length), 1 + halve))
        for frame in self._without_repeats(recording.frames):
            stretches[frame.step * pieces // total][frame.step].append(frame)
        empty = total - sum(map(len, stretches.values()))
        self._summary.understood.count("Steps", total)
        self._summary.understood.count("Steps without views", empty)
        for piece, by_step in sorted(stretches.items()):
            start, end = (-(-number * total // pieces) for number in (piece, piece + 1))
            action, most = _actions(recording, start, end), max(map(len, by_step.values()))
            # A step with too many views shares them out among several episodes.
            shares = min(most, max(-(-most // self._views), 1 + (halve and total == 1)))
            outcomes = {name: steps[start:end] for name, steps in recording.outcomes.items()}
            episodes = []
            for share in range(shares):
                frames = [frame for views in by_step.values() for frame in views[share::shares]]
                frames = [frame._replace(step=frame.step - start) for frame in frames]
                episodes.append((frames, action, outcomes))
            yield from [episodes] if total > 1 else ([episode] for episode in episodes)

    def _without_repeats(self, frames: list[Frame]) -> Iterable[Frame]:
        """A picture that is listed twice at a step could be both context and target."""
        kept: dict[tuple, Frame] = {}
        for frame in frames:
            picture = frame.picture if isinstance(frame.picture, Path) else id(frame)
            first = kept.setdefault((frame.step, picture), frame)
            if first is not frame and not np.array_equal(first.camera, frame.camera):
                raise UserError(f"{frame.name} repeats an image of its step, with another pose.")
        self._summary.left_out.count("Frames that are listed twice", len(frames) - len(kept))
        return kept.values()

    def _not_in_other_split(self, frames: list[Frame], split: str) -> list[Frame]:
        kept = [
            frame
            for frame in frames
            if not isinstance(frame.picture, Path)
            or self._split_of_picture.setdefault(hash(frame.picture), split) == split
        ]
        shared = len(frames) - len(kept)
        self._summary.left_out.count(f"Frames for {split} whose image the other split has", shared)
        return kept


def _actions(recording: Recording, start: int, end: int) -> np.ndarray:
    """Nothing need lead into a recording's first step."""
    if not recording.actions:
        return np.zeros((end - start, 0))
    actions = {0: 0 * next(iter(recording.actions.values()))} | recording.actions
    rows = [actions.get(step) for step in range(start, end)]
    if any(row is None or row.shape != actions[0].shape for row in rows):
        name = recording.frames[0].name
        raise UserError(
            f"{name} is in a recording that needs an action of one size for every step."
        )
    return np.array(rows)
