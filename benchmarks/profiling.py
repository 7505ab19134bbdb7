"""Where a training step and a rollout of `shapes_reference` spend their time, at batch 1.

Run as `python -m benchmarks.profiling WORK`, it does the work, and oneDNN lists its products.
"""

import collections
import json
import math
import re
import sys
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks import measure, workloads
from benchmarks.scaling import Rows

# An operation, named like "scope/name:Type", is of the first kind that it matches.
KINDS = {
    "Tiling products": "tiling[^/]*:.*MatMul",
    "Products with kernels": ":.*(MatMul|Conv2D)",
    "Transposes": ":.*Transpose",
    "The rest": "",
}
COLUMNS = ["Work", "GFLOP", "GFLOP/s", "The machine's GFLOP/s", "Share of it", *KINDS]
_MARK, _SIDE = "Counting.", 2048


def profile(_: Path) -> Rows:
    for work in ("training", "rollout"):
        result = measure.whole("benchmarks.profiling", work, ONEDNN_VERBOSE="1")
        figures, counted = result.figures, result.printed.split(_MARK)[1]
        gflop = sum(map(_operations, re.findall(r",exec,.*,([^,]+),[^,]+\n", counted))) / 1e9
        rate, most, times = gflop / figures["seconds"], figures["most"], figures["times"]
        shares = [f"{times[kind] / sum(times.values()):.0%}" for kind in KINDS]
        yield [work, gflop, rate, most, f"{rate / most:.0%}", *shares]


def _operations(problem: str) -> int:
    """Of a product that oneDNN describes like "64x96x128:64x128x512". Others count for nothing."""
    if not re.fullmatch(r"[\dx]+:[\dx]+", problem):
        return 0
    (*a, rows, inner), (*b, _, columns) = (map(int, s.split("x")) for s in problem.split(":"))
    return 2 * math.prod(map(max, a, b, strict=True)) * rows * inner * columns


def _prepared(name: str, scratch: Path) -> Callable[[], Any]:
    from data_pipelines import worlds
    from data_pipelines.episodes import generation, reader, regimes
    from snp_tf.inference.local import LocalPredictor
    from snp_tf.models.paper.config import PaperConfig
    from trainers.training import cluster, learner, settings

    config = PaperConfig(canvas_feedback=False)
    if name == "rollout":
        return workloads.reference_rollout(LocalPredictor(config, config.build()), 1)
    data = generation.GeneratedSet(scratch, worlds.WorldSettings(episodes=2, views=8))
    parts = list(reader.training_batches(data, regimes.SplitSettings(), 1, 0, 0, 1))
    training = settings.TrainingSettings(batch_size=1)
    student = learner.Learner(config.build, training, cluster.Cluster().strategy)
    return lambda: student.update(parts)


def _times_by_kind(scratch: Path) -> dict[str, int]:
    from tensorflow.tsl.profiler.protobuf.xplane_pb2 import XSpace

    times: dict[str, int] = collections.Counter()
    for plane in XSpace.FromString(next(scratch.rglob("*.xplane.pb")).read_bytes()).planes:
        for event in (event for line in plane.lines for event in line.events):
            name = plane.event_metadata[event.metadata_id].name
            if re.fullmatch(r"[^:]+:\w+", name):
                kind = next(kind for kind, pattern in KINDS.items() if re.search(pattern, name))
                times[kind] += event.duration_ps
    return times


def main(name: str, scratch: Path) -> dict[str, Any]:
    import tensorflow as tf

    (work := _prepared(name, scratch))()
    seconds = timeit.timeit(work, number=2) / 2
    print(_MARK, flush=True)
    with tf.profiler.experimental.Profile(str(scratch)):
        work()
    print(_MARK, flush=True)
    square = tf.random.normal([_SIDE, _SIDE])
    most = 2e-9 * _SIDE**3 / min(timeit.repeat(lambda: square @ square, number=1, repeat=10))
    return {"seconds": seconds, "most": most, "times": _times_by_kind(scratch)}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(main(sys.argv[1], Path(folder))))
