"""Predictions that need no training, at the packed targets of a batch."""

import numpy as np
import tensorflow as tf

from data_pipelines.worlds.base import SceneWorld
from snp_tf.episode import Sets
from snp_tf.inference.metrics import Targets
from trainers.evaluation.exam import Exam


def predict_baselines(exam: Exam, context: Sets, targets: Targets) -> dict[str, np.ndarray]:
    predictions = {
        "mean": np.broadcast_to(exam.mean_y, targets.y.shape),
        "last_observation": last_observation(context, targets, exam.mean_y),
    }
    if isinstance(exam.world, SceneWorld):
        predictions["background"] = exam.world.background(targets.x) / np.float32(255)
    return predictions


def last_observation(context: Sets, targets: Targets, before_any: np.ndarray) -> np.ndarray:
    """The y of the nearest x in the latest context."""
    x, count = context.x.numpy(), context.count.numpy()
    length = count.shape[1]
    latest = np.maximum.accumulate(np.where(count > 0, np.arange(length), -1), axis=1)
    episode, step = targets.owner // length, latest.ravel()[targets.owner]
    distance = np.linalg.norm(x[episode, step] - targets.x[:, None], axis=-1)
    real = np.arange(x.shape[2]) < count[episode, step, None]
    nearest = np.where(real, distance, np.inf).argmin(1)
    y = tf.image.convert_image_dtype(context.y.numpy()[episode, step, nearest], tf.float32)
    return np.where((step >= 0).reshape(-1, *[1] * before_any.ndim), y, before_any)
