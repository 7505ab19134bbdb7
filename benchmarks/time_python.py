"""Times a feature inside Python, and prints the figures as JSON.

    python -m benchmarks.time_python FEATURE python|session FOLDER LAUNCH_TIME SIZE...

`session` runs FOLDER/export/1 in a TensorFlow session, as a server does, but without the network.
`python` runs FOLDER/run through `snp_tf.load`. Start-up ends with the first result at size 1.
"""

import functools
import json
import resource
import sys
import time
from typing import Any

import numpy as np

import snp_tf
from benchmarks.workloads import OF_FOLDERS, OF_MODELS, Work, streaming

_STREAM_STEPS = 1050


class Session:
    """The methods of a `Predictor` that are timed."""

    def __init__(self, folder: str) -> None:
        import tensorflow as tf

        self._session = tf.compat.v1.Session(graph=tf.Graph())
        with self._session.graph.as_default():
            graph = tf.compat.v1.saved_model.load(self._session, ["serve"], folder)
        self._signatures = graph.signature_def
        dimensions = {n: t.tensor_shape.dim for n, t in self._signatures["step"].inputs.items()}
        self.shapes = {n: tuple(d.size for d in dimensions[f"context_{n}"][2:]) for n in "xy"}
        self.shapes["action"] = (dimensions["action"][1].size if "action" in dimensions else 0,)
        self.rollout = functools.partial(self._run, "serving_default")
        self.render = functools.partial(self._run, "render")

    def start(self, **inputs: np.ndarray) -> np.ndarray:
        return self._run("start", **inputs)["state"]

    def step(self, **inputs: np.ndarray) -> np.ndarray:
        return self._run("step", **inputs)["state"]

    def act(self, **inputs: np.ndarray) -> np.ndarray:
        return self._run("act", **inputs)["action"]

    def tracks(self, seed: np.ndarray, **inputs: np.ndarray) -> dict:
        """Of one sample for each row."""
        rows, steps = inputs["context_count"].shape
        counts = {"length": np.full(rows, steps), "sample_count": np.ones(rows)}
        return self._run("tracks", seed=seed[:, None], **counts, **inputs)

    def _run(self, name: str, **inputs: np.ndarray) -> dict:
        signature = self._signatures[name]
        feeds = {signature.inputs[key].name: array for key, array in inputs.items()}
        return self._session.run({key: t.name for key, t in signature.outputs.items()}, feeds)


def seconds(work: Work) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def typical_seconds(work: Work) -> float:
    """The median after a warm-up, unless one call takes so long that it needs neither."""
    if (first := seconds(work)) > 12:
        return first
    laps = [seconds(work)]
    while sum(laps) < 1 or (len(laps) < 3 and sum(laps) < 12):
        laps.append(seconds(work))
    return float(np.median(laps))


def latency(model: Any) -> dict[str, Any]:
    """Milliseconds of each step and render of one stream."""
    work = streaming(model, 1)
    return {"laps": [[1000 * seconds(part) for part in work] for _ in range(_STREAM_STEPS)]}


def main(feature: str, kind: str, folder: str, launched: str, *sizes: str) -> dict[str, Any]:
    subject: Any = folder
    if feature not in OF_FOLDERS:
        subject = (
            Session(f"{folder}/export/1") if kind == "session" else snp_tf.load(f"{folder}/run")
        )
    if feature == "latency":
        return {"loaded": time.time() - float(launched)} | latency(subject)
    prepare = (OF_MODELS | OF_FOLDERS)[feature]
    prepare(subject, 1)()
    figures: dict[str, Any] = {
        "start_up": time.time() - float(launched),
        "seconds": [],
        "peaks": [],
    }
    for size in sizes:
        figures["seconds"].append(typical_seconds(prepare(subject, int(size))))
        figures["peaks"].append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20)
    return figures


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
