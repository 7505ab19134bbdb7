"""The run folder: a model's settings and its checkpoints."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf

from snp_tf import models
from snp_tf.configs import CONFIGS, Config
from snp_tf.process import Process
from snp_tf.support.errors import UserError
from snp_tf.support.files import Format
from snp_tf.weights import named_weights

FORMAT = Format("snp-tf run", version=1)
# In the run of a forecast, it says how the table's times and places become numbers.
TABLE_FILE = "table.json"
_CHECKPOINTS_KEPT = 3


class Run:
    """A run folder, which need not exist yet. Only `write_settings` and `save` touch the disk."""

    def __init__(self, folder: Path | str) -> None:
        self.folder = Path(folder)
        self.settings_path = self.folder / "config.json"
        self.checkpoints = self.folder / "checkpoints"

    def read_settings(self) -> tuple[Config, dict[str, Any]]:
        """The model's config, and the settings that it was last trained with."""
        if not self.settings_path.is_file():
            raise UserError(f"{self.folder} is not a run folder: it has no config.json.")
        with FORMAT.reading(self.settings_path) as content:
            return CONFIGS[content["model"]["model"]](**content["model"]), dict(content["training"])

    def write_settings(self, config: Config, training: Mapping[str, Any]) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        FORMAT.write(
            self.settings_path, {"model": dataclasses.asdict(config), "training": training}
        )

    def save(self, step: int, model: Process, others: Mapping[str, Any]) -> None:
        """Adds a checkpoint of the model and of `others`, and deletes all but the last few."""
        manager = tf.train.CheckpointManager(
            _checkpoint(model, others), str(self.checkpoints), _CHECKPOINTS_KEPT
        )
        manager.save(step)

    def restore(self, model: Process, others: Mapping[str, Any]) -> bool:
        """Loads the newest checkpoint. Returns false if there is none yet."""
        pointer = self.checkpoints / "checkpoint"
        if not pointer.exists() and not any(self.checkpoints.glob("ckpt-*.index")):
            return False
        state = tf.train.get_checkpoint_state(str(self.checkpoints))
        if state is None:
            raise UserError(f"{pointer} is missing or damaged.")
        path = state.model_checkpoint_path
        try:
            _checkpoint(model, others).read(path).expect_partial().assert_existing_objects_matched()
        except (ValueError, AssertionError) as error:
            message = f"The checkpoint {path} does not fit the model in {self.settings_path}."
            raise UserError(message) from error
        except (tf.errors.OpError, RuntimeError, IndexError) as error:
            raise UserError(f"The checkpoint {path} is missing or damaged.") from error
        return True

    def newest_step(self) -> int:
        """The step of the checkpoint that `restore` has loaded."""
        return int(tf.train.latest_checkpoint(str(self.checkpoints)).rpartition("-")[2])

    def load_model(self) -> tuple[Config, Process]:
        """The model, with the weights of the newest checkpoint."""
        config, _ = self.read_settings()
        model = models.build(config)
        if not self.restore(model, {}):
            raise UserError(f"{self.folder} has no checkpoint yet. Train it first.")
        return config, model


def _checkpoint(model: Process, others: Mapping[str, Any]) -> tf.train.Checkpoint:
    # Given layers, tf.train.Checkpoint silently skips some. Given variables, it cannot.
    weights = {name: weight.value for name, weight in named_weights(model).items()}
    return tf.train.Checkpoint(weights=weights, **others)
