"""Writes a model as the next version in a folder that TensorFlow Serving can watch."""

import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

import tensorflow as tf

from export import warmup
from export.description import describe
from export.signatures import signatures
from snp_tf.configs import Config
from snp_tf.inference.functions import Functions
from snp_tf.process import Process
from snp_tf.support.files import Format, replacing

FORMAT = Format("snp-tf export", version=1)
_SERVER_CONFIGS = Path(__file__).with_name("configs")


def write(config: Config, model: Process, output: Path, notes: Iterable[Path] = ()) -> Path:
    """`notes` are copied for clients to read. Returns the version's folder, once it is whole."""
    functions = Functions(config, model)
    offered = signatures(functions)
    concrete = {name: signature.function for name, signature in offered.items()}
    # Holding only the variables that are read keeps Keras and the posterior out of the export.
    module = tf.Module()
    module.weights = list({v.ref(): v for f in concrete.values() for v in f.variables}.values())

    output.mkdir(parents=True, exist_ok=True)
    # A server takes any folder named by a number for a version at once.
    with tempfile.TemporaryDirectory(prefix=".draft", dir=output) as scratch:
        draft = Path(scratch) / "model"
        tf.saved_model.save(module, str(draft), concrete)
        extra = draft / "assets.extra"
        extra.mkdir()
        for note in notes:
            shutil.copy(note, extra)
        FORMAT.write(extra / "snp_tf.json", describe(functions, offered))
        warmup.write(extra / "tf_serving_warmup_requests", offered, config.data_shapes["y"])
        _add_server_configs(output)
        return draft.rename(output / str(max(versions(output), default=0) + 1))


def versions(output: Path) -> list[int]:
    return [int(path.name) for path in output.iterdir() if path.name.isdecimal()]


def _add_server_configs(output: Path) -> None:
    """Those that are there already may have been edited, and stay."""
    for template in _SERVER_CONFIGS.iterdir():
        if not (output / template.name).exists():
            with replacing(output / template.name) as draft:
                shutil.copyfile(template, draft)
