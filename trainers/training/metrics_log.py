"""A run's record of training: metrics.jsonl and TensorBoard events."""

import json
import re
from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from snp_tf.saving.runs import METRICS_FILE
from snp_tf.support.files import write_whole
from snp_tf.support.storage import Location, naming


class MetricsLog:
    """Opens the record at `step`, dropping whatever an interrupted run logged after it."""

    def __init__(self, folder: Location, step: int) -> None:
        self._path, self.events = folder / METRICS_FILE, folder / "tensorboard"
        if self._path.exists():
            # A killed run may leave its last line unfinished.
            lines = re.finditer(rb'{"step": (\d+),[^{\n]*}\r?\n', self._path.read_bytes())
            write_whole(self._path, b"".join(line[0] for line in lines if int(line[1]) <= step))
        with naming(self.events):
            self._writer = tf.summary.create_file_writer(str(self.events))

    def log(self, step: int, figures: Mapping[str, float]) -> None:
        self._path.write_bytes(f"{json.dumps({'step': step, **figures})}\n".encode(), "ab")
        self.plot(step, {f"train/{name}": value for name, value in figures.items()})

    def sync(self) -> None:
        if self._path.exists():
            self._path.sync()

    def plot(self, step: int, values: Mapping[str, float | np.ndarray]) -> None:
        """Sends numbers and uint8 pictures [K, H, W, 3] to TensorBoard."""
        with naming(self.events), self._writer.as_default(step):
            for name, value in values.items():
                if isinstance(value, np.ndarray):
                    tf.summary.image(name, value, max_outputs=len(value))
                else:
                    tf.summary.scalar(name, value)
            self._writer.flush()
