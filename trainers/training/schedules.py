"""What changes as training goes on: the learning rate, the KL weight and alpha."""

import dataclasses
import math

from trainers.training.settings import TrainingSettings

_FINAL_RATE = 0.02


@dataclasses.dataclass
class Progress:
    """How far a run has come. It is part of the checkpoint.

    Attributes:
        window: the reconstruction losses of the plateau schedule's unfinished window.
        last_window: the mean of the window before.
        skipped: the batches that made no update.
        unlogged: the figures of the steps since the last line of metrics.jsonl.
        lowest_error: the held-out error of the best checkpoint.
    """

    step: int = 0
    episodes: int = 0
    seconds: float = 0.0
    plateau_reached: bool = False
    window: list[float] = dataclasses.field(default_factory=list)
    last_window: float | None = None
    skipped: int = 0
    unlogged: list[dict[str, float]] = dataclasses.field(default_factory=list)
    lowest_error: float = math.inf

    def watch_plateau(self, settings: TrainingSettings, reconstruction: float) -> None:
        """A plateau is a window of steps whose mean loss is no lower than the one before."""
        if settings.dropout_from != "plateau" or self.plateau_reached:
            return
        self.window.append(reconstruction)
        if len(self.window) >= settings.plateau_steps:
            mean = sum(self.window) / len(self.window)
            self.plateau_reached = self.last_window is not None and mean >= self.last_window
            self.window, self.last_window = [], mean


def alpha(settings: TrainingSettings, progress: Progress) -> int:
    """The weight of L_PD in the next update: 0, then 1."""
    if settings.dropout_from.isdecimal():
        return int(progress.step >= int(settings.dropout_from))
    return int(settings.dropout_from == "plateau" and progress.plateau_reached)


def objective(settings: TrainingSettings, progress: Progress) -> str:
    """What the next update trains on: "prior" rollouts, the "elbo", or "both" ELBOs."""
    if progress.step < settings.warm_up_steps:
        return "prior"
    return "both" if alpha(settings, progress) else "elbo"


def limit_reached(settings: TrainingSettings, progress: Progress) -> str | None:
    """The name of the setting that ends the run, once one does."""
    if progress.step >= settings.steps:
        return "steps"
    return "minutes" if 0 < 60 * settings.minutes <= progress.seconds else None


def learning_rate(settings: TrainingSettings, progress: Progress) -> float:
    """Held for the first half of `decay_steps` and of `minutes`, then falling in a line."""
    spans = [(progress.step, settings.decay_steps), (progress.seconds, 60 * settings.minutes)]
    done = max((spent / span for spent, span in spans if span), default=0.0)
    return settings.learning_rate * min(1.0, max(_FINAL_RATE, 2 * (1 - done)))


def kl_weight(settings: TrainingSettings, step: int) -> float:
    """It rises from the end of the warm-up, which is when the posterior begins to learn."""
    done = max(0, step + 1 - settings.warm_up_steps) / max(1, settings.kl_ramp_steps)
    return settings.kl_weight * min(1.0, done)
