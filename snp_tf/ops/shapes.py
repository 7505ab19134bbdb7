"""Reshaping between [B, T, ...] and [B * T, ...] that keeps whatever is known of the shape."""

import tensorflow as tf


def sizes(tensor: tf.Tensor) -> list:
    """The shape, as integers where it is static and as scalar tensors elsewhere."""
    return [tf.shape(tensor)[i] if size is None else size for i, size in enumerate(tensor.shape)]


def merge_time(tensor: tf.Tensor) -> tf.Tensor:
    """[B, T, ...] -> [B * T, ...]."""
    batch, length, *rest = sizes(tensor)
    return tf.reshape(tensor, [batch * length, *rest])


def split_time(tensor: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    """[B * T, ...] -> [B, T, ...], where `like` is [B, T, ...] too."""
    return tf.reshape(tensor, [*sizes(like)[:2], *sizes(tensor)[1:]])


def swap_time(tensor: tf.Tensor) -> tf.Tensor:
    """[B, T, ...] <-> [T, B, ...]."""
    return tf.transpose(tensor, [1, 0, *range(2, len(tensor.shape))])


def repeat_rows(tensor: tf.Tensor, times: tf.Tensor | int) -> tf.Tensor:
    """[B, ...] -> [times * B, ...], whole copies one after another."""
    return tf.tile(tensor, [times] + [1] * (len(tensor.shape) - 1))
