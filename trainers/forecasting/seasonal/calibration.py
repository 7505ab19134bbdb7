"""Choices that are made on the held-out times, once the networks are trained."""

import itertools
from collections.abc import Iterator
from operator import itemgetter

import numpy as np
import tensorflow as tf

from snp_tf.models.seasonal import blending
from snp_tf.models.seasonal.field import Field
from snp_tf.models.seasonal.network import anchored, widened
from snp_tf.models.seasonal.quantiles import SCORES
from trainers.forecasting.grid import Grid
from trainers.forecasting.seasonal.tuning import HeldOut

_ANCHORING, _FIRST_LEADS = 0.5, 3
_WIDENINGS = np.exp(np.linspace(-0.3, 0.5, 17), dtype=np.float32)
_NO_FIELD, _SHARES, _FADINGS = (0.0, 1.0), (0.5, 0.7), (1.5, 5.0, 15.0, 50.0)
# The field is tried on the blocks of so many members, and must cut its leads' loss by this share.
_MEMBERS, _LEAST_GAIN = 2, 0.005
# The numbers in the covariances of all the origins that it filters, and of those in one call.
_WORK, _AT_ONCE, _FEWEST_ORIGINS = 2**22, 2**19, 30


def best_anchoring(held_out: HeldOut) -> float:
    """In a random walk, the networks' moves from the latest reading are mostly noise.

    The first leads are judged apart too, since another column may foretell just those.
    """
    batch, knots = held_out
    saved = (
        batch.losses(knots) - batch.losses(anchored(knots, batch.data.examples, _ANCHORING))
    ).numpy()
    first = batch.data.target - batch.data.origin <= _FIRST_LEADS
    return _ANCHORING if min(saved.sum(), saved[first].sum()) > 0 else 0.0


def best_widening(held_out: HeldOut) -> list[float]:
    """The knots below and above the median have separate losses, so each side is chosen alone."""
    batch, knots = held_out
    return [
        min(_WIDENINGS, key=lambda factor: batch.loss(widened(knots, factor**side)))
        for side in np.eye(2, dtype=np.float32)
    ]


def best_field_schedule(held_out: HeldOut, y: np.ndarray, grid: Grid) -> tuple[float, float]:
    """For a tape's `y`. If the field helps at all it gets at least half, since an even blend is
    hard to beat with so few held-out times."""
    rows = np.unique(held_out.batch.data.row[:_MEMBERS])
    groups, size = Field.shape_of_groups(y[0].size)
    most = _WORK // (_MEMBERS * groups * size**2)
    if y[0].size == 1 or min(len(rows), _MEMBERS * most) < _FEWEST_ORIGINS:
        return _NO_FIELD
    members = [tf.nest.map_structure(itemgetter(member), held_out) for member in range(_MEMBERS)]
    parts = [part for member in members for part in _with_field(member, y, grid, most)]
    (batch, knots), theirs = tf.nest.map_structure(lambda *arrays: np.concatenate(arrays), *parts)
    lead, alone = (batch.data.target - batch.data.origin)[:, None], batch.losses(knots).numpy()

    def gain(schedule: tuple[float, float]) -> float:
        share = blending.field_share(np.array(schedule), lead).numpy()
        blended = blending.blend_future(knots.astype(float), theirs, share)
        saved = np.sum(alone - batch.losses(tf.cast(blended, tf.float32)).numpy())
        return saved - _LEAST_GAIN * np.sum(alone * share[:, 0]) / (schedule[0] or 1)

    return max([_NO_FIELD, *itertools.product(_SHARES, _FADINGS)], key=gain)


def _with_field(
    member: HeldOut, y: np.ndarray, grid: Grid, most_origins: int
) -> Iterator[tuple[HeldOut, np.ndarray]]:
    """Parts of one member's examples, with the knots of a field that has not seen its block."""
    field, data = Field(*y.shape[1:]), member.batch.data
    within = (data.origin.min() < grid.ticks) & (grid.ticks <= data.target.max())
    field.adapt(grid.by_series(np.where(within[:, None, None], np.nan, y)))
    rows = np.random.default_rng(0).permutation(np.unique(data.row))[:most_origins]
    size, tape = max(np.prod(field.vectors.shape), 32 * y[0].size), tf.constant(y)
    for chunk in np.array_split(rows, min(len(rows), 1 + len(rows) * size // _AT_ONCE)):
        index = np.flatnonzero(np.isin(data.row, chunk))
        part = tf.nest.map_structure(itemgetter(index), member)
        examples, _, origin, target, row = part.batch.data
        place, column = np.divmod(examples.channel, y.shape[2])
        recent, which = blending.recent_readings(
            tape, np.int32(grid.bounds[grid.series[row]]), row, field
        )
        knots = field.forecast(recent, which, place, target - origin, SCORES).numpy()
        yield (
            part,
            (knots[np.arange(len(index)), column] - examples.centre[:, None])
            / examples.scale[:, None],
        )
