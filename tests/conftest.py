import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import snp_tf  # noqa: F401  It must come before TensorFlow.

# isort: split
import gc

import hypothesis
import pytest
import tensorflow as tf

from snp_tf.models import registry

# Logical devices can only be made before the first operation.
tf.config.set_visible_devices([], "GPU")
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="module")
def spare_the_collector():
    """TensorFlow keeps every graph that it has traced, and each collection would walk them all."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    """A model that a test or one of the manual's examples registers is gone afterwards."""
    monkeypatch.setattr(registry, "CONFIGS", list(registry.CONFIGS))
