"""Scripted regimes: context that is photographed to order, for demonstrations."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from data_pipelines.worlds.base import SceneWorld

_CANDIDATES = 512


class ScriptedContext(NamedTuple):
    """One episode's context: viewpoints [T, N, Dx], pictures [T, N, ...] and counts [T]."""

    x: np.ndarray
    y: np.ndarray
    counts: np.ndarray


class Script(NamedTuple):
    """`counts[t]` random views at step t, from none of the viewpoints that are `left_out`.

    `left_out` takes viewpoints [T, V, Dx] and returns a mask [T, V].
    """

    counts: np.ndarray
    left_out: Callable[[np.ndarray], np.ndarray] = lambda x: np.zeros(x.shape[:2], bool)

    def render_context(
        self, world: SceneWorld, scene: Any, rng: np.random.Generator
    ) -> ScriptedContext:
        candidates = world.viewpoints(rng, (len(self.counts), _CANDIDATES))
        left_out = self.left_out(candidates)
        if ((~left_out).sum(1) < self.counts).any():
            raise ValueError("The script leaves out nearly every viewpoint of a step.")
        allowed_first = np.argsort(left_out, axis=1, kind="stable")[:, : max(self.counts), None]
        x = np.take_along_axis(candidates, allowed_first, 1)
        return ScriptedContext(x, world.render(scene, x), np.asarray(self.counts, np.int32))
