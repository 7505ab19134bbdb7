"""A look at prior rollouts on a few held-out episodes, while training."""

import functools

import numpy as np
import tensorflow as tf

from data_pipelines import reader
from data_pipelines.episode_set import EpisodeSet
from data_pipelines.regimes import SplitSettings
from snp_tf.metrics import Targets, real_only
from snp_tf.process import Process
from snp_tf.rollout import rollout
from snp_tf.support.pictures import mosaic, to_bytes

_EPISODES = 4


class Preview:
    def __init__(self, model: Process, data: EpisodeSet, regime: str) -> None:
        self._data, self._split = data, SplitSettings(regime, targets=1)
        self._rollout = tf.function(functools.partial(rollout, model), autograph=False)

    def __call__(self) -> dict[str, float | np.ndarray]:
        """Each picture has a column per step, and rows of context, then truth, then prediction."""
        for episode, seed in reader.held_out_batches(self._data, self._split, _EPISODES).take(1):
            context, target, action = episode
            mean = self._rollout(context, action, target.x, seed).mean
            mse, _ = Targets(target).mse(real_only(mean, target)).estimate(slice(None))
            figures: dict[str, float | np.ndarray] = {"held_out/mse": float(mse)}
            if target.y.dtype == tf.uint8:
                views = np.concatenate([context.y, target.y, to_bytes(mean.numpy())], axis=2)
                figures["held_out/rollouts"] = mosaic(views.swapaxes(1, 2))
            return figures
        return {}
