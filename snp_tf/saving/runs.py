"""The run folder: a model's settings and its checkpoints. Only the weights need TensorFlow."""

import dataclasses
import functools
import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

from snp_tf.models import registry
from snp_tf.models.configs import Config
from snp_tf.saving.checkpoints import Checkpoints
from snp_tf.support import pretrained
from snp_tf.support.errors import UserError
from snp_tf.support.formats import Format
from snp_tf.support.settings import describe_changes
from snp_tf.support.storage import Location, PathLike

if TYPE_CHECKING:
    from snp_tf.process import Process

FORMAT = Format("snp-tf run", version=3)
# In the run of a forecast, it says how the table's times and places become numbers.
TABLE_FILE = "table.json"
METRICS_FILE = "metrics.jsonl"
_VALUE = "/.ATTRIBUTES/VARIABLE_VALUE"


class Run:
    """A run folder, which need not exist yet. Only `write_settings` and `save` change it.

    Attributes:
        step: that of the checkpoint that was last saved or restored.
    """

    def __init__(self, folder: PathLike) -> None:
        self.folder = Location(folder)
        self.settings_path = self.folder / "config.json"
        self.checkpoints = Checkpoints(self.folder / "checkpoints")
        self.step = 0

    @classmethod
    def is_pretrained(cls, name: PathLike) -> bool:
        """A string such as "shapes" is that pretrained model, unless it is a run folder here."""
        return name in pretrained.NAMES and not cls(name).settings_path.exists()

    @classmethod
    def named(cls, name: PathLike) -> Self:
        return cls(pretrained.folder_of(str(name)) if cls.is_pretrained(name) else name)

    def read_settings(self) -> tuple[Config, dict[str, Any]]:
        """The model's config, and the settings that it was last trained with."""
        if not self.settings_path.exists():
            raise UserError(f"{self.folder} is not a run folder: it has no config.json.")
        with FORMAT.reading(self.settings_path) as content:
            return registry.from_stored(content["model"]), dict(content["training"])

    def write_settings(self, config: Config, training: Mapping[str, Any]) -> None:
        self.folder.mkdir()
        FORMAT.write(
            self.settings_path, {"model": dataclasses.asdict(config), "training": training}
        )

    def save(self, step: int, model: Process, state: Mapping[str, Any], keep: int = 1) -> None:
        """Adds a checkpoint of the model and of training's `state`, and keeps the last few."""
        import tensorflow as tf

        config = tf.Variable(json.dumps(dataclasses.asdict(self.read_settings()[0])))
        self.checkpoints.save(step, _variables(model, state) | {"config": config}, keep)
        self.step = step

    def restore(
        self, model: Process, state: Mapping[str, Any], leave_out: tuple[str, ...] = ()
    ) -> bool:
        """Loads the newest checkpoint that is whole. Returns false if there is none yet."""
        step = self.checkpoints.restore(functools.partial(self._read, model, state, leave_out))
        self.step = step or 0
        return step is not None

    def load_weights(self, model: Process, leave_out: tuple[str, ...] = ()) -> None:
        """All but those whose names begin as one of `leave_out`."""
        if not self.restore(model, {}, leave_out):
            raise UserError(f"{self.folder} has no checkpoint yet. Train it first.")

    def load_model(self) -> tuple[Config, Process]:
        """The model, with the weights of the newest checkpoint."""
        config, _ = self.read_settings()
        self.load_weights(model := config.build())
        return config, model

    def _read(
        self, model: Process, state: Mapping[str, Any], leave_out: tuple[str, ...], path: str
    ) -> None:
        import tensorflow as tf

        stored = tf.compat.v1.train.NewCheckpointReader(path)
        if state and not stored.has_tensor(f"progress{_VALUE}"):
            raise UserError(f"{self.folder} holds weights only. Train on with --start_from.")
        # Version 1 stored none.
        if stored.has_tensor(f"config{_VALUE}"):
            trained = vars(registry.from_stored(json.loads(stored.get_tensor(f"config{_VALUE}"))))
            if changes := describe_changes(trained, vars(self.read_settings()[0])):
                raise UserError(f"{self.settings_path} has changed: its model had {changes}.")
        try:
            status = tf.train.Checkpoint(**_variables(model, state, leave_out)).read(path)
            status.expect_partial().assert_existing_objects_matched()
        except (ValueError, AssertionError) as error:
            raise UserError(f"The weights in {self.folder} do not fit this model.") from error


def _variables(
    model: Process, state: Mapping[str, Any], leave_out: tuple[str, ...] = ()
) -> dict[str, Any]:
    from snp_tf.saving.weights import named_weights

    # Given layers, tf.train.Checkpoint silently skips some. Given variables, it cannot.
    named = named_weights(model).items()
    return {"weights": {n: w.value for n, w in named if not n.startswith(leave_out)}, **state}
