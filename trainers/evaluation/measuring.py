"""Tallies every metric of the runs and the baselines over an exam."""

import collections
import math
from typing import NamedTuple

import numpy as np

from data_pipelines.episodes import reader
from data_pipelines.worlds import WorldSettings
from data_pipelines.worlds.base import SceneWorld, palette_index
from data_pipelines.worlds.solids import ColorCube
from snp_cli.progress import progress_bar
from snp_tf.inference.metrics import Tally, Targets
from snp_tf.inference.scoring import Scorer
from trainers.evaluation.baselines import predict_baselines
from trainers.evaluation.exam import Exam
from trainers.evaluation.hidden_face import measure_hidden_face
from trainers.evaluation.subjects import Subject

# One episode at the paper's size, or some hundred of a regression task.
_NUMBERS_PER_BATCH = 2**25
# Roughly how much larger than z a step's drives and states are.
_STATE_PER_Z = 64

Tallies = dict[str, Tally]


class Measurements(NamedTuple):
    """Tallies by the name of a run or baseline, then by metric. Only a cube has a hidden face."""

    runs: dict[str, Tallies]
    baselines: dict[str, Tallies]
    hidden_face: dict[str, Tallies]


def measure(subjects: list[Subject], exam: Exam, samples: int, seed: int) -> Measurements:
    scorers = {subject.name: Scorer(subject.model, samples) for subject in subjects}
    runs, baselines = collections.defaultdict(list), collections.defaultdict(list)
    size = min(_batch_size(subject, exam) for subject in subjects)
    with progress_bar(exam.episodes * len(subjects), "episode") as bar:
        for batch in reader.held_out_batches(exam.data, exam.split, size, seed, exam.episodes):
            grader = _Grader(exam, Targets(batch.episode.target))
            guesses = predict_baselines(exam, batch.episode.context, grader.targets)
            for name, guess in guesses.items():
                baselines[name].append(grader.errors(guess, guess))
            for name, scorer in scorers.items():
                scores = scorer(*batch)
                errors = grader.errors(scores.one_rollout, scores.mean_of_rollouts)
                runs[name].append(scores.tallies | errors)
                bar.update(len(batch.seed))
    return Measurements(_joined(runs), _joined(baselines), _hidden_faces(subjects, exam, seed))


def _hidden_faces(subjects: list[Subject], exam: Exam, seed: int) -> dict[str, Tallies]:
    if not isinstance(exam.world, ColorCube):
        return {}
    scenes = WorldSettings(seed=seed)
    return {
        subject.name: measure_hidden_face(
            exam.world, subject.model, [scenes.rng("test", i) for i in range(exam.episodes)]
        )
        for subject in subjects
    }


class _Grader:
    """Compares predicted means with the targets of one batch."""

    def __init__(self, exam: Exam, targets: Targets) -> None:
        self.targets, self._mse_of_mean_y = targets, targets.mse(exam.mean_y).amount
        world = exam.world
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


def _batch_size(subject: Subject, exam: Exam) -> int:
    """Batches are as even as can be, since each size is traced anew."""
    manifest = exam.data.manifest
    state = _STATE_PER_Z * manifest.length * math.prod(subject.model.noise_shape)
    largest = max(1, _NUMBERS_PER_BATCH // (state + math.prod(manifest.fields["y"].shape)))
    return math.ceil(exam.episodes / math.ceil(exam.episodes / largest))


def _joined(batches: dict[str, list[Tallies]]) -> dict[str, Tallies]:
    return {
        name: {metric: Tally(*np.concatenate([b[metric] for b in own], 1)) for metric in own[0]}
        for name, own in batches.items()
    }
