import dataclasses
import functools
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pytest
import tensorflow as tf

from export import writer
from snp_tf.saving.weights import named_weights
from tests.export.loader import Loaded
from tests.helpers import CONFIGS, random_model

EXPORTED = CONFIGS | {"timed": dataclasses.replace(CONFIGS["kalman"], timed=True)}


class Exported(NamedTuple):
    config: Any
    model: Any
    serve: Loaded


@pytest.fixture(scope="session")
def exports(tmp_path_factory):
    """Exports a model of a name once, as version 10, and loads it."""
    running = []

    @functools.cache
    def export(name):
        config = EXPORTED[name]
        model, output = random_model(config), tmp_path_factory.mktemp(name)
        model.encoder.chunk_size = model.decoder.chunk_size = 4
        # So that a leak of any of these into the export would show.
        for path, weight in named_weights(model).items():
            if path.startswith(("evidence.", "latent.posterior.")):
                weight.assign(tf.fill(weight.shape, np.nan))
        for folder in ("2", "9", "notes"):
            (output / folder).mkdir()
        running.append(Loaded(Path(writer.write(config, model, output))))
        return Exported(config, model, running[-1])

    yield export
    for loaded in running:
        loaded.close()
