"""The calls that `time_python` times. Each is made for a model or a folder, and for a size."""

import functools
import os
import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np

Work = Callable[[], Any]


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


def tracks(model: Any, steps: int) -> Work:
    context, _, seed = request(model, np.ones((3, steps), int), 1)
    return lambda: model.tracks(**context, **seed)


def latents(model: Any, steps: int) -> Work:
    context, _, seed = request(model, np.full((3, steps), _points(model)[0]), 1)
    return lambda: model.latents(**context, **seed)


def log_likelihood(model: Any, steps: int) -> Work:
    """Of the context itself, over 7 samples."""
    context, _, seed = request(model, np.full((3, steps), _points(model)[0]), 1)
    targets = {f"target_{name}": context[f"context_{name}"] for name in "xy"}
    return lambda: model.log_likelihood(**context, **targets, **seed, samples=7)


def table_rollout(model: Any, steps: int) -> Work:
    """A table without places, read at every other step and forecast at all."""
    hours = np.arange(steps, dtype=np.float32)[None, :, None]
    x, y = np.zeros((1, steps, 1, 1), np.float32), 12 + np.sin(hours[..., None] * np.pi / 12)
    count, seed = np.int32(hours[..., 0] % 2 == 0), np.zeros((1, 2), np.int32)
    context = {"context_x": x, "context_y": y, "context_count": count, "action": hours}
    return lambda: model.rollout(**context, query_x=x, seed=seed)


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


def _curves(episodes: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 9, (episodes, 7, 13, 1))
    return x.astype("f"), np.sin(x + rng.uniform(0, 6, (episodes, 1, 1, 1))).astype("f")


def train_on_arrays(_: str, episodes: int) -> Work:
    """The whole call, with one update for every ten episodes."""
    from trainers import train

    x, y = _curves(max(episodes, 2))

    def work() -> None:
        with tempfile.TemporaryDirectory() as scratch:
            train(x, y, workdir=scratch, regime=[4, 4, 4], steps=1 + episodes // 10)

    return work


def keras_fit(_: str, episodes: int) -> Work:
    """One epoch, in batches of ten."""
    import keras
    import tensorflow as tf

    from snp_tf.episode import Episode, Sets
    from snp_tf.models.regression.config import RegressionConfig
    from trainers import KerasModel

    (x, y), ones = _curves(episodes), np.ones((episodes, 7), np.int32)
    sets = (Sets(x[:, :, i:j], y[:, :, i:j], (j - i) * ones) for i, j in [(0, 4), (4, 13)])
    data = tf.data.Dataset.from_tensor_slices(Episode(next(sets), next(sets), x[:, :, 0, :0]))
    (model := KerasModel(RegressionConfig())).compile(keras.optimizers.Adam())
    model.fit(batches := data.batch(10), verbose=0, shuffle=False)
    return lambda: model.fit(batches, verbose=0, shuffle=False)


@functools.cache
def _forecaster(folder: str) -> Any:
    from trainers.forecasting import Forecaster

    return Forecaster.load(folder)


def fill_gaps(folder: str, hours: int) -> Work:
    """`folder` has runs that are named by their hours. This takes the first that is as long."""
    runs = [int(name) for name in os.listdir(folder) if name.isdecimal()]
    return _forecaster(f"{folder}/{min(run for run in runs if run >= hours)}").fill_gaps


OF_MODELS: dict[str, Callable[[Any, int], Work]] = {
    "control": control,
    "rollout": rollout,
    "reference_rollout": reference_rollout,
    "table_rollout": table_rollout,
    "step": lambda model, streams: streaming(model, streams)[0],
    "render": lambda model, streams: streaming(model, streams)[1],
    "tracks": tracks,
    "latents": latents,
    "log_likelihood": log_likelihood,
}
OF_FOLDERS: dict[str, Callable[[str, int], Work]] = {
    "write": write,
    "read": read,
    "train": train_on_arrays,
    "keras_fit": keras_fit,
    "forecast": lambda folder, leads: lambda: _forecaster(folder).forecast(leads),
    "sample": lambda folder, paths: lambda: _forecaster(folder).sample(24, paths),
    "anomalies": lambda folder, steps: lambda: _forecaster(folder).anomalies(latest=steps),
    "fill_gaps": fill_gaps,
}
