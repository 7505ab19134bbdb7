"""A run's record of training: metrics.jsonl and TensorBoard events."""

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import tensorflow as tf

from snp_tf.support.files import replacing

METRICS_FILE = "metrics.jsonl"


class Journal:
    """Opens the record at `step`, dropping whatever an interrupted run logged after it."""

    def __init__(self, folder: Path, step: int) -> None:
        self._path = folder / METRICS_FILE
        if self._path.exists():
            # A killed run may leave its last line unfinished.
            lines = [line for line in self._path.read_text().splitlines() if line.endswith("}")]
            with replacing(self._path) as draft:
                draft.write_text("".join(f"{x}\n" for x in lines if json.loads(x)["step"] <= step))
        self._writer = tf.summary.create_file_writer(str(folder / "tensorboard"))

    def log(self, step: int, figures: Mapping[str, float]) -> None:
        with self._path.open("a") as file:
            print(json.dumps({"step": step, **figures}), file=file)
        self.plot(step, {f"train/{name}": value for name, value in figures.items()})

    def plot(self, step: int, values: Mapping[str, float | np.ndarray]) -> None:
        """Sends numbers and uint8 pictures [K, H, W, 3] to TensorBoard."""
        with self._writer.as_default(step):
            for name, value in values.items():
                if isinstance(value, np.ndarray):
                    tf.summary.image(name, value, max_outputs=len(value))
                else:
                    tf.summary.scalar(name, value)
        self._writer.flush()
