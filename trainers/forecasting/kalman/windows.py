"""Training episodes, cut from a table's history."""

import numpy as np

from data_pipelines.episodes.reader import Batch
from snp_tf.episode import Episode
from trainers.forecasting.kalman.steps import Steps

LENGTH = 20
_MOST_POINTS = 160
_SKIP_CHANCE, _LONGEST_SKIP = 0.15, 12


def draw_windows(steps: Steps, allowed: np.ndarray, count: int, rng: np.random.Generator) -> Batch:
    """`count` episodes from the steps that `allowed` [S] marks, which are runs within each series.

    Each time is two steps of an episode. The first forecasts all its readings. The second is given
    all of them, or in some episodes a share, and fills in the rest. Skips teach the longer leads.
    """
    shape, slots = (count, LENGTH), min(_MOST_POINTS, steps.size[allowed].max())
    gaps = np.where(rng.random(shape) < _SKIP_CHANCE, rng.integers(2, _LONGEST_SKIP, shape), 1)
    # Centred on a step, so that the two ends of a span are seen as often as each other.
    offsets = gaps.cumsum(1)
    centre = rng.choice(np.flatnonzero(allowed), (count, 1))
    chosen = centre + offsets - offsets[:, LENGTH // 2, None]
    clipped = chosen.clip(0, len(steps) - 1)
    real = (chosen == clipped) & allowed[clipped] & (steps.series[clipped] == steps.series[centre])
    # The real steps come first, and the last of them lends its time to the padding.
    total = real.sum(1, keepdims=True)
    order = real.argmax(1)[:, None] + np.minimum(np.arange(LENGTH), total - 1)
    chosen = np.take_along_axis(chosen, order, 1)
    size = np.minimum(steps.size[chosen], slots) * (np.arange(LENGTH) < total)
    share = np.where(rng.random((count, 1)) < 0.5, 1.0, rng.uniform(0.05, 0.6, (count, 1)))
    given, rows = rng.binomial(size, share), steps.rows(chosen, slots, rng)
    backwards = np.take_along_axis(rows, (size[..., None] - 1 - np.arange(slots)) % slots, 2)

    def paired(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.stack([first, second], 2).reshape(count, 2 * LENGTH, *first.shape[2:])

    context = steps.sets(paired(rows, rows), paired(0 * given, given))
    target = steps.sets(paired(rows, backwards), paired(size, size - given))
    time = np.float32(steps.tick[chosen]).repeat(2, 1)[..., None]
    return Batch(Episode(context, target, time), np.zeros((count, 2), np.int32))
