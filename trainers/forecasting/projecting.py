"""Runs the filter along a history once, and predicts ahead from any of its steps."""

import itertools
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from snp_tf.episode import Sets
from snp_tf.models.kalman.filter import Memory
from snp_tf.models.kalman.model import Kalman
from snp_tf.ops import gaussians
from snp_tf.ops.hoisting import hoisted
from snp_tf.ops.loops import scan
from trainers.forecasting.steps import Steps

QUANTILES = {"q05": 0.05, "q25": 0.25, "q50": 0.5, "q75": 0.75, "q95": 0.95}
STATISTICS = ["mean", *QUANTILES]
# The numbers in the largest tensor of one call.
_AT_ONCE = 2**21


class Projector:
    def __init__(self, model: Kalman) -> None:
        self._model, self._anchors = model, model.decoder.basis.anchors.shape[0]
        self._start = model.dynamics.initial_state(1)
        memory = tf.nest.map_structure(lambda part: _spec(*part.shape), self._start)
        x, y = (model.decoder.basis.anchors.shape[1], *model.decoder.y_shape)
        numbers = tf.TensorSpec([None], tf.int32)
        sets = Sets(
            _spec(1, None, None, x), _spec(1, None, None, y), tf.TensorSpec([1, None], tf.int32)
        )
        stack = tf.nest.map_structure(lambda spec: _spec(None, *spec.shape[1:]), memory)
        self._follow = tf.function(
            self._trace_follow, [memory, sets, _spec(1, None, 1), _spec(1, None)], autograph=False
        )
        self._project = tf.function(
            self._trace_project,
            [stack, numbers, _spec(None, 1), _spec(None, x), numbers],
            autograph=False,
        )

    def __call__(
        self, steps: Steps, origin: np.ndarray, tick: np.ndarray, x: np.ndarray
    ) -> np.ndarray:
        """y at `tick` [Q] and `x` [Q, Dx], from the steps up to `origin` [Q].

        Returns [Q, Dy, len(STATISTICS)].
        """
        order, columns = np.lexsort([tick, origin]), steps.y.shape[1]
        origin, tick, x = origin[order], tick[order].astype(np.float32), x[order]
        result = np.zeros((len(order), columns, len(STATISTICS)), np.float32)
        new = np.r_[True, (np.diff(origin) != 0) | (np.diff(tick) != 0)][: len(order)]
        scene, most = new.cumsum(), _AT_ONCE // (columns * self._anchors)
        memory = self._start
        for span in self._spans(steps, origin.max(initial=-1) + 1, most):
            sets = steps.sets(
                steps.rows(span, steps.size[span].max())[None], steps.size[span][None]
            )
            first = (steps.series[span] != steps.series[span - 1]).astype(np.float32)
            memory, stack = self._follow(
                memory, sets, steps.tick[None, span, None].astype(np.float32), first[None]
            )
            start, end = np.searchsorted(origin, [span[0], span[-1] + 1])
            while start < end:
                scenes_end = np.searchsorted(scene, scene[start] + max(1, most // self._anchors))
                part = slice(start, start := min(end, start + most, scenes_end))
                _, leads, owner = np.unique(scene[part], return_index=True, return_inverse=True)
                result[order[part]] = self._project(
                    stack,
                    np.int32(origin[part][leads] - span[0]),
                    tick[part][leads, None],
                    x[part],
                    np.int32(owner),
                )
        return result

    def _spans(self, steps: Steps, count: int, most_points: int) -> Iterator[np.ndarray]:
        length = max(1, min(1024, most_points // max(self._anchors, steps.size.max())))
        return itertools.starmap(np.arange, itertools.pairwise([*range(0, count, length), count]))

    def _trace_follow(
        self, memory: Memory, sets: Sets, time: tf.Tensor, first: tf.Tensor
    ) -> tuple[Memory, Memory]:
        """The last memory, and all of them as one batch. A series' `first` step starts afresh."""
        model = self._model

        def take_step(memory: Memory, now: tuple) -> tuple:
            memory = tf.nest.map_structure(
                lambda *pair: gaussians.choose(now[1] > 0, *pair), self._start, memory
            )
            memory = model.dynamics.step(now[0], model.latent.initial_z(1), memory)
            return memory, tf.nest.flatten(memory)

        with hoisted(model):
            inputs = model.observe(sets, time).dynamics, first
            memory, parts = scan(take_step, memory, inputs, len(tf.nest.flatten(memory)))
        return memory, tf.nest.pack_sequence_as(memory, [part[0] for part in parts])

    def _trace_project(
        self, stack: Memory, origin: tf.Tensor, time: tf.Tensor, x: tf.Tensor, owner: tf.Tensor
    ) -> tf.Tensor:
        model = self._model
        with hoisted(model):
            memory = tf.nest.map_structure(lambda part: tf.gather(part, origin), stack)
            h = model.dynamics.output(model.dynamics.predict(memory, time))
            y = model.decoder.decode(h, model.latent.initial_z(1), x, owner).distribution
        return tf.stack([y.mean(), *map(y.quantile, QUANTILES.values())], -1)


def _spec(*shape: int | None) -> tf.TensorSpec:
    return tf.TensorSpec(shape, tf.float32)
