"""Reads DeepMind's GQN data sets, in which each record is one still scene."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError

from data_pipelines.importing.recordings import Frame, Recording
from data_pipelines.importing.settings import ImportSettings
from data_pipelines.importing.summary import Summary
from snp_tf.support.errors import UserError


def read(file: Path, settings: ImportSettings, summary: Summary) -> Iterator[Recording]:
    """The files give no lens, so x is (x, y, z, sin yaw, cos yaw, sin pitch, cos pitch)."""
    try:
        for index, record in enumerate(tf.data.TFRecordDataset(str(file)).as_numpy_iterator()):
            features = tf.train.Example.FromString(record).features.feature
            unused = sorted(set(features) - {"frames", "cameras"})
            summary.left_out.name("Features that import does not use", unused)
            pictures = features["frames"].bytes_list.value
            cameras = np.array(features["cameras"].float_list.value)
            if not pictures or len(cameras) != 5 * len(pictures):
                raise UserError(
                    f"Record {index} of {file} needs frames, and 5 numbers in cameras for each."
                )
            position, (yaw, pitch) = cameras.reshape(-1, 5)[:, :3], cameras.reshape(-1, 5)[:, 3:].T
            x = np.c_[position, np.sin(yaw), np.cos(yaw), np.sin(pitch), np.cos(pitch)]
            frames = [
                Frame(f"Frame {view} of record {index} of {file}", 0, picture, x[view])
                for view, picture in enumerate(pictures)
            ]
            yield Recording(frames, {})
    except (tf.errors.DataLossError, DecodeError) as error:
        raise UserError(f"{file} is damaged, or is not an uncompressed TFRecord file.") from error
