"""Runs the filter along a history once, and predicts ahead from any of its steps."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf

from data_pipelines.tables.history import History
from snp_tf.episode import Sets
from snp_tf.models.kalman.filter import Memory
from snp_tf.models.kalman.model import Kalman
from snp_tf.ops import gaussians
from snp_tf.ops.hoisting import hoisted
from snp_tf.ops.loops import scan
from snp_tf.process import Drives, State
from trainers.forecasting.engines import Requests
from trainers.forecasting.kalman import preparing
from trainers.forecasting.kalman.steps import Steps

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
            [stack, numbers, _spec(None, 1), _spec(None, x), numbers, _spec(None)],
            autograph=False,
        )

    def __call__(self, history: History, requests: Requests, levels: Sequence[float]) -> np.ndarray:
        steps = preparing.steps_of(history)
        origin = steps.latest(requests.series, requests.issued)
        x = (requests.coordinates - preparing.offset(history, "x")).astype(np.float32)
        predicted = self._from_steps(steps, origin, requests.ticks, x, np.array(levels, "f4"))
        predicted += preparing.offset(history, "y")[:, None]
        # A column is held at 0 or above until it has had a negative reading.
        ticks, y = history.arrays.ticks, history.arrays.y
        signed_from = np.where(y < 0, ticks[:, None], np.inf).min(0)
        floor = np.where(requests.issued[:, None] < signed_from, 0.0, -np.inf)
        return np.maximum(predicted, floor[..., None], out=predicted)

    def _from_steps(
        self, steps: Steps, origin: np.ndarray, tick: np.ndarray, x: np.ndarray, levels: np.ndarray
    ) -> np.ndarray:
        """y at `tick` [Q] and `x` [Q, Dx], from the steps up to `origin` [Q]."""
        order, columns = np.lexsort([tick, origin]), steps.y.shape[1]
        origin, tick, x = origin[order], tick[order].astype(np.float32), x[order]
        result = np.zeros((len(order), columns, 1 + len(levels)))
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
                    levels,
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
            memory = self._step(memory, now[0])[0].memory
            return memory, tf.nest.flatten(memory)

        with hoisted(model):
            inputs = model.observe(sets, time), first
            memory, parts = scan(take_step, memory, inputs, len(tf.nest.flatten(memory)))
        return memory, tf.nest.pack_sequence_as(memory, [part[0] for part in parts])

    def _trace_project(
        self,
        stack: Memory,
        origin: tf.Tensor,
        time: tf.Tensor,
        x: tf.Tensor,
        owner: tf.Tensor,
        levels: tf.Tensor,
    ) -> tf.Tensor:
        """One step without readings takes each `origin`'s memory to its `time`."""
        model, scenes = self._model, tf.size(origin)
        no_x, no_y = (tf.zeros([1, scenes, 1, n]) for n in (x.shape[1], *model.decoder.y_shape))
        nothing = Sets(no_x, no_y, tf.zeros([1, scenes], tf.int32))
        with hoisted(model):
            drives = Drives(model.observe(nothing, time[None]).dynamics[0], None)
            memory = tf.nest.map_structure(lambda part: tf.gather(part, origin), stack)
            state, h = self._step(memory, drives)
            y = model.decoder.decode(h, state.z, x, owner).distribution
        quantiles = y.quantile(levels[:, None, None])
        return tf.transpose(tf.concat([y.mean()[None], quantiles], 0), [1, 2, 0])

    def _step(self, memory: Memory, drives: Drives) -> tuple[State, tf.Tensor]:
        # z is integrated out, so its noise has no effect.
        z = self._model.latent.initial_z(tf.shape(memory.time)[0])
        return self._model.step(State(memory, z), drives, tf.zeros_like(z))[:2]


def _spec(*shape: int | None) -> tf.TensorSpec:
    return tf.TensorSpec(shape, tf.float32)
