"""The paper's demonstrations on scenes: scripted context, then samples beside the truth."""

from collections.abc import Iterator

import numpy as np

from data_pipelines.scripts import Script
from data_pipelines.worlds.base import SceneWorld
from data_pipelines.worlds.solids import ColorCube
from snp_tf.support.pictures import to_bytes
from trainers.evaluation.hidden_face import LENGTH, hidden_face
from trainers.evaluation.imagining import Imaginer
from trainers.evaluation.strips import Film, animation, strip
from trainers.evaluation.subjects import Subject
from trainers.pages import Figure

_SAMPLES = 2
_FIRST_STEPS = range(5)


def demonstrate(
    world: SceneWorld, subjects: list[Subject], rng: np.random.Generator
) -> Iterator[Figure]:
    """All three show one scene, drawn from `rng`."""
    director = _Director(world, subjects, rng)
    fixed = {name: np.tile(x, (LENGTH, 1)) for name, x in world.fixed_viewpoints().items()}

    film = director.film(Script(_counts(_FIRST_STEPS, views=2)), fixed)
    caption = "Context ends after t = 4. Each fixed camera shows the truth, then prior rollouts."
    yield Figure("rollouts.gif", "Rollouts", caption, animation(film))
    yield Figure("rollouts.png", "Rollouts, step by step", caption, strip(film))

    if isinstance(world, ColorCube):
        film = director.film(*hidden_face(world, director.scene, rng))
        caption = (
            "One face is never shown at t = 0-4, so samples should differ on it and take palette "
            "colours. It is shown at t = 10-12, after which they should agree with the truth and "
            "keep the other faces. Both cameras follow the cube as it turns."
        )
        yield Figure("hidden_face.png", "Hidden face", caption, strip(film))

    renewed = range(world.resynchronise_at, world.resynchronise_at + 3)
    four = dict(list(fixed.items())[:: max(1, len(fixed) // 4)])
    film = director.film(Script(_counts([*_FIRST_STEPS, *renewed])), four)
    caption = (
        "Without context, samples should drift apart wherever the world is random. They should "
        f"snap back to the truth when context returns at t = {renewed[0]}-{renewed[-1]}."
    )
    yield Figure("resynchronisation.png", "Resynchronisation", caption, strip(film))


def _counts(steps: range | list[int], views: int = 1) -> np.ndarray:
    return views * np.isin(np.arange(LENGTH), steps)


class _Director:
    def __init__(
        self, world: SceneWorld, subjects: list[Subject], rng: np.random.Generator
    ) -> None:
        self._world, self._rng, self.scene = world, rng, world.simulate(rng, LENGTH)
        self._imaginers = {subject.name: Imaginer(subject.model, _SAMPLES) for subject in subjects}

    def film(self, script: Script, cameras: dict[str, np.ndarray]) -> Film:
        """`cameras` holds each one's viewpoint at every step, [T, Dx]."""
        world, scene, query_x = self._world, self.scene, np.stack(list(cameras.values()), 1)
        context, action = script.stage(world, scene, self._rng), world.actions(scene)
        takes = {"truth": world.render(scene, query_x)}
        for name, imagine in self._imaginers.items():
            for k, sample in enumerate(to_bytes(imagine(context, action, query_x, self._rng))):
                takes[f"{name}, sample {k + 1}"] = sample
        return Film(context, world.draw_map(scene), world.action_names(scene), list(cameras), takes)
