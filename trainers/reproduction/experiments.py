"""What is trained, and how it is scored. This module does not import TensorFlow."""

from typing import NamedTuple

# Context returns inside the training length, and again far beyond it.
RETURNS = (8, 20)
_RETURNING = ",".join(str(2 * (t < 4 or 8 <= t < 10 or t >= 20)) for t in range(23))


class Experiment(NamedTuple):
    """Runs of one preset, which are scored together.

    Attributes:
        trainer: the command that trains them.
        runs: the flags that each adds to the preset, by its name.
        evaluations: the flags of each `trainers.evaluate`, by its name.
    """

    trainer: str
    preset: str
    runs: dict[str, list[str]]
    evaluations: dict[str, list[str]]


def _regression(task: str) -> Experiment:
    runs = {"snp": [], "np": ["--model=np"]}
    return Experiment("trainers.snp", f"gp_{task}_snp", runs, {"curves": ["--episodes=512"]})


def _scenes(preset: str, runs: list[str], regimes: list[str]) -> Experiment:
    scoring = ["--episodes=48", "--samples=4", "--targets=1"]
    return Experiment(
        "trainers.tgqn",
        preset,
        {name: _SCENE_RUNS[name] for name in runs},
        {name: [f"--regime={_REGIMES[name]}", *scoring] for name in regimes},
    )


_REGIMES = {"prediction": "prediction", "tracking": "tracking", "returning": _RETURNING}
_SCENE_RUNS = {
    "dropout": [],
    "dropout_again": ["--seed=1"],
    "plain": ["--dropout_from=never"],
    # All that a GQN knows must pass through z, so it gets the weights of the missing transition.
    "gqn": ["--model=gqn", "--dropout_from=never", "--draw_depth=48", "--latent_depth=8"],
}

EXPERIMENTS = {
    **{f"task_{task}": _regression(task) for task in "abc"},
    "shapes": _scenes("shapes_hour", list(_SCENE_RUNS), list(_REGIMES)),
    "multi": _scenes("multi_hour", list(_SCENE_RUNS), list(_REGIMES)),
    "cube": _scenes("cube_hour", ["dropout", "gqn"], ["prediction"]),
}
