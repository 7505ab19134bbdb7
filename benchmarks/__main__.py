"""Times each feature and prints a Markdown table. Linux only.

    python -m benchmarks [--case=NAME] [--authors="COMMAND"] [--authors_snp="COMMAND"]

The commands time the authors' code in the same run, and print JSON objects, one a line.
--authors is given `--batch N`, and prints the seconds make_batch_s, train_step_s and rollout_s,
and peak_gib. --authors_snp trains on task (a), and prints first_step_s and step_ms.
"""

import dataclasses
import itertools
import json
import shlex
import tempfile
from pathlib import Path
from typing import Any

from benchmarks import measure
from snp_cli.command import Command
from snp_tf.support.settings import Settings, setting

WITH_DROPOUT = "--dropout_from=0"
CASES = ["reference", "rollout", "streaming", "demo", "paper", "regression", "worlds"]
CASES += ["evaluation", "importing", "forecast"]


@dataclasses.dataclass(frozen=True)
class Options(Settings):
    case: str = setting("all", "What to time.", choices=["all", *CASES])
    authors: str = setting("", "A command that times the authors' Temporal GQN.")
    authors_snp: str = setting("", "A command that times the authors' regression SNP.")


def their_figures(command: str, *flags: str) -> dict[str, float]:
    """They run with TensorFlow's own defaults, not with the setting that importing snp_tf made."""
    words = ["env", "--unset=TF_ENABLE_ONEDNN_OPTS", *shlex.split(command), *flags]
    lines = measure.run(words).splitlines() if command else []
    objects = [json.loads(line) for line in lines if line.startswith("{")]
    return {name: value for figures in objects for name, value in figures.items()}


def report(name: str, ours: float, theirs: float | None = None) -> None:
    beside = f"{theirs:.3g} | {theirs / ours:.1f}x" if theirs else " | "
    print(f"| {name} | {ours:.3g} | {beside} |", flush=True)


def report_training(name: str, result: measure.Training, theirs: dict[str, float]) -> None:
    report(f"{name}: training step, s", result.step_s, theirs.get("train_step_s"))
    report(f"{name}: peak memory, GiB", result.peak_gib, theirs.get("peak_gib"))
    report(f"{name}: start-up, s", result.start_s)
    report(f"{name}: input wait, % of a step", 100 * result.input_share)


def reference(folder: Path, options: Options) -> None:
    data = folder / "data"
    per_episode = measure.generation(data, 10_000, "--length=10", "--views=8")
    for batch, steps in [(1, 9), (4, 4)]:
        name = f"reference, batch {batch}"
        theirs = their_figures(options.authors, "--batch", str(batch))
        flags = [
            "--preset=shapes_reference",
            f"--data={data}",
            f"--batch_size={batch}",
            f"--steps={steps}",
        ]
        plain = measure.training(folder / f"plain{batch}", *flags)
        report_training(name, plain, theirs)
        dropout = measure.training(folder / f"dropout{batch}", *flags, WITH_DROPOUT)
        report(f"{name}: posterior dropout adds, %", 100 * (dropout.step_s / plain.step_s - 1))
        report(f"{name}: peak memory with it, GiB", dropout.peak_gib)
        if batch == 1:
            their_ms = 1000 * theirs.get("make_batch_s", 0)
            report("reference: making an episode, ms", 1000 * per_episode, their_ms)


def exported(folder: Path, preset: str, trainer: str = "tgqn") -> Path:
    """Weights hardly matter to speed, so two steps of training will do."""
    flags = [f"--preset={preset}", "--steps=2", "--batch_size=1", "--targets=1"]
    measure.training(folder / preset, *flags, trainer=trainer)
    report(f"{preset}: export command, s", measure.export(folder / preset))
    return folder / preset


def rollout(folder: Path, options: Options) -> None:
    run = exported(folder, "shapes_reference")
    theirs = {batch: their_figures(options.authors, "--batch", batch) for batch in "14"}
    for interface in measure.INTERFACES:
        for batch, seconds in measure.serving("rollout", interface, run).items():
            report(
                f"rollout, batch {batch}, {interface}, s", seconds, theirs[batch].get("rollout_s")
            )


def streaming(folder: Path, options: Options) -> None:
    """At the paper's size a stream takes minutes, so it runs through one interface only."""
    everywhere = list(measure.INTERFACES)
    for preset, trainer, interfaces in [
        ("gp_a", "snp", everywhere),
        ("shapes_small", "tgqn", everywhere),
        ("shapes_quick", "tgqn", everywhere),
        ("shapes_reference", "tgqn", everywhere[:1]),
    ]:
        run = exported(folder, preset, trainer)
        for interface, kind in itertools.product(interfaces, ["stream", "throughput"]):
            for name, figure in measure.serving(kind, interface, run).items():
                report(f"{preset}, {interface}: {name}", figure)


