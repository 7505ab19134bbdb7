"""Writes a model as the next version in a folder that TensorFlow Serving can watch."""

import dataclasses
import tempfile
from pathlib import Path

import tensorflow as tf

from export.signatures import serving_default
from snp_tf.configs import Config
from snp_tf.layers.hoisting import hoisted, substituted
from snp_tf.process import Process
from snp_tf.support.files import Format

FORMAT = Format("snp-tf export", version=1)


def write(config: Config, model: Process, output: Path) -> Path:
    """Returns the new version's folder, which appears only once it is whole."""
    # Kernels are stored transformed, so that no request pays for that.
    with hoisted(model) as derived:
        frozen = {
            layer: tf.nest.map_structure(lambda value: tf.Variable(value, trainable=False), values)
            for layer, values in derived.items()
        }
    with substituted(frozen):
        signature = serving_default(config, model)
    # Holding only the variables that are read keeps Keras and the posterior out of the export.
    module = tf.Module()
    module.weights = list(signature.variables)

    output.mkdir(parents=True, exist_ok=True)
    # A server takes any folder named by a number for a version at once.
    with tempfile.TemporaryDirectory(prefix=".draft", dir=output) as scratch:
        draft = Path(scratch) / "model"
        tf.saved_model.save(module, str(draft), {"serving_default": signature})
        (draft / "assets.extra").mkdir()
        FORMAT.write(draft / "assets.extra" / "snp_tf.json", {"model": dataclasses.asdict(config)})
        return draft.rename(output / str(max(versions(output), default=0) + 1))


def versions(output: Path) -> list[int]:
    return [int(path.name) for path in output.iterdir() if path.name.isdecimal()]
