"""The `Predictor` of a model in this process."""

import collections
import math
import threading
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from snp_tf.inference import arrays
from snp_tf.inference.functions import Functions
from snp_tf.inference.predictor import Arrays, Prediction, Predictor
from snp_tf.models.configs import Config
from snp_tf.ops.decoding import output_shapes
from snp_tf.process import Process
from snp_tf.rollout import track_shapes
from snp_tf.saving.weights import named_weights
from snp_tf.support.errors import UserError, refusal


class Latents(NamedTuple):
    """The deterministic state h and the sampled latent z of each step, [B, T, ...]."""

    h: np.ndarray
    z: np.ndarray


class LocalPredictor(Predictor):
    """It runs the functions of the export, and can also smooth, score and show its latents.

    Threads may share it. It can be sent to another process, which rebuilds it from its config and
    its weights.
    """

    def __init__(self, config: Config, model: Process, compile_plans: bool = False) -> None:
        self.config, self._model = config, model
        self._functions = Functions(config, model, compile_plans)
        super().__init__(self._run, config.data_shapes, self._functions.specs.keys())
        self._traced: dict[str, tf.types.experimental.ConcreteFunction] = {}
        self._tracing = threading.Lock()

    def __reduce__(self) -> tuple:
        weights = {name: weight.numpy() for name, weight in named_weights(self._model).items()}
        return _rebuilt, (self.config, weights)

    def smooth(
        self,
        context_x: Any,
        context_y: Any,
        query_x: Any,
        *,
        context_count: Any = None,
        action: Any = None,
        seed: Any = None,
        samples: int | None = None,
        proposals: int | None = None,
    ) -> Prediction:
        """Like `rollout`, but each step is predicted from the observations of all steps.

        Each sample is chosen among `proposals` paths of the posterior by its importance weight.
        The default is 1 if the posterior reads later steps itself, and else 64.
        """
        if not self._model.can_smooth:
            raise UserError("This model has no posterior to smooth with. Use rollout.")
        if proposals is None:
            proposals = 1 if self._model.looks_ahead else 64
        count = arrays.numbers("proposals", proposals, np.int32)
        inputs = self._context("BT", context_x, context_y, context_count, action, samples)
        return self._episode("smooth", inputs, query_x, seed, samples, proposals=count)

    def log_likelihood(
        self,
        context_x: Any,
        context_y: Any,
        target_x: Any,
        target_y: Any,
        *,
        context_count: Any = None,
        target_count: Any = None,
        action: Any = None,
        seed: Any = None,
        samples: int = 40,
    ) -> np.ndarray:
        """log p(y | x, the context so far) of each target in nats, [B, T, M]. Unused slots are NaN.

        The density is averaged over `samples` rollouts of the prior, as in the `nll` of
        `trainers.evaluate`. A target is one whole y, and no target informs another.
        """
        inputs = self._context("BT", context_x, context_y, context_count, action, None)
        inputs |= self._sets("target", "BT", target_x, target_y, target_count)
        inputs["seed"] = arrays.seeds(seed, len(inputs["context_count"]), None)
        inputs["samples"] = arrays.numbers("samples", samples, np.int32)
        values = self._run("log_likelihood", inputs)["log_likelihood"]
        return arrays.without_padding(values, inputs["target_count"])

    def latents(
        self,
        context_x: Any,
        context_y: Any,
        *,
        context_count: Any = None,
        action: Any = None,
        seed: Any = None,
        samples: int | None = None,
    ) -> Latents:
        """The h and z from which `rollout`, given the same arguments, predicts each step."""
        inputs = self._context("BT", context_x, context_y, context_count, action, samples)
        outputs = self._run("latents", self._seeded(inputs, seed, samples))
        return Latents(**{name: arrays.by_sample(rows, samples) for name, rows in outputs.items()})

    def summary(self) -> str:
        """A table of the model's parts and their weights, and what the model takes and gives."""
        model, counts = self._model, collections.Counter[str]()
        for path, weight in named_weights(model).items():
            counts[path.partition(".")[0]] += math.prod(weight.shape)
        lines = [f"{'Part':<18}{'Layer':<22}{'Weights':>12}"]
        for name, count in counts.items():
            lines.append(f"{name:<18}{type(getattr(model, name)).__name__:<22}{count:>12,}")
        lines.append(f"{'total':<40}{counts.total():>12,}")
        sides = [self.shapes, output_shapes(model.decoder), track_shapes(model)]
        for title, shapes in zip(["Takes", "Gives", "Tracks"], sides, strict=True):
            if listed := [f"{name} {list(shape)}" for name, shape in shapes.items() if all(shape)]:
                lines.append(f"{title}: {', '.join(listed)}")
        lines.append(f"State: {self._functions.states.size:,} numbers")
        return "\n".join([f"Model: {self.config.model}", *lines])

    def _trace(self, name: str) -> tf.types.experimental.ConcreteFunction:
        """Shapes are left open, so that the guards refuse a wrong one, as they do in a server."""
        specs = self._functions.specs[name]
        function = self._functions.guarded(name, self._functions.bodies[name], specs)
        return function.get_concrete_function(
            **{name: tf.TensorSpec(None, spec.dtype) for name, spec in specs.items()}
        )

    def _run(self, name: str, inputs: Arrays) -> Arrays:
        if name not in self._traced:
            # Threads that make their first call together wait for one trace.
            with self._tracing:
                if name not in self._traced:
                    self._traced[name] = self._trace(name)
        try:
            outputs = self._traced[name](**{key: tf.constant(a) for key, a in inputs.items()})
        except tf.errors.InvalidArgumentError as error:
            raise refusal(error.message) from None
        return {key: tensor.numpy() for key, tensor in outputs.items()}


def _rebuilt(config: Config, weights: Arrays) -> LocalPredictor:
    model = config.build()
    for name, weight in named_weights(model).items():
        weight.assign(weights[name])
    return LocalPredictor(config, model)
