"""Films a simulated rig: episodes to import and train on, and others to score the result.

    python -m benchmarks.rigs.film --rig=billiards --output=FOLDER
    python -m data_pipelines.import_scenes --input=FOLDER/train --output=DATA

FOLDER/test.npz is for benchmarks.rigs.score. All rigs but the billiards need --suite.
"""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.rigs import LATE_STEPS, SHOWN_STEPS, TEST_STEPS, worlds
from benchmarks.rigs.cameras import INTRINSICS, Cameras, Studio, open_studio, project
from snp_cli.command import Command, import_tensorflow_quietly
from snp_cli.progress import progress_bar
from snp_tf.support.files import new_folder
from snp_tf.support.settings import Settings, setting

Arrays = dict[str, np.ndarray]
_EPISODES_A_FILE, _TEST_VIEWS = 100, 5


class Rig(NamedTuple):
    world: Callable[[str], worlds.World]  # From the folder of the suite.
    cameras: Cameras


def _around(distance: float) -> tuple[float, float]:
    return 0.9 * distance, 1.1 * distance


_OVER_THE_TABLE = Cameras(0, (0, 360), (-65, -25), _around(3.2))
RIGS = {
    "billiards": Rig(lambda _: worlds.Billiards(), _OVER_THE_TABLE),
    "billiards_varied": Rig(lambda _: worlds.Billiards(2, 5, random_cloth=True), _OVER_THE_TABLE),
    "billiards_fixed": Rig(
        lambda _: worlds.Billiards(), Cameras(0, (90, 90), (-45, -45), (3.2, 3.2))
    ),
    "reacher": Rig(worlds.Reacher, Cameras(0, (0, 360), (-90, -50), _around(0.72))),
    "finger": Rig(worlds.Finger, Cameras(0.4, (50, 130), (-30, 0), _around(1))),
    "cartpole": Rig(worlds.Cartpole, Cameras(1, (60, 120), (-15, 0), _around(4.6))),
    "ball_in_cup": Rig(worlds.BallInCup, Cameras(0.36, (60, 120), (-15, 0), _around(1.1))),
}


@dataclasses.dataclass(frozen=True)
class Options(Settings):
    rig: str = setting("billiards", "What to film.", choices=RIGS)
    output: str = setting("", "Folder to write. It must be new or empty.")
    suite: str = setting("", "The folder of the DeepMind Control Suite's XML files.")
    episodes: int = setting(1000, "Episodes to train on.", 0)
    steps: int = setting(12, "Steps in each of those.", 1, 100)
    views: int = setting(5, "Views at each of their steps. A fixed camera has one.", 1, 20)
    test_episodes: int = setting(48, "Episodes to score.", 2, 1000)
    seed: int = setting(0, "Another seed gives other episodes.", 0)


