import json
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

from export import writer
from snp_tf.rollout import rollout
from snp_tf.weights import named_weights
from tests.helpers import CONFIGS, assert_close, assert_differs, random_episode, random_model

STRANGER = """
import sys
import numpy as np
import tensorflow as tf

model = tf.saved_model.load(sys.argv[1])
inputs = {name: tf.constant(value) for name, value in np.load("request.npz").items()}
np.savez("reply.npz", **model.signatures["serving_default"](**inputs))
assert not {"snp_tf", "export", "tensorflow_probability"} & set(sys.modules)
"""


@pytest.fixture(scope="module", params=CONFIGS.values(), ids=CONFIGS)
def config(request):
    return request.param


@pytest.fixture(scope="module")
def model(config):
    model = random_model(config)
    model.encoder.chunk_size = model.decoder.chunk_size = 4
    # So that a leak of any of these into the export would show.
    for name, weight in named_weights(model).items():
        if name.startswith(("evidence.", "latent.posterior.")):
            weight.assign(tf.fill(weight.shape, np.nan))
    return model


@pytest.fixture(scope="module")
def folder(config, model, tmp_path_factory):
    output = tmp_path_factory.mktemp("export")
    for name in ("2", "9", "notes"):
        (output / name).mkdir()
    return writer.write(config, model, output)


@pytest.fixture(scope="module")
def serve(folder):
    loaded = tf.saved_model.load(folder)
    return lambda inputs: loaded.signatures["serving_default"](**inputs)


@pytest.fixture
def inputs(config):
    (x, y, count), target, action = random_episode(config)
    context = {"context_x": x, "context_y": y, "context_count": count}
    actions = {"action": action} if action.shape[-1] else {}
    return context | actions | {"query_x": target.x, "seed": tf.constant([[1, 2], [-1, 5]])}


def test_the_export_equals_the_rollout_in_a_process_without_the_project(
    config, model, folder, inputs, tmp_path
):
    np.savez(tmp_path / "request.npz", **inputs)
    subprocess.run([sys.executable, "-I", "-c", STRANGER, folder], cwd=tmp_path, check=True)
    (context, _, action), reply = random_episode(config), np.load(tmp_path / "reply.npz")
    expected = rollout(model, context, action, inputs["query_x"], inputs["seed"])
    if context.y.dtype == tf.uint8:
        assert set(reply) == {"mean", "state"}
        assert_close(reply["mean"], np.clip(expected.mean, 0, 1))
    else:
        assert_close(reply["mean"], expected.mean)
        assert_close(reply["stddev"], expected.stddev)


def test_versions_count_up_and_leave_no_draft(folder):
    assert {path.name for path in folder.parent.iterdir()} == {"2", "9", "10", "notes"}
    description = json.loads((folder / "assets.extra/snp_tf.json").read_text())
    assert (description["format"], description["version"]) == ("snp-tf export", 1)


def test_the_export_holds_no_posterior_weight(folder):
    stored = tf.train.load_checkpoint(folder / "variables/variables")
    names = [
        name for name, kind in stored.get_variable_to_dtype_map().items() if kind == tf.float32
    ]
    assert names
    assert all(np.isfinite(stored.get_tensor(name)).all() for name in names)


def test_a_row_depends_on_itself_and_its_seed_alone(serve, inputs):
    together = serve(inputs)
    row = {name: value[1:] for name, value in inputs.items()}
    for name, value in serve(row).items():
        assert_close(value, together[name][1:])
    shorter = {name: value if name == "seed" else value[:, :2] for name, value in row.items()}
    shorter["query_x"] = shorter["query_x"][:, :, :1]
    assert_close(serve(shorter)["mean"], together["mean"][1:, :2, :1])
    assert_differs(serve(row | {"seed": row["seed"] + 1})["mean"], together["mean"][1:])


def test_the_state_ends_with_the_seed_and_the_step(serve, inputs):
    assert serve(inputs)["state"][1, -6:].numpy().tolist() == [65535, 65535, 5, 0, 3, 0]


def test_no_context_at_all(serve, inputs):
    blind = inputs | {"context_count": 0 * inputs["context_count"]}
    no_slots = blind | {name: blind[name][:, :, :0] for name in ("context_x", "context_y")}
    assert_close(serve(no_slots)["mean"], serve(blind)["mean"])
    assert_differs(serve(blind)["mean"], serve(inputs)["mean"])


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("context_count", lambda count: count + 1),
        ("context_count", lambda count: count - 1),
        ("context_y", lambda y: y[:, :, :2]),
        ("query_x", lambda x: x[:, :2]),
        ("action", lambda action: action[:1]),
        ("seed", lambda seed: seed[:1]),
    ],
)
def test_inputs_that_disagree_are_named(serve, inputs, name, spoil):
    if name not in inputs:
        pytest.skip("This model takes no actions.")
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"{name} (must|disagrees)"):
        serve(inputs | {name: spoil(inputs[name])})
