"""How often the shapes of Color Shapes change colour, counted from pictures alone."""

import numpy as np

from data_pipelines.scripts import ScriptedContext
from data_pipelines.worlds.base import PALETTE, palette_index
from data_pipelines.worlds.color_shapes import ColorShapes
from snp_tf.inference.metrics import Tally
from snp_tf.process import Process
from trainers.evaluation.sampling import PriorSampler

_LENGTH, _SEEN, _SAMPLES = 30, 5, 4
# In squares of a shape's side. A triangle is half of one, and may be partly hidden.
_LEAST_AREA = 0.15

RATES = {
    "samples": f"changes of colour in a sample, over t = {_SEEN}-{_LENGTH - 1} without context",
    "world": "changes of colour in the true scene, counted in the same way",
    "ratio": "the first over the second",
}


def measure_colour_changes(
    world: ColorShapes, model: Process, rngs: list[np.random.Generator]
) -> dict[str, Tally]:
    """The `RATES`, over one scene for each of `rngs`.

    The four corner views cover the canvas. They are the context, so that no shape has to be
    guessed, and they are also the pictures in which changes are counted.
    """
    x = np.tile(list(world.fixed_viewpoints().values()), (_LENGTH, 1, 1))
    seen = np.where(np.arange(_LENGTH) < _SEEN, x.shape[1], 0).astype(np.int32)
    sampler, rows = PriorSampler(model, _SAMPLES), []
    for rng in rngs:
        scene = world.simulate(rng, _LENGTH)
        y = world.render(scene, x)
        samples = sampler(ScriptedContext(x, y, seen), world.actions(scene), x, rng)
        *sampled, true = (
            count_changes(pictures, world.shape_side)
            for pictures in [*samples, y / np.float32(255)]
        )
        rows.append([np.mean(sampled), true, 1.0])
    of_samples, of_world, ones = np.array(rows).T[..., None]
    return {
        "samples": Tally(of_samples, ones),
        "world": Tally(of_world, ones),
        "ratio": Tally(of_samples, of_world),
    }


def count_changes(pictures: np.ndarray, shape_side: int) -> int:
    """The steps after the seen ones at which one colour gains area that another has lost.

    `pictures` are [T, views, H, W, 3] in [0, 1]. Areas are compared with their largest since the
    last change. So a shape that is hidden, or fades and returns, counts only if its colour is new.
    """
    painted = palette_index(pictures).reshape(len(pictures), -1)
    areas = np.stack([(painted == c).sum(1) for c in range(len(PALETTE))], -1) / shape_side**2
    largest, changes = areas[0], 0
    for t, area in enumerate(areas):
        if min((area - largest).max(), (largest - area).max()) > _LEAST_AREA:
            largest, changes = area, changes + (t >= _SEEN)
        largest = np.maximum(largest, area)
    return changes
