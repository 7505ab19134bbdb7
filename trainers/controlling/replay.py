"""All that has been played, as codes in memory, from which training draws its batches."""

import numpy as np

from snp_tf.episode import Outcome
from snp_tf.models.control.training import Stretches
from trainers.controlling.playing import Played

_IMAGINED_STEPS = 4
# Pictures train only the decoder, so few are kept and fewer are drawn.
_PICTURE_STRIDE, _PICTURES_A_BATCH = 8, 4


class Rows:
    """An array that grows along its first axis, by doubling."""

    def __init__(self) -> None:
        self._room, self._length = np.zeros(0), 0

    def extend(self, rows: np.ndarray) -> None:
        end = self._length + len(rows)
        if end > len(self._room):
            room = np.zeros((2 * end, *rows.shape[1:]), rows.dtype)
            if self._length:
                room[: self._length] = self.array
            self._room = room
        self._room[self._length : end], self._length = rows, end

    @property
    def array(self) -> np.ndarray:
        return self._room[: self._length]


class Replay:
    def __init__(self) -> None:
        self._z, self._action, self._reward, self._end = (Rows() for _ in range(4))
        # For each action: the row of the step that it followed, and its episode's first and last.
        self._spans = Rows()
        self._pictures, self._their_z = Rows(), Rows()

    def add(self, episode: Played, z: np.ndarray) -> None:
        """`z` [T, D] holds the codes of its observations."""
        first = len(self._z.array)
        last = first + episode.actions_taken
        self._spans.extend(np.array([(row, first, last) for row in range(first, last)]))
        for rows, new in zip(self._steps, (z, *episode[1:]), strict=True):
            rows.extend(new)
        if episode.y.ndim > 2:
            kept = np.arange(-first % _PICTURE_STRIDE, len(z), _PICTURE_STRIDE)
            self._pictures.extend(episode.y[kept])
            self._their_z.extend(z[kept])

    def sample(self, size: int, rng: np.random.Generator) -> Stretches:
        start, first, last = rng.choice(self._spans.array, size).T[..., None]
        wanted = start + np.arange(-1, _IMAGINED_STEPS + 1)
        z, action, *outcome = (rows.array[np.clip(wanted, first, last)] for rows in self._steps)
        pictures = their_z = None
        if count := len(self._pictures.array):
            chosen = rng.integers(count, size=_PICTURES_A_BATCH)
            pictures, their_z = self._pictures.array[chosen], self._their_z.array[chosen]
        real, seed = (wanted <= last)[:, 2:].astype(np.float32), rng.integers(2**31, size=2)
        return Stretches(
            z, action, Outcome(*outcome), real, pictures, their_z, seed.astype(np.int32)
        )

    @property
    def _steps(self) -> tuple[Rows, ...]:
        return self._z, self._action, self._reward, self._end
