"""Sequential Neural Processes on TensorFlow.

Importing this package does not import TensorFlow, which reads the settings below only once.
"""

import os

# oneDNN is off by default on AMD processors, and the CPU convolutions rely on its matrix products.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
os.environ.setdefault("KERAS_BACKEND", "tensorflow")
