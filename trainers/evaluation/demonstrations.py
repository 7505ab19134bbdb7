"""The paper's demonstrations on scenes: scripted context, then samples beside the truth."""

from collections.abc import Iterator

import numpy as np

from data_pipelines.scripts import Script
from data_pipelines.worlds.base import SceneWorld
from data_pipelines.worlds.solids import ColorCube
from snp_tf.support.pictures import to_bytes
from trainers.evaluation.drawing import Demonstration, animation, strip
from trainers.evaluation.hidden_face import LENGTH, hidden_face
from trainers.evaluation.runs import TrainedRun
from trainers.evaluation.sampling import PriorSampler
from trainers.pages import Figure

_SAMPLES = 2
_FIRST_STEPS = range(5)


def demonstrate(
    world: SceneWorld, runs: list[TrainedRun], rng: np.random.Generator
) -> Iterator[Figure]:
    """Every figure shows the same scene, which is drawn from `rng`."""
    scene = _SampledScene(world, runs, rng)
    fixed = {name: np.tile(x, (LENGTH, 1)) for name, x in world.fixed_viewpoints().items()}

    shown = scene.demonstrate(Script(_counts(_FIRST_STEPS, views=2)), fixed)
    caption = "Context ends after t = 4. Each fixed camera shows the truth, then prior rollouts."
    yield Figure("rollouts.gif", "Rollouts", caption, animation(shown))
    yield Figure("rollouts.png", "Rollouts, step by step", caption, strip(shown))

    if isinstance(world, ColorCube):
        shown = scene.demonstrate(*hidden_face(world, scene.truth, rng))
        caption = (
            "One face is never shown at t = 0-4, so samples should differ on it and take palette "
            "colours. It is shown at t = 10-12, after which they should agree with the truth and "
            "keep the other faces. Both cameras follow the cube as it turns."
        )
        yield Figure("hidden_face.png", "Hidden face", caption, strip(shown))

    renewed = range(world.resynchronise_at, world.resynchronise_at + 3)
    four = dict(list(fixed.items())[:: max(1, len(fixed) // 4)])
    shown = scene.demonstrate(Script(_counts([*_FIRST_STEPS, *renewed])), four)
    caption = (
        "Without context, samples should drift apart wherever the world is random. They should "
        f"snap back to the truth when context returns at t = {renewed[0]}-{renewed[-1]}."
    )
    yield Figure("resynchronisation.png", "Resynchronisation", caption, strip(shown))


def _counts(steps: range | list[int], views: int = 1) -> np.ndarray:
    return views * np.isin(np.arange(LENGTH), steps)


class _SampledScene:
    """One simulated scene, which every run predicts from the context that a script gives."""

    def __init__(self, world: SceneWorld, runs: list[TrainedRun], rng: np.random.Generator) -> None:
        self._world, self._rng, self.truth = world, rng, world.simulate(rng, LENGTH)
        self._samplers = {run.name: PriorSampler(run.model, _SAMPLES) for run in runs}

    def demonstrate(self, script: Script, cameras: dict[str, np.ndarray]) -> Demonstration:
        """`cameras` holds each one's viewpoint at every step, [T, Dx]."""
        world, scene, query_x = self._world, self.truth, np.stack(list(cameras.values()), 1)
        context, action = script.render_context(world, scene, self._rng), world.actions(scene)
        views = {"truth": world.render(scene, query_x)}
        for name, sampler in self._samplers.items():
            for k, sample in enumerate(to_bytes(sampler(context, action, query_x, self._rng))):
                views[f"{name}, sample {k + 1}"] = sample
        return Demonstration(
            context, world.draw_map(scene), world.action_names(scene), list(cameras), views
        )
