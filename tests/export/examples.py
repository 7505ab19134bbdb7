"""Random requests, and their parts."""

import io

import numpy as np
from PIL import Image


def random_request(config, count=((2, 0, 1), (0, 3, 0)), slots=3, queries=3, seed=0):
    """The inputs of a rollout, with random values in the padding."""
    rng, count, shapes = np.random.default_rng(seed), np.array(count, np.int32), config.data_shapes
    y = rng.integers(0, 256, (*count.shape, slots, *shapes["y"]), np.uint8)
    request = {
        "context_x": rng.random((*count.shape, slots, *shapes["x"]), np.float32),
        "context_y": y if len(shapes["y"]) > 1 else np.float32(y / 64 - 2),
        "context_count": count,
        "query_x": rng.random((*count.shape, queries, *shapes["x"]), np.float32),
        "seed": rng.integers(-(2**31), 2**31, (len(count), 2), np.int32),
    }
    action = rng.random((*count.shape, *shapes["action"]), np.float32)
    return request | ({"action": action} if action.size else {})


def context_at(request, t):
    """What `step` takes besides the state."""
    return {name: a[:, t] for name, a in request.items() if name not in ("seed", "query_x")}


def first_steps(request, length):
    return {name: a if name == "seed" else a[:, :length] for name, a in request.items()}


def with_length(request):
    rows, steps = request["context_count"].shape
    return request | {"length": np.full(rows, steps, np.int32)}


def png_file(image, **options):
    image.save(file := io.BytesIO(), **{"format": "PNG"} | options)
    return file.getvalue()


def as_png(request):
    pictures = request["context_y"]
    files = [png_file(Image.fromarray(p)) for p in pictures.reshape(-1, *pictures.shape[-3:])]
    return request | {"context_y": np.array(files, object).reshape(pictures.shape[:-3])}


def from_png(files):
    pictures = np.array([Image.open(io.BytesIO(file)) for file in files.flat])
    return pictures.reshape(*files.shape, *pictures.shape[1:])
