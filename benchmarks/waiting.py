"""What a user waits for: help, a first result, an export, loading, and a stream's step."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import measure
from benchmarks.scaling import Rows, exported
from snp_tf.support import pretrained

COMMANDS = [f"data_pipelines.{n}" for n in ("generate", "describe", "import_scenes", "to_npz")]
COMMANDS += [f"trainers.{n}" for n in ("tgqn", "snp", "evaluate", "reproduce", "forecast")]
COMMANDS += ["trainers.control", "export.saved_model", "export.weights"]
_FIRST_COMMANDS = [
    "trainers.tgqn --preset=multi_quick --steps=1 --episodes=12 --workdir=OUT",
    "trainers.snp --preset=gp_a --steps=1 --episodes=40 --workdir=OUT",
    "trainers.evaluate --pretrained=shapes --episodes=2 --samples=2 --output=OUT",
    "trainers.evaluate --pretrained=gp_a --episodes=2 --output=OUT",
    "export.saved_model --pretrained=shapes --output=OUT",
    "export.saved_model --pretrained=gp_a --output=OUT",
    "trainers.forecast --table=TABLE --time=month --workdir=OUT",
]
FIRST_COLUMNS = ["Command", "Whole, s", "`import tensorflow`, s", "Ratio"]
HELP_COLUMNS = ["Command", "`--help`, s"]
STREAM_COLUMNS = ["Model", "Export, s", "Through", "Load, s", "`step`, ms", "`render`, ms"]
STREAM_COLUMNS += ["Both: 99th percentile", "Both: early, late"]


def helping(_: Path) -> Rows:
    for command in COMMANDS:
        yield [f"`{command}`", measure.whole(command, "--help").seconds]


def first_results(folder: Path) -> Rows:
    """Whole commands on small inputs. The import is timed before and after each."""
    months = pd.date_range("2010-01-01", periods=150, freq="MS")
    sales = 100 + np.random.default_rng(0).normal(months.month * 3.0, 4)
    pd.DataFrame({"month": months, "sales": sales}).to_csv(folder / "table.csv", index=False)
    importing = [sys.executable, "-c", "import tensorflow"]
    floors = [min(measure.run(importing).seconds for _ in range(2))]
    for index, line in enumerate(_FIRST_COMMANDS):
        flags = line.replace("TABLE", f"{folder}/table.csv").replace("OUT", f"{folder}/{index}")
        seconds = measure.whole(*flags.split()).seconds
        floors.append(measure.run(importing).seconds)
        floor = np.mean(floors[-2:])
        yield [f"`{line}`", seconds, floor, f"{seconds / floor:.1f}"]


def streaming(folder: Path) -> Rows:
    """Medians over 1,050 steps. Early is steps 10-109, and late the last hundred."""
    for name in ("shapes", "cube", "multi", "tgqn_shapes", "gp_a"):
        export = exported(folder / name, pretrained.folder_of(name)).seconds
        for interface in measure.INTERFACES:
            figures = measure.in_python("latency", interface, folder / name)
            both = (laps := np.array(figures["laps"][10:])).sum(1)
            drift = f"{np.median(both[:100]):.1f}, {np.median(both[-100:]):.1f}"
            times = [*np.median(laps, 0), np.percentile(both, 99), drift]
            yield [f"`{name}`", export, interface, figures["loaded"], *times]
