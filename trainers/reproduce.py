"""Trains the paper's models and their baselines, scores them, and tests each of its claims.

    python -m trainers.reproduce --output=FOLDER [--only=shapes] [--minutes=45]

Every run gets the same time on one core. Run it again to resume. It prints a table of the claims,
and writes it to FOLDER/claims.md. Each experiment's figures are in its own report.html.
"""

import dataclasses
import os
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from snp_cli.command import Command, import_tensorflow_quietly
from snp_tf.support.errors import UserError
from snp_tf.support.files import write_whole
from snp_tf.support.formats import Format
from snp_tf.support.settings import LARGEST_INTEGER, Settings, describe_changes, setting
from snp_tf.support.storage import Location
from trainers.evaluation.folder import FORMAT as EVALUATION
from trainers.reproduction.claims import Estimate, findings
from trainers.reproduction.experiments import EXPERIMENTS

FORMAT = Format("snp-tf reproduction", version=1)
_ONE_CORE = {
    "TF_NUM_INTRAOP_THREADS": "1",
    "TF_NUM_INTEROP_THREADS": "1",
    # Asking the system for each tensor's memory can take a third of a small model's step.
    "TF_CPU_ALLOCATOR_USE_BFC": "true",
    "TQDM_DISABLE": "1",
}


@dataclasses.dataclass(frozen=True)
class Options(Settings):
    output: str = setting("", "A new folder for the runs, their reports and the table of claims.")
    only: tuple = setting((), f"One of {', '.join(EXPERIMENTS)}; may be repeated. By default, all.")
    minutes: float = setting(45.0, "Training time of each run, on one core.", 1e-3)
    episodes: int = setting(0, "Episodes to score; 0 takes 512 of curves, or 48 of pictures.", 0)
    jobs: int = setting(0, "Runs to train side by side; 0 takes one for each core.", 0, 1024)

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in self.only:
            if name not in EXPERIMENTS:
                raise UserError(f"only must be one of {', '.join(EXPERIMENTS)}, not {name!r}.")


def reproduce(given: dict[str, Any]) -> None:
    options = Options.pick(given)
    folder, names = Location(options.output), list(dict.fromkeys(options.only or EXPERIMENTS))
    _take(folder, options)
    with ThreadPoolExecutor(options.jobs or os.cpu_count()) as pool:
        list(pool.map(_run, _trainings(folder, names, options.minutes)))
        list(pool.map(_run, _evaluations(folder, names, options.episodes)))
    # Experiments of earlier calls stay in the table.
    table = "\n".join(_table(folder, [name for name in EXPERIMENTS if _is_scored(folder, name)]))
    write_whole(folder / "claims.md", f"{table}\n".encode())
    print(table)


def _take(folder: Location, options: Options) -> None:
    """Marks the folder as this command's. All its runs must have one budget to be compared."""
    marker = folder / "reproduction.json"
    budget = {"minutes": options.minutes, "episodes": options.episodes}
    if marker.exists():
        with FORMAT.reading(marker) as earlier:
            changes = describe_changes(earlier, budget)
        if changes:
            raise UserError(f"{folder} holds runs with {changes}. Choose a new --output.")
    elif folder.names():
        raise UserError(f"{folder} holds other files. Choose a new --output.")
    import_tensorflow_quietly()
    folder.mkdir()
    FORMAT.write(marker, budget)


def _trainings(folder: Location, names: list[str], minutes: float) -> Iterator[list[str]]:
    budget = [f"--minutes={minutes}", f"--steps={LARGEST_INTEGER}"]
    for name in names:
        trainer, preset, runs, _ = EXPERIMENTS[name]
        for run, flags in runs.items():
            workdir = folder / name / run
            yield [trainer, f"--preset={preset}", *flags, *budget, f"--workdir={workdir}"]


def _evaluations(folder: Location, names: list[str], episodes: int) -> Iterator[list[str]]:
    # The held-out checks of training draw from seed 0.
    scoring = ["--seed=1", *[f"--episodes={episodes}"] * (episodes > 0)]
    for name in names:
        runs = [f"--workdir={folder / name / run}" for run in EXPERIMENTS[name].runs]
        for evaluation, flags in EXPERIMENTS[name].evaluations.items():
            # A report is written last, and a run that has had its time does not change.
            if not ((output := folder / name / evaluation) / "report.html").exists():
                yield ["trainers.evaluate", *runs, *flags, *scoring, f"--output={output}"]


def _run(command: list[str]) -> None:
    # In one piece, since several threads print.
    print(f"python -m {' '.join(command)}\n", end="", flush=True)
    ended = subprocess.run(
        [sys.executable, "-m", *command], env=os.environ | _ONE_CORE, capture_output=True, text=True
    )
    if ended.returncode:
        cause = (ended.stderr.strip() or f"exit status {ended.returncode}").splitlines()[-1]
        raise UserError(f"{command[0]} failed with {command[-1]}: {cause.removeprefix('Error: ')}")


def _is_scored(folder: Location, name: str) -> bool:
    return all((folder / name / e / "report.html").exists() for e in EXPERIMENTS[name].evaluations)


def _table(folder: Location, names: list[str]) -> Iterator[str]:
    from trainers.evaluation.report import with_error

    def shown(estimate: Estimate) -> str:
        figure = with_error({"mean": estimate.mean, "stderr": estimate.stderr})
        return figure + f" (seeds {estimate.seed_gap:.2g} apart)" * (estimate.seed_gap > 0)

    yield "| Experiment | Claim | Measure | Should be lower | Should be higher | Verdict |"
    yield "| --- | --- | --- | --- | --- | --- |"
    for name in names:
        results = {}
        for evaluation in EXPERIMENTS[name].evaluations:
            with EVALUATION.reading(folder / name / evaluation / "metrics.json") as content:
                results[evaluation] = content["runs"]
        for finding in findings(results):
            cells = [name, *finding[:2], shown(finding.lower), shown(finding.higher)]
            yield f"| {' | '.join(cells)} | {finding.verdict} |"


main = Command(__doc__, [Options], reproduce, required=["output"])

if __name__ == "__main__":
    main()
