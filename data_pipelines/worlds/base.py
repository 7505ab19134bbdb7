"""What every world offers."""

from collections.abc import Iterable, Sequence

import numpy as np

Arrays = dict[str, np.ndarray]


class World:
    """Makes episodes, each from its own random generator alone. Several threads may call it."""

    # The size of a shard before compression. One should take a few seconds at most to make.
    shard_bytes = 2**28

    def episode(self, rng: np.random.Generator, length: int, views: int) -> Arrays:
        """x [length, views, Dx], y [length, views, ...], action [length, A], and any others."""
        raise NotImplementedError

    def episodes(
        self, rngs: Sequence[np.random.Generator], length: int, views: int
    ) -> Iterable[Arrays]:
        """A few episodes. A world that gains by making them together overrides this."""
        return (self.episode(rng, length, views) for rng in rngs)
