"""A row's result is the same alone, beside other rows, and merged as a batching server merges."""

import numpy as np
import pytest

from tests.export.examples import (
    assert_merging_changes_nothing,
    assert_same_reply,
    first_steps,
    random_request,
    steps_taken,
    with_length,
)
from tests.helpers import assert_close

TIMED = pytest.param("timed", marks=pytest.mark.slow)


def drawn_request(config, rng):
    """Of any sizes. Each input may be all zeros, one number throughout, or zeros from a step on."""
    rows, steps, slots, queries = rng.integers(1, [4, 6, 4, 4])
    count = rng.integers(0, slots + 1, (rows, steps))
    request = random_request(config, count, slots, queries, rng.integers(2**31))
    shared = rng.choice(["zeros", "constant", "tail", "each its own"])
    for name in sorted(request.keys() - {"seed"}):
        array = request[name]
        kind = rng.choice(["zeros", "constant", "random"]) if shared == "each its own" else shared
        if kind in ("zeros", "constant"):
            array[:] = array.flat[0] if kind == "constant" else 0
        elif kind == "tail":
            array[:, steps // 2 :] = array.max() if name == "action" else 0
    return request


@pytest.mark.parametrize("name", ["snp", "np", "tgqn", TIMED])
def test_any_row_is_the_same_alone_beside_others_and_merged(exports, name):
    (config, _, serve), rng = exports(name), np.random.default_rng(0)
    for _ in range(10):
        requests = [drawn_request(config, rng) for _ in range(3)]
        for request in requests:
            together = serve("serving_default", **request)
            rows, steps = request["context_count"].shape
            assert steps_taken(together["state"]) == [steps] * rows
            assert_same_reply(serve("rollout", **with_length(request)), together)
            for row in (slice(index, index + 1) for index in range(rows)):
                alone = serve("serving_default", **{key: a[row] for key, a in request.items()})
                assert_same_reply({key: a[row] for key, a in together.items()}, alone)
        assert_merging_changes_nothing(serve, "rollout", list(map(with_length, requests)))


def test_steps_of_zeros_count_beside_a_row_that_ends_otherwise(exports):
    config, _, serve = exports("snp")
    request = random_request(config, [[0, 1] + [0] * 18, [1] * 20], slots=1, queries=1)
    for name in ("context_x", "context_y"):
        request[name][0, [0, *range(2, 20)]] = 0
    request["query_x"][:] = 0.5
    reply = serve("serving_default", **request)
    assert steps_taken(reply["state"]) == [20, 20]
    shown = serve("render", state=reply["state"], query_x=request["query_x"][:, -1])
    assert_close(shown["stddev"], reply["stddev"][:, -1])


@pytest.mark.parametrize("name", ["np", TIMED])
def test_a_length_stops_each_row_at_its_own_step(exports, name):
    config, _, serve = exports(name)
    request = random_request(config)
    state = serve("rollout", **request, length=np.int32([1, 2]))["state"]
    for row, length in enumerate([1, 2]):
        expected = serve("serving_default", **first_steps(request, length))["state"]
        assert_same_reply({"state": state[[row]]}, {"state": expected[[row]]})
