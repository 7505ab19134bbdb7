"""Times a feature inside Python, and prints the figures as JSON.

    python -m benchmarks.time_python FEATURE python|session FOLDER LAUNCH_TIME SIZE...

`session` runs FOLDER/export/1 in a TensorFlow session, as a server does, but without the network.
`python` runs FOLDER/run through `snp_tf.load`. Start-up ends with the first result at size 1.
"""

import functools
import json
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import snp_tf

Work = Callable[[], Any]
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

    def _run(self, name: str, **inputs: np.ndarray) -> dict:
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
    if model.shapes["action"] != (0,):
        context["action"] = rng.random((*count.shape, *model.shapes["action"]), np.float32)
    query = {"query_x": rng.random((*count.shape, queries, *x), np.float32)}
    return context, query, {"seed": rng.integers(0, 100, (len(count), 2), np.int32)}


def _points(model: Any) -> tuple[int, int]:
    """A step takes 1 picture or 20 points, and a render makes 1 picture or 100 points."""
    return (1, 1) if len(model.shapes["y"]) > 1 else (20, 100)


def streaming(model: Any, streams: int) -> tuple[Work, Work]:
    points, queries = _points(model)
    context, query, seed = request(model, np.full(streams, points), queries)
    held = {"state": model.step(state=model.start(**seed), **context)}
    return (
        lambda: held.update(state=model.step(**held, **context)),
        lambda: model.render(**held, **query),
    )


def control(model: Any, streams: int) -> Work:
    """From a picture to the next action."""
    context, _, seed = request(model, np.ones(streams, int), 1)
    state = model.start(**seed)
    return lambda: model.act(state=model.step(state=state, **context))


def rollout(model: Any, steps: int) -> Work:
    points, queries = _points(model)
    context, query, seed = request(model, np.full((3, steps), points), queries)
    return lambda: model.rollout(**context, **query, **seed)


def reference_rollout(model: Any, batch: int) -> Work:
    """10 steps, with 1-4 context views at each of the first 5, and 70 queries."""
    context, query, seed = request(model, np.tile([1, 2, 3, 4, 3] + [0] * 5, (batch, 1)), 7)
    return lambda: model.rollout(**context, **query, **seed)


def write(_: str, episodes: int) -> Work:
    from data_pipelines.worlds.color_shapes import ColorShapes
    from data_pipelines.writer import write_episodes

    episode = ColorShapes(48).episode(np.random.default_rng(0), 9, 7)

    def work() -> None:
        with tempfile.TemporaryDirectory() as scratch, write_episodes(f"{scratch}/set") as writer:
            for _ in range(episodes):
                writer.add(episode["x"], episode["y"])

    return work


def read(folder: str, episodes: int) -> Work:
    """As training does: shuffled, decoded and split."""
    from data_pipelines.episodes import episode_set, reader, regimes

    data, split = episode_set.open_set(folder), regimes.SplitSettings()
    batches = reader.training_batches(data, split, min(episodes, 5), 0, 0, -(-episodes // 5))
    return lambda: sum(1 for _ in batches)


def forecast(folder: str, leads: int) -> Work:
    from trainers.forecasting.forecaster import Forecaster

    return functools.partial(Forecaster.load(folder).forecast, leads)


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


OF_MODELS: dict[str, Callable[[Any, int], Work]] = {
    "control": control,
    "rollout": rollout,
    "reference_rollout": reference_rollout,
    "step": lambda model, streams: streaming(model, streams)[0],
    "render": lambda model, streams: streaming(model, streams)[1],
}
OF_FOLDERS = {"write": write, "read": read, "forecast": forecast}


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
