"""The hidden face: a side of the cube is left out of the context, and shown later."""

import numpy as np

from data_pipelines.scripts import Script
from data_pipelines.worlds.base import PALETTE, palette_index
from data_pipelines.worlds.solids import ColorCube, Scene
from snp_tf.inference.metrics import Tally
from snp_tf.process import Process
from trainers.evaluation.sampling import PriorSampler

LENGTH, _SAMPLES = 30, 4
_HIDDEN, _SHOWN = range(5), range(10, 13)

SHARES = {
    "painted": "the share of samples that give most of the face one palette colour, at t = 4",
    "varied": f"the share of scenes in which {_SAMPLES} samples give it at least two such colours",
    "kept": "the share of samples that give it its true colour, over t = 12-29",
}


def hidden_face(
    world: ColorCube, scene: Scene, rng: np.random.Generator
) -> tuple[Script, dict[str, np.ndarray]]:
    """A script that hides side 0 and later shows it, with cameras on it and on the far corner."""
    steps = np.arange(LENGTH)

    def left_out(x: np.ndarray) -> np.ndarray:
        facing = world.facing(scene, 0, x)
        return np.where(np.isin(steps, _SHOWN)[:, None], facing < 0.7, facing > -0.05)

    x = world.viewpoints(rng, (LENGTH, 360))
    facing = [world.facing(scene, side, x) for side in range(4)]
    views = {"hidden face": facing[0], "other faces": np.minimum(facing[2], facing[3])}
    cameras = {name: x[steps, score.argmax(1)] for name, score in views.items()}
    return Script(1 * np.isin(steps, [*_HIDDEN, *_SHOWN]), left_out), cameras


def measure_hidden_face(
    world: ColorCube, model: Process, rngs: list[np.random.Generator]
) -> dict[str, Tally]:
    """The shares in `SHARES`, over one scene for each of `rngs`."""
    sampler, rows = PriorSampler(model, _SAMPLES), []
    for rng in rngs:
        scene = world.simulate(rng, LENGTH)
        script, cameras = hidden_face(world, scene, rng)
        query_x = cameras["hidden face"][:, None]
        samples = sampler(
            script.render_context(world, scene, rng), world.actions(scene), query_x, rng
        )
        truth = world.render(scene, query_x)[:, 0] / 255
        rows.append(shares(samples[:, :, 0], truth, scene.colour[0]))
    ones = np.ones((len(rows), 1))
    return {name: Tally(ones * [[row[name]] for row in rows], ones) for name in SHARES}


def shares(samples: np.ndarray, truth: np.ndarray, colour: int) -> dict[str, float]:
    """From pictures [K, T, ...] and [T, ...] of a face whose palette index is `colour`."""
    face, painted = palette_index(truth) == colour, palette_index(samples)
    areas = np.stack([((painted == c) & face).sum((-2, -1)) for c in range(len(PALETTE))], -1)
    mostly = 2 * areas > face.sum((-2, -1))[:, None]
    unseen = mostly[:, _HIDDEN[-1]]
    return {
        "painted": unseen.any(1).mean(),
        "varied": float(unseen.any(0).sum() > 1),
        "kept": mostly[:, _SHOWN[-1] :, colour].mean(),
    }
