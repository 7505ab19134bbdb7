import numpy as np
import pytest
import tensorflow as tf

from snp_tf.ops.decoding import predict
from snp_tf.saving.runs import Run


@pytest.mark.parametrize("count", [0, 21])
def test_queries_that_share_viewpoints_get_what_each_would_get_alone(count):
    _, model = Run.named("shapes").load_model()
    decoder, rng = model.decoder, np.random.default_rng(0)
    memory, z = model.initial_state(3)
    h, z = (
        rng.uniform(0, 1, start.shape).astype("f") for start in (model.dynamics.output(memory), z)
    )
    x = rng.random((5, 2), "f")[rng.integers(5, size=count)]
    owner = np.sort(rng.integers(3, size=count, dtype="i"))
    y = rng.random((count, *decoder.y_shape), "f")
    inputs = map(tf.constant, (h[None], z[None], x, owner, y))
    found = tf.function(predict, autograph=False)(decoder, *inputs)

    assert found["mean"].shape == y.shape
    for index, scene in enumerate(owner):
        alone = decoder.decode(h[scene, None], z[scene, None], tf.constant(x[index, None]), [0])
        np.testing.assert_allclose(found["mean"][index], alone.mean()[0], atol=1e-3)
        np.testing.assert_allclose(found["log_prob"][index], alone.log_prob(y[index])[0], 1e-4)
