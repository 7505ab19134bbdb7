"""Chooses the devices to train on."""

import tensorflow as tf

from snp_tf.support.errors import UserError


def mirrored_strategy(replicas: int) -> tf.distribute.Strategy:
    """Every GPU, or the first `replicas`. Without any, that many logical CPUs.

    Logical CPUs can only be made before TensorFlow has run its first operation.
    """
    if gpus := len(tf.config.get_visible_devices("GPU")):
        if replicas > gpus:
            raise UserError(f"replicas is {replicas}, but only {gpus} GPUs were found.")
        return tf.distribute.MirroredStrategy([f"GPU:{i}" for i in range(replicas or gpus)])
    cpu = tf.config.list_physical_devices("CPU")[0]
    if replicas > len(tf.config.get_logical_device_configuration(cpu) or [cpu]):
        logical = [tf.config.LogicalDeviceConfiguration()] * replicas
        tf.config.set_logical_device_configuration(cpu, logical)
    devices = [f"CPU:{i}" for i in range(replicas or 1)]
    # The default, collective operations, clashes with any earlier strategy in the process.
    return tf.distribute.MirroredStrategy(devices, tf.distribute.ReductionToOneDevice())
