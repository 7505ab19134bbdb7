"""Random requests, their parts, and comparisons of replies."""

import io

import numpy as np
import tensorflow as tf
from PIL import Image
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from tests.helpers import assert_close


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
    # An action may be a time, which must not go back.
    action.sort(axis=1)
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


def steps_taken(state):
    return state[:, -4].tolist()


def assert_same_reply(actual, expected):
    """A state's seed and fingerprint are large numbers, which would hide any other difference."""
    assert actual.keys() == expected.keys()
    for key, array in expected.items():
        if key == "state":
            integers = [*range(-8, -2), -1]
            assert np.array_equal(actual[key][:, integers], array[:, integers])
            assert_close(actual[key][:, :-8], array[:, :-8])
        elif key == "image_bytes":
            assert_close(from_png(actual[key]), from_png(array), 1e-3)
        else:
            assert_close(actual[key], array, name=key)


def assert_merging_changes_nothing(serve, signature, requests):
    for request, merged in zip(requests, serve.merged(signature, requests), strict=True):
        alone = serve(signature, **request)
        cropped = {key: merged[key][tuple(map(slice, alone[key].shape))] for key in merged}
        assert_same_reply(cropped, alone)


def assert_warms_up(serve):
    """Runs an export's warm-up requests, and returns the names of their signatures."""
    path, warmed = serve.folder / "assets.extra/tf_serving_warmup_requests", []
    for record in tf.data.TFRecordDataset(str(path)).as_numpy_iterator():
        request = PredictionLog.FromString(record).predict_log.request
        warmed.append(request.model_spec.signature_name)
        serve(warmed[-1], **{key: tf.make_ndarray(t) for key, t in request.inputs.items()})
    assert warmed
    return warmed
