"""The exports and states that release 0.5.0 stored, and where an export may lie."""

import shutil

import numpy as np
import pytest
import tensorflow as tf

import snp_tf
from export import writer
from export.client import connect
from tests.export import stand_in
from tests.export.examples import random_request, steps_taken
from tests.export.loader import Loaded
from tests.helpers import assert_close, unpack_release


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    unpack_release("0.5.0", folder := tmp_path_factory.mktemp("stored"))
    return folder


def test_the_client_serves_it_and_python_resumes_its_states(stored):
    model, serve = snp_tf.load(stored / "run"), Loaded(stored / "export/1")
    request = random_request(model.config)
    expected = serve("serving_default", **request)
    with stand_in.serving(serve) as addresses:
        client = connect(addresses["grpc"])
        assert_close(client.rollout(**request).mean, expected["mean"])
        zeros = {name: 0 * array for name, array in request.items()}
        assert steps_taken(client.rollout(**zeros).state) == [3, 3]
    serve.close()
    shown = model.render(expected["state"], request["query_x"][:, -1])
    assert_close(shown.mean, expected["mean"][:, -1])


def test_a_folder_with_brackets_loads_and_tiles_turn_tf32_off_on_a_gpu(stored, monkeypatch):
    shutil.copytree(stored / "export", stored / "exp[1]")
    switched = []
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind=None: ["a GPU"])
    experimental = tf.config.experimental
    monkeypatch.setattr(experimental, "enable_tensor_float_32_execution", switched.append)
    state = writer.load(stored / "exp[1]").signatures["start"](seed=tf.constant([[1, 2]]))["state"]
    assert np.array_equal(state[0, -8:-2], [1, 0, 2, 0, 0, 0])
    assert switched == [False]
