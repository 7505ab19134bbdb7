"""Sequential Neural Processes on TensorFlow. `snp_tf.load(RUN)` gives a trained model.

Importing this package does not import TensorFlow, which reads the settings below only once.
"""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from snp_tf.inference.local import LocalPredictor

# oneDNN is off by default on AMD processors, and the CPU convolutions rely on its matrix products.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
os.environ.setdefault("KERAS_BACKEND", "tensorflow")


def load(run: str | os.PathLike) -> "LocalPredictor":
    """A run folder's newest checkpoint, as functions over NumPy arrays and ragged lists.

    A string such as "shapes" is the pretrained model of that name, unless it is a run folder here.
    """
    from snp_tf.inference.local import LocalPredictor
    from snp_tf.saving.runs import Run

    return LocalPredictor(*Run.named(run).load_model())
