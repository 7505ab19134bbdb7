"""Kills training, generation and export at random moments, and checks that nothing was lost.

    python -m benchmarks.kills [--kills=30] [--seed=0]

A third of the kills come just as a write begins, a third soon after, and a third at a random time
up to then.
"""

import contextlib
import dataclasses
import importlib
import itertools
import json
import multiprocessing
import os
import random
import signal
import tempfile
import time
from collections.abc import Callable
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from snp_cli.command import Command, import_tensorflow_quietly
from snp_tf.support.settings import Settings, setting

# Forks of one process that has imported TensorFlow start seconds sooner than new ones.
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["snp_tf", "trainers.training.launch", "export.writer"])
_TIMES = ("seconds", "step_seconds", "input_seconds")


@dataclasses.dataclass(frozen=True)
class Options(Settings):
    kills: int = setting(30, "Kills of each command.")
    seed: int = setting(0, "Seed of the delays.", 0)


class Outcome(NamedTuple):
    """The kills that cut a write short, and all that differs from an unbroken command's result."""

    cut_writes: int
    differences: list[str]


def start(module: str, flags: list[str], log: Path, **environment: str) -> BaseProcess:
    """Runs a command in a process of its own, with its output in `log`."""
    process = _FORKS.Process(target=_run, args=(module, flags, log, environment), daemon=True)
    process.start()
    return process


def _run(module: str, flags: list[str], log: Path, environment: dict[str, str]) -> None:
    os.environ.update(environment)
    with log.open("w") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    importlib.import_module(module).main(flags)


def finish(module: str, flags: list[str], log: Path) -> float:
    """Returns the seconds that it took."""
    began = time.perf_counter()
    (process := start(module, flags, log)).join()
    if process.exitcode:
        raise RuntimeError(log.read_text())
    return time.perf_counter() - began


def _broken_and_unbroken(
    module: str, flags: Callable[[Path], list[str]], drafts: str, folder: Path, options: Options
) -> int:
    """Makes `folder`/broken and /unbroken. `drafts` is the pattern of what is being written."""
    rng, log, broken = random.Random(options.seed), folder / "log", folder / "broken"
    folder.mkdir(exist_ok=True)
    whole = finish(module, flags(folder / "unbroken"), log)

    def is_writing(since: float) -> bool:
        with contextlib.suppress(FileNotFoundError):
            return any(path.stat().st_mtime > since for path in broken.glob(drafts))
        return False

    kills = cut_writes = 0
    for attempt in itertools.count():
        if kills == options.kills:
            break
        if attempt > 2 * options.kills:
            raise RuntimeError(f"{module} keeps finishing before it is killed.")
        began, process = time.time(), start(module, flags(broken), log)
        # So that the work outlasts the kills, no attempt goes far past its first write.
        patience = rng.uniform(0, whole / 2) if attempt % 3 == 2 else np.inf
        while process.is_alive() and not is_writing(began) and time.time() < began + patience:
            time.sleep(0.001)
        time.sleep(rng.uniform(0, 0.2 if attempt % 3 else 0.004))
        process.kill()
        process.join()
        if process.exitcode not in (0, -signal.SIGKILL):
            raise RuntimeError(log.read_text())
        kills, cut_writes = kills + bool(process.exitcode), cut_writes + is_writing(began)
    finish(module, flags(broken), log)
    return cut_writes


def training(folder: Path, options: Options, module: str = "trainers.tgqn") -> Outcome:
    """Checkpoints fall between the lines of metrics, and the rate and the KL weight change."""
    steps = 12 * options.kills
    common = ["--preset=smoke", f"--steps={steps}", f"--decay_steps={steps}", "--log_every=2"]
    common += ["--checkpoint_every=3", "--optimizer=muon", f"--kl_ramp_steps={steps // 2}"]
    cut_writes = _broken_and_unbroken(
        module, lambda run: [*common, f"--workdir={run}"], "checkpoints/*.draft", folder, options
    )
    return Outcome(cut_writes, _differences(folder, run_content))


def generation(folder: Path, options: Options) -> Outcome:
    common = [f"--episodes={200 * options.kills}", "--views=8"]
    cut_writes = _broken_and_unbroken(
        "data_pipelines.generate",
        lambda to: [*common, f"--output={to}"],
        "*.draft",
        folder,
        options,
    )
    return Outcome(cut_writes, _differences(folder, _files))


def export(folder: Path, options: Options, run: Path) -> Outcome:
    """An attempt that outran its kill has added a version, which must be as whole as the last."""
    cut_writes = _broken_and_unbroken(
        "export.saved_model",
        lambda to: [f"--workdir={run}", f"--output={to}"],
        "*.draft",
        folder,
        options,
    )

    def content(output: Path) -> dict[str, Any]:
        versions = [path for path in output.iterdir() if path.name.isdecimal()]
        others = {path.name for path in output.iterdir() if path not in versions}
        return {"versions": set(map(_exported, versions)), "other files": others}

    return Outcome(cut_writes, _differences(folder, content))


def run_content(run: Path) -> dict[str, Any]:
    """All that a run holds, but for its times."""
    import tensorflow as tf

    content: dict[str, Any] = {"drafts": list(run.rglob("*.draft"))}
    for kind in ("checkpoints", "best/checkpoints"):
        stored = tf.train.load_checkpoint(str(run / kind))
        for name, dtype in stored.get_variable_to_dtype_map().items():
            if dtype != tf.string:
                content[f"{kind}/{name}"] = stored.get_tensor(name).tobytes()
    rows = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return content | {"metrics": [row | dict.fromkeys(_TIMES) for row in rows]}


def _files(folder: Path) -> dict[str, Any]:
    return {path.name: hash(path.read_bytes()) for path in folder.iterdir()}


def _exported(version: Path) -> tuple:
    import tensorflow as tf

    state = tf.saved_model.load(str(version)).signatures["start"](seed=tf.constant([[1, 2]]))
    weights = (version / "variables/variables.data-00000-of-00001").stat().st_size
    return (
        state["state"].numpy().tobytes(),
        weights,
        *sorted(_files(version / "assets.extra").items()),
    )


def _differences(folder: Path, read: Callable[[Path], dict[str, Any]]) -> list[str]:
    broken, unbroken = read(folder / "broken"), read(folder / "unbroken")
    return [name for name in broken | unbroken if broken.get(name) != unbroken.get(name)]


def report(given: dict[str, Any]) -> None:
    options = Options.pick(given)
    import_tensorflow_quietly()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        outcomes = {
            "training": training(folder / "training", options),
            "generation": generation(folder / "generation", options),
            "export": export(folder / "export", options, folder / "training/unbroken"),
        }
    for name, (cut_writes, differences) in outcomes.items():
        print(f"{name}: {options.kills} kills, {cut_writes} in a write; differs in {differences}")
    if any(outcome.differences for outcome in outcomes.values()):
        raise SystemExit(1)


main = Command(__doc__, [Options], report)

if __name__ == "__main__":
    main()
