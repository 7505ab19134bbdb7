"""The training loop. It knows nothing of the model."""

import contextlib
import signal
import sys
import time
from collections.abc import Iterator

from data_pipelines.episodes.reader import Batch
from snp_cli.progress import progress_bar
from trainers.training.checkpointer import Checkpointer
from trainers.training.cluster import Cluster
from trainers.training.learner import Learner
from trainers.training.schedules import limit_reached

_STOPPING = (signal.SIGINT, signal.SIGTERM)


def train(
    learner: Learner,
    batches: Iterator[list[Batch]],
    cluster: Cluster,
    checkpointer: Checkpointer | None,
) -> int:
    """Updates until `steps` or `minutes` is reached, or a signal comes. Returns that signal, or 0.

    Either way the last step is saved, by the one worker that has a `checkpointer`.
    """
    settings, progress, stop = learner.settings, learner.progress, 0.0
    total = None if settings.minutes else settings.steps
    with _deferred_signals() as received, progress_bar(total, "step", progress.step) as bar:
        while not (stop or limit_reached(settings, progress)):
            with checkpointer.profiling() if checkpointer else contextlib.nullcontext():
                start = time.perf_counter()
                parts = next(batches)
                waited = time.perf_counter() - start
                figures = learner.update(parts)
            # Workers must agree on the time, which sets the rate, and on when to stop.
            elapsed, stop = cluster.gather(time.perf_counter() - start, max(received)).max(0)
            progress.seconds += elapsed
            if figures is None:
                bar.write(f"Skipped a batch after step {progress.step}: not finite.", sys.stderr)
                continue
            bar.set_postfix(loss=f"{figures['loss']:.5g}", refresh=False)
            bar.update()
            if checkpointer:
                checkpointer.record(figures | {"step_seconds": elapsed, "input_seconds": waited})
        if checkpointer:
            checkpointer.save()
    return int(stop)


@contextlib.contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Yields 0, and then any signals that ask to stop. A second Ctrl-C stops at once."""
    received = [0]

    def note(number: int, _: object) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    before = {number: signal.signal(number, note) for number in _STOPPING}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
