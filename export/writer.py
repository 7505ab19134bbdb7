"""Writes a model as the next version in a folder that TensorFlow Serving can watch."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import tensorflow as tf

from export import warmup
from export.description import describe
from export.signatures import signatures
from snp_tf.inference.functions import Functions
from snp_tf.models.configs import Config
from snp_tf.process import Process
from snp_tf.saving.checkpoints import literal
from snp_tf.support.errors import UserError
from snp_tf.support.files import new_folder, write_whole
from snp_tf.support.formats import Format
from snp_tf.support.storage import Location, PathLike, naming

FORMAT = Format("snp-tf export", version=2)
_DESCRIPTION = "snp_tf.json"
_SERVER_CONFIGS = Path(__file__).with_name("configs")


def write(
    config: Config, model: Process, output: PathLike, notes: Iterable[Location] = ()
) -> Location:
    """`notes` are copied for clients to read. Returns the version's folder, once it is whole."""
    functions = Functions(config, model)
    offered = signatures(functions)
    concrete = {name: signature.function for name, signature in offered.items()}
    # Holding only the variables that are read keeps Keras and the posterior out of the export.
    module = tf.Module()
    module.weights = list({v.ref(): v for f in concrete.values() for v in f.variables}.values())

    folder = Location(output) / str(max(versions(output), default=0) + 1)
    # A server takes any folder named by a number for a version at once.
    with new_folder(folder) as draft, naming(folder):
        tf.saved_model.save(module, str(draft), concrete)
        (extra := draft / "assets.extra").mkdir()
        for note in notes:
            (extra / note.name).write_bytes(note.read_bytes())
        FORMAT.write(extra / _DESCRIPTION, describe(functions, offered))
        warmup.write(extra / "tf_serving_warmup_requests", offered, config.data_shapes["y"])
        _add_server_configs(folder.parent)
    return folder


def versions(output: PathLike) -> list[int]:
    return [int(name) for name in Location(output).names() if name.isdecimal()]


def load(output: PathLike) -> Any:
    """The newest version, through `tf.saved_model.load`, unless a later release wrote it.

    If the export has tiled convolutions and a GPU is visible, this turns TF32 off for the process,
    because tiles magnify its rounding errors.
    """
    if not (found := versions(output)):
        raise UserError(f"{output} holds no export. Make one with export.saved_model.")
    folder = Location(output) / str(max(found))
    with FORMAT.reading(folder / "assets.extra" / _DESCRIPTION) as description:
        # Format 1 does not say, so any model of pictures may be tiled.
        tiled = description.get("needs_tf32_off", "image_size" in description["model"])
    if tiled and tf.config.get_visible_devices("GPU"):
        tf.config.experimental.enable_tensor_float_32_execution(False)
    with naming(folder), literal(folder) as readable:
        return tf.saved_model.load(str(readable))


def _add_server_configs(output: Location) -> None:
    """Those that are there already may have been edited, and stay."""
    output.mkdir()
    for template in _SERVER_CONFIGS.iterdir():
        if not (output / template.name).exists():
            write_whole(output / template.name, template.read_bytes())
