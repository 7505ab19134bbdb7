"""Samples of a model's prior, for the figures and the experiments of a report."""

import functools
from typing import Any

import numpy as np
import tensorflow as tf

from data_pipelines.scripts import ScriptedContext
from snp_tf.episode import Sets
from snp_tf.ops.shapes import repeat_rows
from snp_tf.process import Process
from snp_tf.rollout import rollout


class PriorSampler:
    """Draws several rollouts of one scripted scene from a model's prior."""

    def __init__(self, model: Process, samples: int) -> None:
        self._model, self._samples = model, samples

    def __call__(
        self,
        context: ScriptedContext,
        action: np.ndarray,
        query_x: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """The means at `query_x` [T, M, Dx], as [samples, T, M, ...]."""
        inputs = tf.nest.map_structure(
            lambda array: repeat_rows(tf.constant(array[None]), self._samples),
            (Sets(*context), action, query_x),
        )
        seed = tf.constant(rng.integers(2**31, size=(self._samples, 2)), tf.int32)
        _, y, _ = inputs[0]
        shapes = query_x.shape[-1], tuple(y.shape[3:]), y.dtype, action.shape[-1]
        return _traced_rollout(self._model, *shapes)(*inputs, seed).mean.numpy()


@functools.lru_cache(maxsize=8)
def _traced_rollout(model: Process, x: int, y: tuple, y_type: tf.DType, action: int) -> Any:
    """For any numbers of rows, steps and points, so that all the figures share one trace."""
    places, counts = tf.TensorSpec([None, None, None, x]), tf.TensorSpec([None, None], tf.int32)
    context = Sets(places, tf.TensorSpec([None, None, None, *y], y_type), counts)
    actions, seed = tf.TensorSpec([None, None, action]), tf.TensorSpec([None, 2], tf.int32)
    function = tf.function(functools.partial(rollout, model), autograph=False)
    return function.get_concrete_function(context, actions, places, seed)
