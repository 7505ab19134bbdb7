"""The exports and states that release 0.5.0 stored, and where an export may lie."""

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


def test_the_client_serves_it_and_python_resumes_its_states(tmp_path):
    unpack_release("0.5.0", stored := tmp_path)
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


def test_a_folder_with_brackets_loads(tmp_path):
    unpack_release("0.5.0", tmp_path / "exp[1]")
    start = writer.load(tmp_path / "exp[1]/export").signatures["start"]
    assert np.array_equal(start(seed=tf.constant([[1, 2]]))["state"][0, -8:-4], [1, 0, 2, 0])


@pytest.mark.parametrize(("release", "expected"), [("0.1.0", [False]), ("0.5.0", [])])
def test_only_a_model_of_pictures_turns_tf32_off_on_a_gpu(tmp_path, monkeypatch, release, expected):
    unpack_release(release, tmp_path)
    switched = []
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind=None: ["a GPU"])
    experimental = tf.config.experimental
    monkeypatch.setattr(experimental, "enable_tensor_float_32_execution", switched.append)
    writer.load(tmp_path / "export")
    assert switched == expected
