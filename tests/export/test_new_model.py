"""A model that the export has never heard of, with an extra output and a very large state."""

import json
import pickle
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

from export import writer
from export.client import connect
from snp_tf.episode import Sets
from snp_tf.inference.local import LocalPredictor
from snp_tf.layers import clocks, regression, set_mlp, sums
from snp_tf.process import Process
from snp_tf.rollout import rollout
from snp_tf.support.errors import UserError
from tests.export import stand_in
from tests.export.examples import assert_warms_up, random_request, steps_taken
from tests.export.loader import Loaded
from tests.helpers import CONFIGS, assert_close

CONFIG, WIDTH, LEVELS = CONFIGS["snp"], 4, [0.05, 0.5, 0.95]


class QuantileDecoder(regression.MLPDecoder):
    def __init__(self):
        super().__init__(2, 3, WIDTH)
        self.extra_outputs = {"quantiles": (3, len(LEVELS))}
        self.conventions = {"quantiles": "Of y, at 5%, 50% and 95%."}

    def decode(self, h, z, x, owner):
        p = super().decode(h, z, x, owner)
        p.quantiles = lambda: tf.stack([p.distribution.quantile(q) for q in LEVELS], -1)
        return p


class DelayLine(keras.layers.Layer):
    """`Dynamics` that remember the last `size` codes, and whose h mixes the newest two."""

    def __init__(self, size):
        super().__init__()
        self.size = size

    def initial_state(self, batch):
        return tf.zeros([batch, self.size, 2 * WIDTH])

    def drive(self, context, action):
        return set_mlp.average(context, paths=2)

    def step(self, drive, z, memory):
        return tf.concat([drive[:, None], memory[:, :-1]], 1)

    def output(self, memory):
        return memory[:, 0] + 0.5 * memory[:, 1]


def new_model(memory):
    keras.utils.set_random_seed(0)
    encoder, other = (set_mlp.SetMLP(5, WIDTH, layers=2) for _ in range(2))
    latent = regression.GaussianLatent(WIDTH, recurrent=False)
    parts = DelayLine(memory), sums.steps_so_far, latent, QuantileDecoder()
    return Process(clocks.NoClock(), encoder, *parts, context_encoder=other)


def direct(model, request):
    context = Sets(*(tf.constant(request[f"context_{field}"]) for field in Sets._fields))
    action = tf.zeros([*context.count.shape, 0])
    return rollout(model, context, action, *(tf.constant(request[k]) for k in ("query_x", "seed")))


def assert_quantiles_fit(prediction):
    mean, stddev = (np.asarray(a)[..., None] for a in (prediction.mean, prediction.stddev))
    assert_close(prediction.quantiles, mean + stddev * [-1.644854, 0, 1.644854])


@pytest.mark.slow
def test_an_extra_output_reaches_every_caller(tmp_path):
    model, request = new_model(memory=2), random_request(CONFIG)
    assert_quantiles_fit(expected := direct(model, request))
    serve = Loaded(Path(writer.write(CONFIG, model, tmp_path)))
    description = json.loads((serve.folder / "assets.extra/snp_tf.json").read_text())
    outputs = description["signatures"]["render"]["outputs"]
    assert outputs["quantiles"]["shape"] == ["B", "M", 3, 3]
    assert description["conventions"]["quantiles"] == "Of y, at 5%, 50% and 95%."
    with stand_in.serving(serve) as addresses:
        for predictor in [LocalPredictor(CONFIG, model), *map(connect, addresses.values())]:
            assert_close(predictor.rollout(**request).quantiles, expected.quantiles)
            shown = predictor.session(0, samples=2).render(request["query_x"][0, 0, :1])
            assert shown.quantiles.shape == (2, 1, 3, 3)
            assert_quantiles_fit(pickle.loads(pickle.dumps(shown)))
            ragged = predictor.render(predictor.start([[0, 0], [0, 1]]), [[[0, 0]], []]).quantiles
            assert np.isfinite(ragged).all((1, 2, 3)).tolist() == [True, False]
    serve.close()


@pytest.mark.slow
def test_a_state_of_two_million_numbers(tmp_path):
    """Two rows of it fit 15 steps into a span, so this rollout takes three."""
    model = new_model(memory=2**18)
    request = random_request(CONFIG, np.random.default_rng(0).integers(0, 4, (2, 40)))
    serve = Loaded(Path(writer.write(CONFIG, model, tmp_path)))
    assert_warms_up(serve)
    reply, expected = serve("rollout", **request, length=np.int32([40, 17])), direct(model, request)
    serve.close()
    assert steps_taken(reply["state"]) == [40, 17]
    assert_close(reply["mean"][0], expected.mean[0])

    local = LocalPredictor(CONFIG, model)
    shown = local.render(reply["state"], request["query_x"][[0, 1], [39, 16]])
    assert_close(shown.mean, expected.mean.numpy()[[0, 1], [39, 16]])
    damaged = reply["state"].copy()
    damaged[0, 10**6] = 0.01
    with pytest.raises(UserError, match="state is damaged"):
        local.render(damaged, request["query_x"][:, 0])
    with pytest.raises(UserError, match="B from 1 to 31"):
        local.start(0, samples=4096)
