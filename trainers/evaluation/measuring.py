"""Sums every metric of the runs, and of baselines that need no training, over held-out episodes."""

import collections
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from data_pipelines.episodes import reader
from data_pipelines.worlds import WorldSettings
from data_pipelines.worlds.base import SceneWorld, palette_index
from data_pipelines.worlds.color_shapes import ColorShapes
from data_pipelines.worlds.solids import ColorCube
from snp_cli.progress import progress_bar
from snp_tf.inference.metrics import Tally, Targets
from snp_tf.inference.scoring import Scorer, Scores
from trainers.evaluation.baselines import empty_scene, predict_baselines
from trainers.evaluation.colour_changes import RATES, measure_colour_changes
from trainers.evaluation.held_out import HeldOut
from trainers.evaluation.hidden_face import SHARES, measure_hidden_face
from trainers.evaluation.runs import TrainedRun

# One episode at the paper's size, or some hundred of a regression task.
_NUMBERS_PER_BATCH = 2**25
# Roughly how much larger than z a step's inputs and states are.
_STATE_PER_Z = 64

Tallies = dict[str, Tally]


class Experiment(NamedTuple):
    """Scenes that are staged in one kind of `world`, and what each of their figures means."""

    title: str
    world: type[SceneWorld]
    measure: Callable[..., Tallies]
    meanings: dict[str, str]


EXPERIMENTS = {
    "hidden_face": Experiment("The hidden face", ColorCube, measure_hidden_face, SHARES),
    "colour_changes": Experiment("Changes of colour", ColorShapes, measure_colour_changes, RATES),
}


class Measurements(NamedTuple):
    """Tallies by the name of a run or baseline, then by metric.

    Attributes:
        experiments: by the name of a run, then by that of an experiment, then by figure.
        empty_scene: the baseline whose error divides `mean_error`.
    """

    runs: dict[str, Tallies]
    baselines: dict[str, Tallies]
    experiments: dict[str, dict[str, Tallies]]
    empty_scene: str


def measure(
    runs: list[TrainedRun], scorers: dict[str, Scorer], held_out: HeldOut, seed: int
) -> Measurements:
    of_runs, of_baselines = collections.defaultdict(list), collections.defaultdict(list)
    size = min(_batch_size(run, held_out) for run in runs)
    with progress_bar(held_out.episodes * len(runs), "episode") as bar:
        for batch in reader.held_out_batches(
            held_out.data, held_out.split, size, seed, held_out.episodes
        ):
            comparison = _Comparison(held_out, Targets(batch.episode.target))
            predictions = predict_baselines(held_out, batch.episode.context, comparison.targets)
            for name, predicted in predictions.items():
                of_baselines[name].append(comparison.of_baseline(predicted))
            for name, scorer in scorers.items():
                of_runs[name].append(comparison.of_model(scorer(*batch)))
                bar.update(len(batch.seed))
    models, baselines = _joined(of_runs), _joined(of_baselines)
    empty = empty_scene({name: own["mse"].amount.sum() for name, own in baselines.items()})
    for own in [*models.values(), *baselines.values()]:
        if relative := own.get("relative_mean_error"):
            own["mean_error"] = Tally(relative.amount, baselines[empty]["mse"].amount)
    return Measurements(models, baselines, _experiments(runs, held_out, seed), empty)


def _experiments(
    runs: list[TrainedRun], held_out: HeldOut, seed: int
) -> dict[str, dict[str, Tallies]]:
    scenes = WorldSettings(seed=seed)
    return {
        run.name: {
            name: experiment.measure(
                held_out.world, run.model, [scenes.rng("test", i) for i in range(held_out.episodes)]
            )
            for name, experiment in EXPERIMENTS.items()
            if isinstance(held_out.world, experiment.world)
        }
        for run in runs
    }


class _Comparison:
    """Compares predicted means with the targets of one batch."""

    def __init__(self, held_out: HeldOut, targets: Targets) -> None:
        self.targets, self._mse_of_mean_y = targets, targets.mse(held_out.mean_y).amount
        world = held_out.world
        self._foreground = world.foreground(targets.y) if isinstance(world, SceneWorld) else None

    def of_model(self, scores: Scores) -> Tallies:
        tallies = scores.tallies | self._errors(scores.one_rollout, scores.mean_of_rollouts)
        if spread := tallies.get("spread"):
            # A sample's error is the mean's plus the variance, which is half of E|Y - Y'|^2.
            apart, error = spread
            tallies["relative_mean_error"] = Tally(error - apart / 2, self._mse_of_mean_y)
        return tallies

    def of_baseline(self, predicted: np.ndarray) -> Tallies:
        """A baseline has one answer, which is its own mean."""
        tallies = self._errors(predicted, predicted)
        if self.targets.are_pictures:
            tallies["relative_mean_error"] = tallies["relative_mse"]
        return tallies

    def _errors(self, one_rollout: np.ndarray, mean_of_rollouts: np.ndarray) -> Tallies:
        """`psnr` and `rmse` are tallied as MSEs, and converted once they are averaged."""
        mse, mse_of_mean = map(self.targets.mse, (one_rollout, mean_of_rollouts))
        tallies = {
            "mse": mse,
            "relative_mse": Tally(mse.amount, self._mse_of_mean_y),
            "relative_mse_of_mean": Tally(mse_of_mean.amount, self._mse_of_mean_y),
        }
        if self._foreground is not None:
            tallies["recall_mse"] = self.targets.recall_mse(one_rollout, self._foreground)
            areas = palette_index(one_rollout) >= 0, self._foreground
            tallies["solid_area"] = Tally(*map(self.targets.total, areas))
        return tallies | ({"psnr": mse} if self.targets.are_pictures else {"rmse": mse_of_mean})


def _batch_size(run: TrainedRun, held_out: HeldOut) -> int:
    """Batches are as even as can be, since each size is traced anew."""
    manifest = held_out.data.manifest
    state = _STATE_PER_Z * manifest.length * math.prod(run.model.noise_shape)
    largest = max(1, _NUMBERS_PER_BATCH // (state + math.prod(manifest.fields["y"].shape)))
    return math.ceil(held_out.episodes / math.ceil(held_out.episodes / largest))


def _joined(batches: dict[str, list[Tallies]]) -> dict[str, Tallies]:
    return {
        name: {metric: Tally(*np.concatenate([b[metric] for b in own], 1)) for metric in own[0]}
        for name, own in batches.items()
    }
