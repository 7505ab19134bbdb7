"""The training loop. It knows nothing of the model."""

import statistics
import time
from collections.abc import Callable, Iterator

from data_pipelines.reader import Batch
from snp_cli.progress import progress_bar
from snp_tf.runs import Run
from trainers.journal import Journal
from trainers.learner import Learner
from trainers.schedules import limit_reached


def train(learner: Learner, parts: Iterator[Batch], run: Run, preview: Callable[[], dict]) -> None:
    """Updates until `steps` or `minutes` is reached. The last step is always logged and saved."""
    settings, progress = learner.settings, learner.progress
    journal = Journal(run.folder, progress.step)
    recent: list[dict[str, float]] = []
    with progress_bar(None if settings.minutes else settings.steps, "step", progress.step) as bar:
        while not limit_reached(settings, progress):
            start = time.perf_counter()
            batch = [next(parts) for _ in range(settings.batch_size // learner.part_size)]
            waited = time.perf_counter() - start
            figures = learner.update(batch)
            elapsed = time.perf_counter() - start
            progress.seconds += elapsed
            recent.append(figures | {"step_seconds": elapsed, "input_seconds": waited})
            bar.set_postfix(loss=f"{figures['loss']:.5g}", refresh=False)
            bar.update()

            last = limit_reached(settings, progress)
            if last or progress.step % settings.log_every == 0:
                means = {name: statistics.fmean(row[name] for row in recent) for name in recent[0]}
                journal.log(progress.step, {"seconds": progress.seconds, **means})
                recent.clear()
            if last or progress.step % settings.checkpoint_every == 0:
                learner.save(run)
                journal.plot(progress.step, preview())
