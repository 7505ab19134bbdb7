"""Bad requests, through the C loader, which like the server checks no shape itself."""

import json
import re

import numpy as np
import pytest
from PIL import Image

from snp_tf.support.errors import refusal
from tests.export.examples import as_png, context_at, png_file, random_request, with_length
from tests.export.loader import INVALID_ARGUMENT, StatusError

NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (16, 16, 3), np.uint8))


@pytest.fixture(params=["tgqn", "snp"])
def exported(exports, request):
    return exports(request.param)


def good_requests(exported):
    """One for each signature."""
    request = random_request(exported.config)
    state = {"state": exported.serve("serving_default", **request)["state"]}
    requests = {
        "serving_default": request,
        "rollout": with_length(request),
        "start": {"seed": request["seed"]},
        "fork": state | {"seed": request["seed"]},
        "step": state | context_at(request, 0),
        "render": state | {"query_x": request["query_x"][:, 0]},
    }
    if request["context_y"].dtype == np.uint8:
        requests |= {f"{name}_png": as_png(requests[name]) for name in ("serving_default", "step")}
        requests["render_png"] = requests["render"]
    return requests


def complaint(serve, signature, request):
    with pytest.raises(StatusError) as caught:
        serve(signature, **request)
    assert caught.value.code == INVALID_ARGUMENT
    return str(refusal(str(caught.value)))


def with_first(array, value):
    array = array.copy()
    array.flat[0] = value
    return array


def test_every_wrong_shape_of_every_input_is_named(exported):
    for signature, request in good_requests(exported).items():
        for name, array in request.items():
            wrong_ranks = [
                np.asarray(array[0]),
                array[..., None],
                array.reshape(-1)[:1].reshape(()),
            ]
            for spoilt in wrong_ranks:
                found = complaint(exported.serve, signature, request | {name: spoilt})
                assert found.startswith(f"{name} must have the shape"), (signature, found)
            for axis in range(array.ndim):
                # Nothing else has M, or for `start` B.
                if (name, axis) != ("query_x", array.ndim - 2) and (signature, axis) != (
                    "start",
                    0,
                ):
                    spoilt = array.take([0], axis)
                    found = complaint(exported.serve, signature, request | {name: spoilt})
                    assert re.search(f"^{name} must|as in {name}", found), (signature, found)


@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_a_real_number_that_is_not_finite_is_named(exported, value):
    for signature, request in good_requests(exported).items():
        for name in (name for name, array in request.items() if array.dtype == np.float32):
            spoilt = request | {name: with_first(request[name], value)}
            found = complaint(exported.serve, signature, spoilt)
            assert found.startswith(f"{name} holds NaN or infinity.")


@pytest.mark.parametrize("count", [-1, 4, 2**31 - 1])
def test_counts_out_of_range(exported, count):
    for signature, request in good_requests(exported).items():
        if "context_count" in request:
            spoilt = request | {"context_count": with_first(request["context_count"], count)}
            assert "context_count must be between" in complaint(exported.serve, signature, spoilt)


@pytest.mark.parametrize("length", [0, 4])
def test_a_length_out_of_range(exports, length):
    config, _, serve = exports("snp")
    request = random_request(config) | {"length": np.int32([3, length])}
    assert complaint(serve, "rollout", request) == "length must be between 1 and T."


def test_finite_numbers_that_overflow_give_no_nan(exports):
    config, _, serve = exports("snp")
    request = random_request(config)
    request["context_y"][:] = 3e38
    assert "too large" in complaint(serve, "serving_default", request)


@pytest.mark.parametrize(
    ("place", "value", "cause"),
    [
        (-8, 0.5, "damaged"),
        (-7, 70000, "damaged"),
        (-4, -1, "damaged"),
        (-3, 40000, "damaged"),
        (-2, 1, "damaged"),
        (slice(20), 0, "damaged"),
        (-1, -1, "not made by this version"),
        (slice(None), 0, "not made by this version"),
    ],
)
def test_a_malformed_state(exported, place, value, cause):
    for signature, request in good_requests(exported).items():
        if "state" in request:
            state = request["state"].copy()
            state[1, place] = value
            found = complaint(exported.serve, signature, request | {"state": state})
            assert found.startswith("state ")
            assert cause in found


def test_requests_just_past_each_limit(exports):
    config, _, serve = exports("snp")
    limits = json.loads((serve.folder / "assets.extra/snp_tf.json").read_text())["limits"]

    def refused(batch=1, length=1, slots=0, queries=0):
        request = random_request(config, np.zeros((batch, length)), slots, queries)
        return complaint(serve, "serving_default", request)

    assert "context_count must have B from 1" in refused(batch=0)
    assert "context_count must have T from 1" in refused(length=0)
    assert f"B from 1 to {limits['B']}" in refused(batch=limits["B"] + 1)
    assert f"T from 1 to {limits['T']}" in refused(length=limits["T"] + 1)
    assert "context_x must have N from" in refused(slots=limits["N"] + 1)
    assert "query_x must have M from" in refused(queries=limits["M"] + 1)
    assert "must have B x T from" in refused(1000, limits["B x T"] // 1000 + 1)
    assert "query_x must have B x T x M" in refused(10, 10, queries=limits["B x T x M"] // 100 + 1)


def test_a_few_empty_strings_cannot_ask_for_many_pictures(exports):
    exported = exports("tgqn")
    request = good_requests(exported)["step_png"]
    slots = {"context_x": np.zeros((2, 10**5, 3), np.float32)}
    slots["context_y"] = np.full((2, 10**5), b"", object)
    assert "context_x must have B x N" in complaint(exported.serve, "step_png", request | slots)


@pytest.mark.parametrize(
    "file",
    [
        b"",
        png_file(NOISE)[:20],
        png_file(NOISE)[:200],
        png_file(NOISE)[:200] + b"\0" * 8 + png_file(NOISE)[208:],
        png_file(NOISE) + b"\0" * 10**5,
        png_file(NOISE, format="JPEG"),
        png_file(Image.new("1", (8000, 8000))),
        png_file(Image.new("RGB", (16, 15))),
        png_file(Image.new("RGBA", (16, 16), (9, 9, 9, 100))),
    ],
    ids=["empty", "header", "cut", "flipped", "long", "jpeg", "huge", "small", "transparent"],
)
def test_a_bad_png_is_named(exports, file):
    exported = exports("tgqn")
    for signature in ("serving_default_png", "step_png"):
        request = good_requests(exported)[signature]
        spoilt = request | {"context_y": with_first(request["context_y"], file)}
        assert "context_y" in complaint(exported.serve, signature, spoilt)


@pytest.mark.parametrize(
    "image",
    [*map(NOISE.convert, ["RGBA", "P", "L", "LA", "1"]), NOISE.quantize(4), NOISE.quantize(16)],
)
def test_a_png_of_any_opaque_kind_is_read(exports, image):
    config, _, serve = exports("tgqn")
    request = random_request(config, [[1]], slots=1)
    request["context_y"][:] = image.convert("RGB")
    files = request | {"context_y": np.full((1, 1, 1), png_file(image), object)}
    expected = serve("serving_default", **request)["state"]
    assert np.array_equal(serve("serving_default_png", **files)["state"], expected)
