"""Samples of one staged scene from a model's prior."""

import functools

import numpy as np
import tensorflow as tf

from data_pipelines.scripts import Staging
from snp_tf.episode import Sets
from snp_tf.ops.shapes import repeat_rows
from snp_tf.process import Process
from snp_tf.rollout import rollout


class Imaginer:
    def __init__(self, model: Process, samples: int) -> None:
        self._samples = samples
        self._rollout = tf.function(
            functools.partial(rollout, model), autograph=False, reduce_retracing=True
        )

    def __call__(
        self, context: Staging, action: np.ndarray, query_x: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """The means at `query_x` [T, M, Dx], as [samples, T, M, ...]."""
        inputs = tf.nest.map_structure(
            lambda array: repeat_rows(tf.constant(array[None]), self._samples),
            (Sets(*context), action, query_x),
        )
        seed = tf.constant(rng.integers(2**31, size=(self._samples, 2)), tf.int32)
        return self._rollout(*inputs, seed).mean.numpy()
