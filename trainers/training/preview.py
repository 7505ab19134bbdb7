"""A look at prior rollouts on a few held-out episodes, while training."""

import functools

import numpy as np
import tensorflow as tf

from data_pipelines.episodes import reader
from data_pipelines.episodes.episode_set import EpisodeSet
from data_pipelines.episodes.regimes import SplitSettings
from snp_tf.inference.metrics import Tally, Targets, real_only
from snp_tf.process import Process
from snp_tf.rollout import rollout
from snp_tf.support.pictures import mosaic, to_bytes

HELD_OUT_ERROR = "held_out/mse"
_BATCH_SIZE, _MOST_BATCHES = 4, 8


class Preview:
    def __init__(self, model: Process, data: EpisodeSet, regime: str) -> None:
        self._data, self._split = data, SplitSettings(regime, targets=1)
        self._rollout = tf.function(functools.partial(rollout, model), autograph=False)
        # Whole batches only, since another size would be traced again.
        stored = data.manifest.count("test")
        self._count = min(stored // _BATCH_SIZE, _MOST_BATCHES) * _BATCH_SIZE or stored

    @functools.cached_property
    def _batches(self) -> tf.data.Dataset:
        return reader.held_out_batches(self._data, self._split, _BATCH_SIZE, count=self._count)

    def __call__(self) -> dict[str, float | np.ndarray]:
        """Each picture has a column per step, and rows of context, then truth, then prediction."""
        figures: dict[str, float | np.ndarray] = {}
        tallies = []
        for (context, target, action), seed in self._batches:
            mean = self._rollout(context, action, target.x, seed).mean
            tallies.append(Targets(target).mse(real_only(mean, target)))
            if target.y.dtype == tf.uint8 and not figures:
                views = np.concatenate([context.y, target.y, to_bytes(mean.numpy())], axis=2)
                figures["held_out/rollouts"] = mosaic(views.swapaxes(1, 2))
        if sum(len(tally.amount) for tally in tallies) < self._count:
            # A shard that has been cut between records reads without complaint.
            self._data.verify()
        if tallies:
            error, _ = Tally(*np.concatenate(tallies, axis=1)).estimate(slice(None))
            figures[HELD_OUT_ERROR] = float(error)
        return figures
