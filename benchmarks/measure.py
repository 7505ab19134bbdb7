"""Each measurement runs a command in a new process, so start-up and memory are its own."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

# The stock model server has no oneDNN.
INTERFACES = {
    "Python": ("python", "1"),
    "SavedModel": ("session", "1"),
    "SavedModel without oneDNN": ("session", "0"),
}


class Whole(NamedTuple):
    """A command from launch to exit. The peak is that of its largest process."""

    seconds: float
    peak_gib: float
    printed: str

    @property
    def figures(self) -> dict[str, Any]:
        return json.loads(self.printed.splitlines()[-1])


class Training(NamedTuple):
    """`start_up` is all that the command takes beside its steps, the last checkpoint included."""

    step: float
    start_up: float
    peak_gib: float


def whole(module: str, *flags: str, **environment: str) -> Whole:
    return run([sys.executable, "-m", module, *flags], **environment)


def run(command: list[str], **environment: str) -> Whole:
    launched = time.perf_counter()
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as log:
        child = subprocess.Popen(command, stdout=out, stderr=log, env=os.environ | environment)
        _, child.returncode, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - launched
        out.seek(0), log.seek(0)
        if child.returncode:
            raise RuntimeError(log.read())
        return Whole(seconds, usage.ru_maxrss / 2**20, out.read())


def training(workdir: Path, steps: int, *flags: str, trainer: str = "tgqn") -> Training:
    """The first line of metrics holds the tracing, and is left out of the mean step."""
    plan = f"--workdir={workdir}", f"--steps={steps}", f"--log_every={max(1, steps // 10)}"
    result = whole(f"trainers.{trainer}", *flags, *plan)
    _, *rows = map(json.loads, (workdir / "metrics.jsonl").read_text().splitlines())
    step = statistics.fmean(row["step_seconds"] for row in rows)
    return Training(step, result.seconds - steps * step, result.peak_gib)


def in_python(feature: str, interface: str, folder: Path | str, *sizes: int) -> dict[str, Any]:
    """The figures of `time_python`. A model's `folder` holds its `run` and its `export`."""
    kind, one_dnn = INTERFACES[interface]
    arguments = [feature, kind, str(folder), str(time.time()), *map(str, sizes)]
    return whole("benchmarks.time_python", *arguments, TF_ENABLE_ONEDNN_OPTS=one_dnn).figures
