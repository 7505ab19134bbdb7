"""Each measurement runs a command in a new process, so start-up and memory are its own."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

# The stock model server has no oneDNN.
INTERFACES = {
    "export without oneDNN": ("session", "0"),
    "export with oneDNN": ("session", "1"),
    "Python": ("python", "1"),
}


class Training(NamedTuple):
    """`start_s` runs from launch to the end of the first step, less an ordinary step.

    So it includes tracing and graph optimisation. The other times are of the steps after the first.
    """

    step_s: float
    start_s: float
    input_share: float
    peak_gib: float


def training(workdir: Path, *flags: str, trainer: str = "tgqn", log_every: int = 1) -> Training:
    command = _module(
        f"trainers.{trainer}", f"--workdir={workdir}", *flags, f"--log_every={log_every}"
    )
    metrics = workdir / "metrics.jsonl"
    first_done, peak_gib = _run_watched(command, until=metrics)
    _, *rows = map(json.loads, metrics.read_text().splitlines())
    step, wait = (
        statistics.fmean(r[key] for r in rows) for key in ("step_seconds", "input_seconds")
    )
    return Training(step, first_done - step, wait / step, peak_gib)


def generation(output: Path, episodes: int, *flags: str) -> float:
    """Seconds an episode, with start-up, compression and writing."""
    start = time.perf_counter()
    run(_module("data_pipelines.generate", f"--output={output}", f"--episodes={episodes}", *flags))
    return (time.perf_counter() - start) / episodes


def whole(module: str, *flags: str) -> tuple[float, float]:
    """Seconds of the whole command, and the peak GiB of its largest process."""
    start = time.perf_counter()
    peak = _run_watched(_module(module, *flags))[1]
    return time.perf_counter() - start, peak


def export(workdir: Path) -> float:
    """Seconds of the whole command."""
    start = time.perf_counter()
    run(_module("export.saved_model", f"--workdir={workdir}", f"--output={workdir / 'export'}"))
    return time.perf_counter() - start


def serving(measure: str, interface: str, workdir: Path) -> dict[str, float]:
    """The figures of `time_serving`, for a run that `export` has exported."""
    kind, one_dnn = INTERFACES[interface]
    folder = workdir if kind == "python" else workdir / "export" / "1"
    command = _module("benchmarks.time_serving", measure, kind, str(folder))
    return json.loads(run(command, TF_ENABLE_ONEDNN_OPTS=one_dnn))


def run(command: list[str], **environment: str) -> str:
    """What `command` prints."""
    result = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(result.stderr)
    return result.stdout


def _run_watched(command: list[str], until: Path | None = None) -> tuple[float, float]:
    """Runs `command` to its end. Returns the seconds until the file appeared, and the peak GiB."""
    launched = time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        child = subprocess.Popen(command, stdout=log, stderr=log)
        while until and not until.exists() and child.poll() is None:
            time.sleep(0.05)
        appeared = time.perf_counter() - launched
        if child.returncode is None:
            _, child.returncode, usage = os.wait4(child.pid, 0)
        if child.returncode:
            log.seek(0)
            raise RuntimeError(log.read())
    return appeared, usage.ru_maxrss / 2**20


def _module(name: str, *flags: str) -> list[str]:
    return [sys.executable, "-m", name, *flags]
