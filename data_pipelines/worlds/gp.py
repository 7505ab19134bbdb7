"""Curves from a Gaussian process whose length-scale and amplitude drift."""

from collections.abc import Iterator, Sequence

import numpy as np

from data_pipelines.worlds.base import Arrays, World

NOISE = 0.02
# Neither parameter may reach zero, where the curve would turn to noise or vanish.
FLOOR = 0.1
_DRIFT = np.array([0.03, 0.05])
_DRIFT_NOISE = 0.1
# The first length-scale and amplitude: their lowest values, then their highest.
_STARTS = {
    "a": ((0.7, 1.0), (1.2, 1.6)),
    "b": ((0.7, 1.0), (1.2, 1.6)),
    "c": ((1.2, 1.6), (1.9, 3.1)),
}


class GaussianProcess(World):
    """y_t = chol(K_t) e, with K_t = sigma_t^2 exp(-(x - x')^2 / 2 l_t^2) + NOISE^2 I.

    One normal vector e serves all steps, which is what makes the curves coherent over time.
    """

    # Small, because a byte of a curve takes far longer to make than a byte of a picture.
    shard_bytes = 2**22

    def __init__(self, task: str) -> None:
        self._starts = _STARTS[task]

    def episode(self, rng: np.random.Generator, length: int, views: int) -> Arrays:
        return next(self.episodes([rng], length, views))

    def episodes(
        self, rngs: Sequence[np.random.Generator], length: int, views: int
    ) -> Iterator[Arrays]:
        """The views are an even grid over [-4, 4)."""
        normals = np.stack([rng.standard_normal(views) for rng in rngs], 1).repeat(length, 1)
        scale, amplitude = np.concatenate([self.simulate(rng, length) for rng in rngs]).T
        grid = np.linspace(-4, 4, views, endpoint=False)[:, None]
        first_columns = amplitude**2 * np.exp(-0.5 * ((grid - grid[0]) / scale) ** 2)
        first_columns[0] += NOISE**2
        curves = _cholesky_times(first_columns, normals).T.astype(np.float32)
        x, action = np.tile(np.float32(grid), (length, 1, 1)), np.zeros((length, 0), np.float32)
        for y in curves.reshape(len(rngs), length, views, 1):
            yield {"x": x, "y": y, "action": action}

    def simulate(self, rng: np.random.Generator, length: int) -> np.ndarray:
        """The length-scale and the amplitude at each step, [T, 2], reflected at FLOOR."""
        start, drift = rng.uniform(*self._starts), rng.uniform(-_DRIFT, _DRIFT)
        moves = drift * rng.normal(1, _DRIFT_NOISE, (length - 1, 2))
        return FLOOR + abs(np.cumsum([start, *moves], 0) - FLOOR)


def _cholesky_times(first_columns: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """chol(K) e, for Toeplitz matrices K and vectors e that are given as columns, [n, count].

    On an even grid a kernel is Toeplitz. Schur's algorithm then finds its Cholesky factor in n^2
    steps instead of n^3: after k rounds, column k is u / sqrt(u[0]).
    """
    u, v = first_columns.copy(), first_columns.copy()
    result = u * (vectors[0] / np.sqrt(u[0]))
    for k in range(1, len(vectors)):
        u, v = u[:-1], v[1:]
        reflection = v[0] / u[0]
        from_u = reflection * u
        u -= reflection * v
        v -= from_u
        result[k:] += u * (vectors[k] / np.sqrt(u[0]))
    return result