@dataclasses.dataclass(frozen=True)
class Crew:
    """Films one episode at a time."""

    world: worlds.World
    cameras: Cameras
    studio: Studio

    def training_episode(self, rng: np.random.Generator, steps: int, views: int) -> Arrays:
        """`images` [T, V, side, side, 3], `poses` [T, V, 4, 4] and `actions` [T, A]."""
        return self._record(self.world.play(rng, steps), self._views(rng, steps, views))

    def test_episode(self, rng: np.random.Generator) -> Arrays:
        """As a training episode, with what the scores need.

        empty: `images` without the moving things.
        states: the joints' positions and velocities, [T, 2 * joints].
        centres, radius: of any balls, [T, balls, 3] and [T, balls], and NaN for an absent one.
            For a fixed camera, they are (column, row) and a length, over the picture's side.
        frozen, coasting: the last view, [T, side, side, 3], had the joints stopped at the last
            shown step, or kept the speed that they had since the step before it.
        late_images, late_empty, late_poses: one more camera, at each of LATE_STEPS.
        late_actions: those that follow `actions`, up to the last of LATE_STEPS.
        """
        whole = self.world.play(rng, LATE_STEPS[-1] + 1)
        motion = worlds.Motion(*(array[:TEST_STEPS] for array in whole))
        views = self._views(rng, TEST_STEPS, _TEST_VIEWS)
        late = self._views(rng, 1, 1).repeat(len(LATE_STEPS), 0)
        photograph = self.studio.photograph
        return self._record(motion, views) | {
            "empty": photograph(motion.positions, views, empty=True),
            "states": np.concatenate([motion.positions, motion.velocities], -1),
            **self._balls(motion.centres, views[0, 0]),
            "frozen": photograph(_extrapolated(motion.positions, 0), views[:, -1:])[:, 0],
            "coasting": photograph(_extrapolated(motion.positions, 1), views[:, -1:])[:, 0],
            "late_images": photograph(whole.positions[LATE_STEPS], late)[:, 0],
            "late_empty": photograph(whole.positions[LATE_STEPS], late, empty=True)[:, 0],
            **({} if self.cameras.fixed else {"late_poses": self.cameras.poses(late[:, 0])}),
            "late_actions": whole.actions[TEST_STEPS:],
        }

    def _views(self, rng: np.random.Generator, steps: int, views: int) -> np.ndarray:
        return self.cameras.draw(rng, steps, 1 if self.cameras.fixed else views)

    def _record(self, motion: worlds.Motion, views: np.ndarray) -> Arrays:
        arrays = {"images": self.studio.photograph(motion.positions, views)}
        poses = {} if self.cameras.fixed else {"poses": self.cameras.poses(views)}
        return arrays | poses | {"actions": motion.actions}

    def _balls(self, centres: np.ndarray, view: np.ndarray) -> Arrays:
        scale = np.where(np.isnan(centres[..., 0]), np.nan, 1)
        if self.cameras.fixed:
            centres, scale = project(centres, self.cameras.poses(view))
        return {"centres": centres, "radius": worlds.BALL_RADIUS * scale}


def _extrapolated(positions: np.ndarray, speed: float) -> np.ndarray:
    """True while steps are shown. Then the last shown change goes on, times `speed`."""
    shown = positions[:SHOWN_STEPS]
    ahead = np.arange(1, len(positions) - SHOWN_STEPS + 1)[:, None]
    return np.concatenate([shown, shown[-1] + speed * ahead * (shown[-1] - shown[-2])])


def _save(path: Path, episodes: list[Arrays]) -> None:
    """Leaves out the arrays that a rig has no use for, which are empty."""
    arrays: dict[str, Any] = {"intrinsics": INTRINSICS} if "poses" in episodes[0] else {}
    arrays |= {name: np.stack([episode[name] for episode in episodes]) for name in episodes[0]}
    arrays = {n: a if a.dtype == np.uint8 else np.float32(a) for n, a in arrays.items() if a.size}
    np.savez(path, **arrays)


def film(given: dict[str, Any]) -> None:
    options = Options.pick(given)
    import_tensorflow_quietly()
    rig = RIGS[options.rig]
    world = rig.world(options.suite)
    train_rng, test_rng = np.random.default_rng(options.seed).spawn(2)
    with (
        new_folder(options.output) as folder,
        open_studio(world.model, rig.cameras) as studio,
        progress_bar(options.episodes, "episode") as bar,
    ):
        crew = Crew(world, rig.cameras, studio)
        (folder / "train").mkdir()
        for first in range(0, options.episodes, _EPISODES_A_FILE):
            count = min(_EPISODES_A_FILE, options.episodes - first)
            shape = options.steps, options.views
            episodes = [crew.training_episode(train_rng, *shape) for _ in range(count)]
            _save(folder / "train" / f"{first:06}.npz", episodes)
            bar.update(count)
        tests = [crew.test_episode(test_rng) for _ in range(options.test_episodes)]
        _save(folder / "test.npz", tests)
    print(
        f"{options.output} holds {options.episodes:,} episodes in train, and "
        f"{options.test_episodes:,} in test.npz."
    )


main = Command(__doc__, [Options], film, required=["rig", "output"])

if __name__ == "__main__":
    main()
