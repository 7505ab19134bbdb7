"""The training loop. It knows nothing of the model, the objective or the run folder."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from snp_cli.progress import progress_bar
from trainers.training.learner import Learner
from trainers.training.schedules import limit_reached


def train(
    learner: Learner,
    batches: Iterator[Sequence[Any]],
    callback: Callable[[dict[str, float]], bool | None] = lambda metrics: None,
    every: int = 1,
    *,
    agree_on_seconds: Callable[[float], float] = float,
    around_update: Callable[[], contextlib.AbstractContextManager] = contextlib.nullcontext,
) -> None:
    """Updates until the settings' `steps` or `minutes` is reached, or `callback` returns true.

    Args:
        batches: yields the list of parts that `Learner.update` takes.
        callback: gets the latest update's metrics, after each `every` updates and after the last.
        agree_on_seconds: turns this worker's time for an update into the time that all workers
            count. They must agree, since the time sets the schedules and ends the run.
        around_update: a context for each update with the wait for its batch, such as a profiler.
    """
    settings, progress = learner.settings, learner.progress
    total = None if settings.minutes else settings.steps
    with progress_bar(total, "step", progress.step) as bar:
        while not limit_reached(settings, progress):
            with around_update():
                start = time.perf_counter()
                parts = next(batches)
                waited = time.perf_counter() - start
                metrics = learner.update(parts)
            elapsed = agree_on_seconds(time.perf_counter() - start)
            progress.seconds += elapsed
            if metrics is None:
                bar.write(f"Skipped a batch after step {progress.step}: not finite.", sys.stderr)
                continue
            bar.set_postfix_str(f"loss={metrics['loss']:.5g}", refresh=False)
            bar.update()
            due = progress.step % every == 0 or limit_reached(settings, progress)
            if due and callback(metrics | {"step_seconds": elapsed, "input_seconds": waited}):
                return
