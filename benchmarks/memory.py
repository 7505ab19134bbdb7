"""Samples a trainer's memory for a long time, and on a tenth of the data. Linux only.

python -m benchmarks.memory [--minutes=30]
"""

import dataclasses
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import measure
from snp_cli.command import Command
from snp_tf.support.settings import Settings, setting

_SPANS = 6


@dataclasses.dataclass(frozen=True)
class Options(Settings):
    minutes: float = setting(30.0, "Of training on the larger set. The smaller gets a sixth.", 1)


def resident_mib(folder: Path, episodes: int, minutes: float) -> np.ndarray:
    """Once a second from the first line of metrics on, with a checkpoint every 100 steps."""
    data, run = folder / f"data{episodes}", folder / f"run{episodes}"
    world = [f"--episodes={episodes}", "--views=8", "--image_size=32"]
    measure.whole("data_pipelines.generate", f"--output={data}", *world)
    flags = ["--preset=demo", "--warm_up_steps=0", "--steps=10000000", "--checkpoint_every=100"]
    flags += [f"--data={data}", f"--workdir={run}", f"--minutes={minutes}", "--decay_steps=0"]
    command, pages = [sys.executable, "-m", "trainers.tgqn", *flags], []
    with subprocess.Popen(command, stdout=sys.stderr) as child:
        while child.poll() is None:
            if (run / "metrics.jsonl").exists():
                pages.append(int(Path(f"/proc/{child.pid}/statm").read_text().split()[1]))
            time.sleep(1)
    if child.returncode:
        raise RuntimeError("Training failed.")
    return np.array(pages) * resource.getpagesize() / 2**20


def report(given: dict[str, Any]) -> None:
    minutes = Options.pick(given).minutes
    with tempfile.TemporaryDirectory() as scratch:
        for episodes, spans in [(20_000, _SPANS), (2_000, 1)]:
            samples = resident_mib(Path(scratch), episodes, minutes * spans / _SPANS)
            medians = ", ".join(f"{np.median(s):,.0f}" for s in np.array_split(samples, spans))
            print(
                f"{episodes:,} episodes, MiB by {minutes / _SPANS:g} minutes: {medians}", flush=True
            )


main = Command(__doc__, [Options], report)

if __name__ == "__main__":
    main()
