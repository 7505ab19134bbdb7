"""Sums every metric of the runs, and of baselines that need no training, over held-out episodes."""

import collections
import math
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from data_pipelines.episodes import reader
from data_pipelines.worlds import WorldSettings
from data_pipelines.worlds.base import SceneWorld, palette_index
from data_pipelines.worlds.solids import ColorCube
from snp_cli.progress import progress_bar
from snp_tf.episode import Sets
from snp_tf.inference.metrics import Tally, Targets
from snp_tf.inference.scoring import Scorer
from trainers.evaluation.held_out import HeldOut
from trainers.evaluation.hidden_face import measure_hidden_face
from trainers.evaluation.runs import TrainedRun

# One episode at the paper's size, or some hundred of a regression task.
_NUMBERS_PER_BATCH = 2**25
# Roughly how much larger than z a step's inputs and states are.
_STATE_PER_Z = 64

Tallies = dict[str, Tally]


class Measurements(NamedTuple):
    """Tallies by the name of a run or baseline, then by metric. Only a cube has a hidden face."""

    runs: dict[str, Tallies]
    baselines: dict[str, Tallies]
    hidden_face: dict[str, Tallies]


def measure(runs: list[TrainedRun], held_out: HeldOut, samples: int, seed: int) -> Measurements:
    scorers = {run.name: Scorer(run.model, samples) for run in runs}
    of_runs, of_baselines = collections.defaultdict(list), collections.defaultdict(list)
    size = min(_batch_size(run, held_out) for run in runs)
    with progress_bar(held_out.episodes * len(runs), "episode") as bar:
        for batch in reader.held_out_batches(
            held_out.data, held_out.split, size, seed, held_out.episodes
        ):
            comparison = _Comparison(held_out, Targets(batch.episode.target))
            predictions = predict_baselines(held_out, batch.episode.context, comparison.targets)
            for name, predicted in predictions.items():
                of_baselines[name].append(comparison.errors(predicted, predicted))
            for name, scorer in scorers.items():
                scores = scorer(*batch)
                errors = comparison.errors(scores.one_rollout, scores.mean_of_rollouts)
                of_runs[name].append(scores.tallies | errors)
                bar.update(len(batch.seed))
    return Measurements(
        _joined(of_runs), _joined(of_baselines), _hidden_faces(runs, held_out, seed)
    )


def predict_baselines(held_out: HeldOut, context: Sets, targets: Targets) -> dict[str, np.ndarray]:
    """Predictions that need no training, at the packed targets of a batch."""
    predictions = {
        "mean": np.broadcast_to(held_out.mean_y, targets.y.shape),
        "last_observation": last_observation(context, targets, held_out.mean_y),
    }
    if isinstance(held_out.world, SceneWorld):
        predictions["background"] = held_out.world.background(targets.x) / np.float32(255)
    return predictions


def last_observation(context: Sets, targets: Targets, before_any: np.ndarray) -> np.ndarray:
    """The y of the nearest x in the latest context."""
    x, count = context.x.numpy(), context.count.numpy()
    length = count.shape[1]
    latest = np.maximum.accumulate(np.where(count > 0, np.arange(length), -1), axis=1)
    episode, step = targets.owner // length, latest.ravel()[targets.owner]
    distance = np.linalg.norm(x[episode, step] - targets.x[:, None], axis=-1)
    real = np.arange(x.shape[2]) < count[episode, step, None]
    nearest = np.where(real, distance, np.inf).argmin(1)
    y = tf.image.convert_image_dtype(context.y.numpy()[episode, step, nearest], tf.float32)
    return np.where((step >= 0).reshape(-1, *[1] * before_any.ndim), y, before_any)


def _hidden_faces(runs: list[TrainedRun], held_out: HeldOut, seed: int) -> dict[str, Tallies]:
    if not isinstance(held_out.world, ColorCube):
        return {}
    scenes = WorldSettings(seed=seed)
    return {
        run.name: measure_hidden_face(
            held_out.world, run.model, [scenes.rng("test", i) for i in range(held_out.episodes)]
        )
        for run in runs
    }


class _Comparison:
    """Compares predicted means with the targets of one batch."""

    def __init__(self, held_out: HeldOut, targets: Targets) -> None:
        self.targets, self._mse_of_mean_y = targets, targets.mse(held_out.mean_y).amount
        world = held_out.world
        self._foreground = world.foreground(targets.y) if isinstance(world, SceneWorld) else None

    def errors(self, one_rollout: np.ndarray, mean_of_rollouts: np.ndarray) -> Tallies:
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
