"""Plays an episode, stores it, trains on all that is stored, and repeats."""

import dataclasses
import math
import statistics
import time
from collections.abc import Mapping

from data_pipelines.environments import Environment
from data_pipelines.episodes.growing import GrowingSet
from snp_cli.progress import progress_bar
from snp_tf.inference.local import LocalPredictor
from snp_tf.models.control import training
from snp_tf.models.control.config import ControlConfig
from snp_tf.saving.runs import Run
from snp_tf.support.errors import UserError
from snp_tf.support.files import write_whole
from trainers.controlling import drawing, playing
from trainers.controlling.playing import Played, Purpose
from trainers.controlling.replay import Replay
from trainers.controlling.settings import ControlSettings
from trainers.training import signals
from trainers.training.learner import Learner
from trainers.training.metrics_log import MetricsLog
from trainers.training.objectives import Loss
from trainers.training.settings import TrainingSettings

# The random actions are shared among about so many episodes.
_FIRST_EPISODES = 12


class Agent:
    """A run in progress. Episodes are stored as they end, so a resumed run only trains again."""

    def __init__(
        self, run: Run, env: Environment, config: ControlConfig, settings: ControlSettings
    ) -> None:
        self._run, self._env, self._settings = run, env, settings
        self._wanted = math.ceil(settings.steps / env.settings.repeat)
        self._random_actions = min(settings.random_actions, self._wanted / 5)
        self._learner = _learner(config, settings, self._wanted)
        self._model, self._replay = self._learner.model, Replay()
        # It reads the weights as they change, since this model derives nothing from them.
        self._predictor = LocalPredictor(config, self._model, compile_plans=True)
        self._stored = GrowingSet(run.folder / "episodes", dataclasses.asdict(env.settings))
        self._taken, self._largest_reward = 0, 0.0
        # Episodes wait here until there are enough to set the scales of the codes.
        self._waiting: list[Played] | None = None if self._learner.restore(run) else []
        for arrays in self._stored:
            self._remember(Played.from_stored(arrays))
        if run.step and not self._taken:
            raise UserError(f"{run.folder} has lost its episodes. It can play, but not train on.")

    @property
    def steps(self) -> int:
        """Environment steps. An action counts in full, even if its episode ends under it."""
        return self._taken * self._env.settings.repeat

    @property
    def is_finished(self) -> bool:
        return self._taken >= self._wanted and self._waiting is None and self._updates_due <= 0

    def learn(self) -> int:
        """Returns the signal that stopped the run, or 0. Either way all is saved."""
        self._log = MetricsLog(self._run.folder, self.steps)
        saved, bar = time.monotonic(), progress_bar(self._settings.steps, "step", self.steps)
        with signals.deferred() as received, bar:
            while not (self.is_finished or max(received)):
                figures = self._train(received)
                if time.monotonic() - saved >= self._settings.checkpoint_seconds:
                    self._save()
                    saved = time.monotonic()
                if self._taken < self._wanted and not max(received):
                    bar.set_postfix_str(f"return={self._play(figures):.4g}", refresh=False)
                    bar.update(self.steps - bar.n)
            self._save()
        return max(received)

    @property
    def _updates_due(self) -> int:
        return math.ceil(self._settings.updates * self._taken) - self._learner.progress.step

    def _play(self, figures: Mapping[str, float]) -> float:
        settings, space, start = self._settings, self._env.actions, time.perf_counter()
        rng = playing.stream(Purpose.TRAINING_EPISODE, settings.seed, len(self._stored))
        most_actions = self._wanted - self._taken
        if self._waiting is not None:
            # What stands still in one episode must not be taken for background.
            most_actions = min(most_actions, math.ceil(self._random_actions / _FIRST_EPISODES))
            policy = playing.at_random(space, rng)
        else:
            noise = settings.exploration * (1 - 2 / 3 * self._taken / self._wanted)
            policy = playing.exploring(playing.planned(self._predictor, rng), space, noise, rng)
        episode = playing.play(self._env, policy, rng, most_actions)
        self._remember(episode)
        played = {"episode": len(self._stored) + 1, "return": episode.total_reward}
        # Logged first: a resumed run drops a line whose episode it lacks, and cannot add one.
        self._log.log(self.steps, played | {"play_seconds": time.perf_counter() - start, **figures})
        self._stored.add(episode.packed())
        return episode.total_reward

    def _remember(self, episode: Played) -> None:
        self._taken, self._latest = self._taken + episode.actions_taken, episode
        self._largest_reward = max(self._largest_reward, float(abs(episode.reward).max()))
        self._model.outcomes.reward_size.assign(self._largest_reward or 1.0)
        if self._waiting is None:
            self._replay.add(episode, self._model.codes(episode.y))
            return
        self._waiting.append(episode)
        if self._taken >= self._random_actions:
            self._model.fit_scales([first.y for first in self._waiting])
            for first in self._waiting:
                self._replay.add(first, self._model.codes(first.y))
            self._waiting = None

    def _train(self, received: list[int]) -> dict[str, float]:
        """Makes the updates that are due, and returns their mean losses."""
        rows, progress, start = [], self._learner.progress, time.perf_counter()
        while self._waiting is None and self._updates_due > 0 and not max(received):
            rng = playing.stream(Purpose.BATCH, self._settings.seed, progress.episodes)
            batch = self._replay.sample(self._settings.batch_size, rng)
            if metrics := self._learner.update([batch]):
                rows.append(metrics)
        means = {name: statistics.fmean(row[name] for row in rows) for name in (rows or [{}])[0]}
        return means | {"train_seconds": time.perf_counter() - start}

    def _save(self) -> None:
        if self._learner.progress.step != self._run.step:
            picture = drawing.real_beside_imagined(self._predictor, self._latest)
            write_whole(self._run.folder / drawing.FILE_NAME, picture)
            self._log.sync()
            self._learner.save(self._run)


def _learner(config: ControlConfig, settings: ControlSettings, actions: int) -> Learner:
    usual = TrainingSettings(
        steps=math.ceil(settings.updates * actions),
        batch_size=settings.batch_size,
        seed=settings.seed,
        optimizer="muon",
        learning_rate=settings.learning_rate,
        decay_steps="100%",
        weight_decay=0.05,
        dropout_from="never",
    )
    objective = Loss(lambda model, batch: training.losses(model, config.actions, batch))
    return Learner(config.build, usual, objective=objective, jit_compile=True)
