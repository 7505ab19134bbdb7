"""Prints the median seconds of an export's rollout, as a program without snp-tf would see it.

    python benchmarks/time_rollout.py EXPORT/VERSION BATCH

An episode has 10 steps, with 1-4 context views at each of the first 5, and 70 queries.
"""

import statistics
import sys
import timeit

import numpy as np
import tensorflow as tf


def main(folder: str, batch: int) -> None:
    model = tf.saved_model.load(folder)
    serve = model.signatures["serving_default"]
    picture = serve.structured_input_signature[1]["context_y"].shape[3:]
    rng = np.random.default_rng(0)
    arrays = {
        "context_x": rng.random((batch, 10, 4, 2), np.float32),
        "context_y": rng.integers(0, 256, (batch, 10, 4, *picture), np.uint8),
        "context_count": np.tile(np.array([1, 2, 3, 4, 3] + [0] * 5, np.int32), (batch, 1)),
        "query_x": rng.random((batch, 10, 7, 2), np.float32),
        "seed": rng.integers(0, 100, (batch, 2), np.int32),
    }
    inputs = {name: tf.constant(array) for name, array in arrays.items()}
    _, *laps = timeit.repeat(lambda: serve(**inputs)["mean"].numpy(), number=1, repeat=4)
    print(statistics.median(laps))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
