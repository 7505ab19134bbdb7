"""Times a model's functions, and prints the figures as JSON.

    python -m benchmarks.time_serving rollout|stream|throughput session|python FOLDER

`session` runs the export in FOLDER in a TensorFlow session, as a server does, but without the
network. `python` runs the run folder FOLDER through `snp_tf.load`. The model must take no actions.
"""

import json
import resource
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

import snp_tf

Figures = Iterator[tuple[str, float]]


class Session:
    """The methods of a `Predictor` that are timed."""

    def __init__(self, folder: str) -> None:
        self._session = tf.compat.v1.Session(graph=tf.Graph())
        with self._session.graph.as_default():
            graph = tf.compat.v1.saved_model.load(self._session, ["serve"], folder)
        self._signatures = graph.signature_def
        inputs = self._signatures["step"].inputs
        self.shapes = {
            name: tuple(dim.size for dim in inputs[f"context_{name}"].tensor_shape.dim[2:])
            for name in "xy"
        }

    def rollout(self, **inputs: np.ndarray) -> dict:
        return self._run("serving_default", inputs)

    def start(self, **inputs: np.ndarray) -> np.ndarray:
        return self._run("start", inputs)["state"]

    def step(self, **inputs: np.ndarray) -> np.ndarray:
        return self._run("step", inputs)["state"]

    def render(self, **inputs: np.ndarray) -> dict:
        return self._run("render", inputs)

    def _run(self, name: str, inputs: dict) -> dict:
        signature = self._signatures[name]
        feeds = {signature.inputs[key].name: array for key, array in inputs.items()}
        return self._session.run({key: t.name for key, t in signature.outputs.items()}, feeds)


def request(model: Any, count: np.ndarray, queries: int) -> tuple[dict, dict, dict]:
    """Random context with `count` points in each set, queries, and seeds."""
    rng, slots, (x, y) = np.random.default_rng(0), count.max(), map(model.shapes.get, "xy")
    values = rng.integers(0, 256, (*count.shape, slots, *y), np.uint8)
    context = {
        "context_x": rng.random((*count.shape, slots, *x), np.float32),
        "context_y": values if len(y) > 1 else np.float32(values / 255),
        "context_count": count.astype(np.int32),
    }
    query = {"query_x": rng.random((*count.shape, queries, *x), np.float32)}
    return context, query, {"seed": rng.integers(0, 100, (len(count), 2), np.int32)}


def streaming(model: Any, batch: int) -> tuple[Callable, Callable]:
    """A step with 1 picture or 20 points, and a render of 1 picture or 100 points."""
    points, queries = (1, 1) if len(model.shapes["y"]) > 1 else (20, 100)
    context, query, seed = request(model, np.full(batch, points), queries)
    held = {"state": model.start(**seed)}
    return (
        lambda: held.update(state=model.step(**held, **context)),
        lambda: model.render(**held, **query),
    )


def seconds(work: Callable) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def rollout(model: Any) -> Figures:
    """10 steps, with 1-4 context views at each of the first 5, and 70 queries."""
    for batch in (1, 4):
        context, query, seed = request(model, np.tile([1, 2, 3, 4, 3] + [0] * 5, (batch, 1)), 7)
        inputs = context | query | seed
        _, *laps = (seconds(lambda inputs=inputs: model.rollout(**inputs)) for _ in range(4))
        yield str(batch), float(np.median(laps))


def stream(model: Any) -> Figures:
    """One stream of 1,050 steps. "Step 10" is steps 10-109, and "step 1,000" steps 950-1,049."""
    work, laps, resident = streaming(model, 1), [], []
    for _ in range(1050):
        laps.append([1000 * seconds(part) for part in work])
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        resident.append(pages * resource.getpagesize() / 2**20)
    for name, times in zip(["step", "render"], np.transpose(laps), strict=True):
        yield f"{name}, median ms", np.median(times[10:])
        yield f"{name}, 99th percentile ms", np.percentile(times[10:], 99)
    for name, steps in [("10", slice(10, 110)), ("1,000", slice(950, None))]:
        yield f"step {name} and its render, ms", np.median(np.sum(laps, 1)[steps])
        yield f"memory at step {name}, MiB", np.median(resident[steps])


def throughput(model: Any) -> Figures:
    for batch in (1, 4, 16, 64):
        for name, work in zip(["steps", "renders"], streaming(model, batch), strict=True):
            work()
            laps = [seconds(work)]
            while sum(laps) < 1:
                laps.append(seconds(work))
            yield f"{name} a second at batch {batch}", batch / np.median(laps)


if __name__ == "__main__":
    measure = {"rollout": rollout, "stream": stream, "throughput": throughput}[sys.argv[1]]
    load: Callable = Session if sys.argv[2] == "session" else snp_tf.load
    print(json.dumps(dict(measure(load(sys.argv[3])))))
