"""The devices to train on: one machine's, or those of every worker in TF_CONFIG."""

import os
import signal

import numpy as np
import tensorflow as tf

from snp_tf.support.errors import UserError
from snp_tf.support.formats import blaming


class Cluster:
    """`workers` processes in step, of which this is number `index`. Only number 0 writes."""

    def __init__(self, replicas: int = 0) -> None:
        """Takes every GPU, or the first `replicas`. Without any, that many logical CPUs.

        Logical CPUs and workers can only be set up before TensorFlow has run its first operation.
        """
        self.workers, self.index = _place_in_tf_config()
        devices = _devices(replicas)
        print(_describe(devices), flush=True)
        if self.workers == 1:
            # The default, collective operations, clashes with any earlier strategy in the process.
            reduction = None if "GPU" in devices[0] else tf.distribute.ReductionToOneDevice()
            self.strategy = tf.distribute.MirroredStrategy(devices, reduction)
            return
        if replicas:
            raise UserError("A worker takes every visible GPU. Leave --replicas out.")
        print(f"Worker {self.index} is waiting for all {self.workers} to start.", flush=True)
        self.strategy = tf.distribute.MultiWorkerMirroredStrategy()
        # TensorFlow has just taken this signal for itself, and would ignore it.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        self._gather = tf.function(self._trace_gather, autograph=False)

    def gather(self, *numbers: float) -> np.ndarray:
        """Every replica's numbers, [replicas, len(numbers)], once all workers have called it."""
        row = np.array([numbers], np.float64)
        return row if self.workers == 1 else self._gather(row).numpy()

    def _trace_gather(self, row: tf.Tensor) -> tf.Tensor:
        return self.strategy.gather(self.strategy.run(tf.identity, [row]), axis=0)


def _devices(replicas: int) -> list[str]:
    if gpus := len(tf.config.get_visible_devices("GPU")):
        if replicas > gpus:
            raise UserError(f"replicas is {replicas}, but only {gpus} GPUs were found.")
        return [f"GPU:{i}" for i in range(replicas or gpus)]
    cpu = tf.config.list_physical_devices("CPU")[0]
    if replicas > len(tf.config.get_logical_device_configuration(cpu) or [cpu]):
        logical = [tf.config.LogicalDeviceConfiguration()] * replicas
        tf.config.set_logical_device_configuration(cpu, logical)
    return [f"CPU:{i}" for i in range(replicas or 1)]


def _describe(devices: list[str]) -> str:
    """TensorFlow's own warning about missing CUDA libraries is silenced, so this stands for it."""
    listed = f"Devices: {', '.join(devices)}."
    if "GPU" in devices[0]:
        return listed
    return f"{listed} TensorFlow found no GPU. An NVIDIA GPU needs snp-tf's gpu extra."


def _place_in_tf_config() -> tuple[int, int]:
    """The number of workers and this one's, with any chief first."""
    if not os.environ.get("TF_CONFIG"):
        return 1, 0
    with blaming("TF_CONFIG"):
        resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
        if not (jobs := resolver.cluster_spec().as_dict()):
            return 1, 0
        tasks = [(job, i) for job in ("chief", "worker") for i in range(len(jobs.get(job, [])))]
        if (task := (resolver.task_type, resolver.task_id)) not in tasks:
            raise ValueError("its task must be a chief or a worker of its cluster.")
    return len(tasks), tasks.index(task)
