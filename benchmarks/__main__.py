"""Times generation, training and the exported rollout, and prints a Markdown table. Linux only.

    python -m benchmarks [--authors="COMMAND"]

COMMAND times the authors' code in the same run. Given `--batch N`, it must print one JSON object
with the seconds make_batch_s, train_step_s and rollout_s, and peak_gib.
"""

import dataclasses
import json
import shlex
import tempfile
from pathlib import Path
from typing import Any

from benchmarks import measure
from snp_cli.command import Command
from snp_tf.support.settings import Settings, setting

WITH_DROPOUT = "--dropout_from=0"


@dataclasses.dataclass(frozen=True)
class Options(Settings):
    case: str = setting("all", "What to time.", choices=["all", "reference", "demo", "paper"])
    authors: str = setting("", "A command that times the authors' code.")


def report(name: str, ours: float, theirs: float | None = None) -> None:
    beside = f"{theirs:.3g} | {theirs / ours:.1f}x" if theirs else " | "
    print(f"| {name} | {ours:.3g} | {beside} |", flush=True)


def report_training(name: str, result: measure.Training, theirs: dict[str, float]) -> None:
    report(f"{name}: training step, s", result.step_s, theirs.get("train_step_s"))
    report(f"{name}: peak memory, GiB", result.peak_gib, theirs.get("peak_gib"))
    report(f"{name}: start-up, s", result.start_s)
    report(f"{name}: input wait, % of a step", 100 * result.input_share)


def reference(folder: Path, authors: str) -> None:
    data = folder / "data"
    per_episode = measure.generation(data, 10_000, "--length=10", "--views=8")
    for batch, steps in [(1, 9), (4, 4)]:
        name, theirs = f"reference, batch {batch}", {}
        if authors:
            theirs = json.loads(measure.run([*shlex.split(authors), "--batch", str(batch)]))
        flags = [
            "--preset=shapes_reference",
            f"--data={data}",
            f"--batch_size={batch}",
            f"--steps={steps}",
        ]
        plain = measure.training(folder / f"plain{batch}", *flags)
        report_training(name, plain, theirs)
        version = measure.export(folder / f"plain{batch}")
        for one_dnn, label in [(True, "with"), (False, "without")]:
            seconds = measure.rollout(version, batch, one_dnn)
            report(f"{name}: exported rollout {label} oneDNN, s", seconds, theirs.get("rollout_s"))
        dropout = measure.training(folder / f"dropout{batch}", *flags, WITH_DROPOUT)
        report(f"{name}: posterior dropout adds, %", 100 * (dropout.step_s / plain.step_s - 1))
        report(f"{name}: peak memory with it, GiB", dropout.peak_gib)
        if batch == 1:
            their_ms = 1000 * theirs.get("make_batch_s", 0)
            report("reference: making an episode, ms", 1000 * per_episode, their_ms)


def benchmark(given: dict[str, Any]) -> None:
    options = Options.pick(given)
    print("| Measure | snp-tf | Authors' code | Ratio |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if options.case in ("all", "reference"):
            reference(folder, options.authors)
        if options.case in ("all", "demo"):
            report_training(
                "demo", measure.training(folder / "demo", "--preset=demo", "--steps=300"), {}
            )
        if options.case in ("all", "paper"):
            flags = ["--preset=shapes_paper", "--steps=2", WITH_DROPOUT]
            report_training("paper, both ELBOs", measure.training(folder / "paper", *flags), {})


if __name__ == "__main__":
    Command(__doc__, [Options], benchmark)()
