"""What a user waits for: a command's help, an export, loading, and one step of a stream."""

from pathlib import Path

import numpy as np

from benchmarks import measure
from benchmarks.scaling import Rows, exported
from snp_tf.support import pretrained

COMMANDS = [f"data_pipelines.{n}" for n in ("generate", "describe", "import_scenes", "to_npz")]
COMMANDS += [f"trainers.{n}" for n in ("tgqn", "snp", "evaluate", "reproduce", "forecast")]
COMMANDS += ["trainers.control", "export.saved_model", "export.weights"]
HELP_COLUMNS = ["Command", "`--help`, s"]
STREAM_COLUMNS = ["Model", "Export, s", "Through", "Load, s", "`step`, ms", "`render`, ms"]
STREAM_COLUMNS += ["Both: 99th percentile", "Both: early, late"]


def helping(_: Path) -> Rows:
    for command in COMMANDS:
        yield [f"`{command}`", measure.whole(command, "--help").seconds]


def streaming(folder: Path) -> Rows:
    """Medians over 1,050 steps. Early is steps 10-109, and late the last hundred."""
    for name in ("shapes", "cube", "multi", "gp_a"):
        export = exported(folder / name, pretrained.folder_of(name)).seconds
        for interface in measure.INTERFACES:
            figures = measure.in_python("latency", interface, folder / name)
            both = (laps := np.array(figures["laps"][10:])).sum(1)
            drift = f"{np.median(both[:100]):.1f}, {np.median(both[-100:]):.1f}"
            times = [*np.median(laps, 0), np.percentile(both, 99), drift]
            yield [f"`{name}`", export, interface, figures["loaded"], *times]
