"""What changes as training goes on: the learning rate, the KL weight and alpha."""

import dataclasses
import math

from trainers.training.settings import TrainingSettings, is_share

_FINAL_RATE = 0.02


@dataclasses.dataclass
class Progress:
    """How far a run has come. It is part of the checkpoint.

    Attributes:
        share: the largest share of the run that has been done. It does not fall when the limits
            are raised, so a longer run never returns to its warm-up.
        window: the reconstruction losses of the plateau schedule's unfinished window.
        last_window: the mean of the window before.
        skipped: the batches that made no update.
        unlogged: the metrics of the steps since the last line of metrics.jsonl.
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
    share: float = 0.0

    def advance(self, settings: TrainingSettings, reconstruction: float) -> None:
        """Counts an update. A plateau is a window whose mean loss is no lower than the last's."""
        self.step += 1
        self.share = max(self.share, share_done(settings, self))
        if settings.dropout_from != "plateau" or self.plateau_reached:
            return
        self.window.append(reconstruction)
        if len(self.window) >= settings.plateau_steps:
            mean = sum(self.window) / len(self.window)
            self.plateau_reached = self.last_window is not None and mean >= self.last_window
            self.window, self.last_window = [], mean


def share_done(settings: TrainingSettings, progress: Progress) -> float:
    """From 0 to 1, by whichever of `steps` and `minutes` is nearer."""
    return min(1.0, max(progress.step / settings.steps, _share_of_time(settings, progress)))


def limit_reached(settings: TrainingSettings, progress: Progress) -> str | None:
    """The name of the setting that ends the run, once one does."""
    if progress.step >= settings.steps:
        return "steps"
    return "minutes" if _share_of_time(settings, progress) >= 1 else None


def phase(settings: TrainingSettings, progress: Progress) -> str:
    """What the next update trains on: "prior" rollouts, the "elbo", or "both" ELBOs."""
    if progress.step < _in_steps(settings.warm_up_steps, settings, progress):
        return "prior"
    return "both" if alpha(settings, progress) else "elbo"


def alpha(settings: TrainingSettings, progress: Progress) -> int:
    """The weight of L_PD in the next update: 0, then 1."""
    if settings.dropout_from in ("never", "plateau"):
        return int(settings.dropout_from == "plateau" and progress.plateau_reached)
    return int(progress.step >= _in_steps(settings.dropout_from, settings, progress))


def kl_weight(settings: TrainingSettings, progress: Progress) -> float:
    """It rises from the end of the warm-up, which is when the posterior begins to learn."""
    start = _in_steps(settings.warm_up_steps, settings, progress)
    ramp = _in_steps(settings.kl_ramp_steps, settings, progress)
    return settings.kl_weight * min(1.0, max(0, progress.step + 1 - start) / max(1, ramp))


def learning_rate(settings: TrainingSettings, progress: Progress) -> float:
    """Held for the first half of `decay_steps` and of `minutes`, then falling in a line."""
    # Without the share that was once reached, a run that is made longer decays towards its new end.
    decay = _in_steps(settings.decay_steps, settings, dataclasses.replace(progress, share=0.0))
    done = max(progress.step / decay if decay else 0.0, _share_of_time(settings, progress))
    return settings.learning_rate * min(1.0, max(_FINAL_RATE, 2 * (1 - done)))


def _share_of_time(settings: TrainingSettings, progress: Progress) -> float:
    return progress.seconds / (60 * settings.minutes) if settings.minutes else 0.0


def _in_steps(span: int | str, settings: TrainingSettings, progress: Progress) -> int:
    """A span such as "3200" or "70%". The length of a timed run is judged by its pace so far."""
    if not is_share(span):
        return int(span)
    done = max(progress.share, share_done(settings, progress))
    length = progress.step / done if progress.step else settings.steps
    # Rounding errors must not turn 80% of 6,000 into 4,801.
    return math.ceil(round(float(str(span)[:-1]) / 100 * length, 6))