def demo(folder: Path, options: Options) -> None:
    report_training("demo", measure.training(folder, "--preset=demo", "--steps=300"), {})


def paper(folder: Path, options: Options) -> None:
    flags = ["--preset=shapes_paper", "--steps=2", WITH_DROPOUT]
    report_training("paper, both ELBOs", measure.training(folder, *flags), {})


def regression(folder: Path, options: Options) -> None:
    """The preset generates its episodes during the first 6,234 steps, and then rereads them."""
    theirs, data = their_figures(options.authors_snp), folder / "data"
    report("task (a): making an episode, ms", 1000 * measure.generation(data, 12_000, "--world=gp"))
    first = measure.training(folder / "first", "--preset=gp_a", "--steps=20", trainer="snp")
    report("task (a): start-up, s", first.start_s, theirs.get("first_step_s"))
    # Logging every step would leave time outside the steps, which generation could use.
    common = ["--preset=gp_a", "--steps=700"]
    for name, flags in [("generating", common), ("stored", [*common, f"--data={data}"])]:
        ours = measure.training(folder / name, *flags, trainer="snp", log_every=100)
        report(f"task (a), {name}: training step, ms", 1000 * ours.step_s, theirs.get("step_ms"))
        report(f"task (a), {name}: peak memory, GiB", ours.peak_gib)


def worlds(folder: Path, options: Options) -> None:
    for world, episodes in itertools.product(["color_cube", "multi_object"], [150, 1500]):
        flags = [f"--world={world}", "--jitter", "--length=10", "--views=20", "--image_size=64"]
        seconds = measure.generation(folder / f"{world}{episodes}", episodes, *flags)
        report(f"{world}, {episodes} episodes: thousand images a second", 0.2 / seconds)


def evaluation(folder: Path, options: Options) -> None:
    """The paper's Color Cube model, to t = 29. Neither K nor the targets should add much memory."""
    measure.training(folder, "--preset=cube_paper", "--steps=2", "--batch_size=1", "--targets=1")
    for samples, targets in [(2, 20), (40, 1)]:
        flags = ["--episodes=1", f"--samples={samples}", f"--targets={targets}"]
        seconds, peak_gib = measure.whole("trainers.evaluate", f"--workdir={folder}", *flags)
        report(f"evaluation, K = {samples}, {targets} targets a step: time, s", seconds)
        report(f"evaluation, K = {samples}, {targets} targets a step: peak memory, GiB", peak_gib)


def report_whole(name: str, module: str, *flags: str) -> float:
    seconds, peak_gib = measure.whole(module, *flags)
    report(f"{name}: time, s", seconds)
    report(f"{name}: peak memory, GiB", peak_gib)
    return seconds


def importing(folder: Path, options: Options) -> None:
    """Recordings of 96 PNGs at 64x64."""
    for episodes in (60, 600):
        photos, name = folder / f"photos{episodes}", f"import of {96 * episodes:,} images"
        measure.whole("examples.photograph_cube", f"--output={photos}", f"--episodes={episodes}")
        flags = f"--input={photos}", f"--output={photos}_set"
        seconds = report_whole(name, "data_pipelines.import_scenes", *flags)
        report(f"{name}: thousand images a second", 0.096 * episodes / seconds)


def forecast(folder: Path, options: Options) -> None:
    for stations, hours in [(20, 1000), (20, 10_000), (200, 1000)]:
        name, table = f"{stations} stations x {hours:,} hours", folder / f"{stations}_{hours}"
        sizes = f"--stations={stations}", f"--hours={hours}"
        measure.whole("examples.make_table", f"--output={table}.csv", *sizes)
        flags = [f"--table={table}.csv", f"--workdir={table}", "--time=time", "--x=east,north"]
        for task in ("forecast", "update"):
            report_whole(f"{task}, {name}", "trainers.forecast", *flags, "--y=celsius")


def benchmark(given: dict[str, Any]) -> None:
    options = Options.pick(given)
    print("| Measure | snp-tf | Authors' code | Ratio |\n| --- | --- | --- | --- |")
    for case in CASES:
        if options.case in ("all", case):
            with tempfile.TemporaryDirectory() as scratch:
                globals()[case](Path(scratch), options)


if __name__ == "__main__":
    Command(__doc__, [Options], benchmark)()
