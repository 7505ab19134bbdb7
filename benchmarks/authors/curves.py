"""Times their regression SNP on task (a). It was written for TensorFlow 1, whose names it is lent.

TF_USE_LEGACY_KERAS=1 python benchmarks/authors/curves.py CHECKOUT
"""

import importlib
import json
import sys
import time
import timeit
from types import SimpleNamespace

launched = time.perf_counter()

import tensorflow as tf
import tensorflow_probability as tfp

_STEPS = 200


def main(checkout: str) -> dict[str, float]:
    (old := tf.compat.v1).disable_v2_behavior()
    lost = {
        "contrib": SimpleNamespace(distributions=tfp.distributions, rnn=old.nn.rnn_cell),
        "layers": SimpleNamespace(dense=lambda x, n, **more: old.layers.dense(x, int(n), **more)),
    }
    sys.path.insert(0, f"{checkout}/snp")
    networks, curves = map(importlib.import_module, ["model", "gp"])
    for module in (networks, curves):
        vars(module)["tf"] = SimpleNamespace(**vars(old) | lost)
    # NumPy no longer sums tensors.
    vars(networks)["np"] = SimpleNamespace(**vars(networks.np) | {"sum": sum})

    task = {"len_seq": 20, "len_given": 10, "len_gen": 0, "l1_vel": 0.03, "temporal": True}
    data = curves.GPCurvesReader(16, 50, testing=False, **task).generate_temporal_curves()
    pooling, layers = networks.Attention("identity", None, "uniform"), [128] * 4
    model = networks.TemporalLatentModel(layers, 128, [128, 128, 2], layers, pooling)
    loss = model(data.query, data.num_total_points, data.num_context_points, data.target_y, True)[4]
    update = old.train.AdamOptimizer(1e-4).minimize(loss)
    with old.Session() as session:
        for operation in (old.global_variables_initializer(), update):
            session.run(operation)
        start_up = time.perf_counter() - launched
        step = timeit.timeit(lambda: session.run(update), number=_STEPS) / _STEPS
    return {"start_up": start_up, "step": step}


if __name__ == "__main__":
    print(json.dumps(main(sys.argv[1])))
