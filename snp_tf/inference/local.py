"""The `Predictor` of a model in this process."""

import functools
from typing import Any

import numpy as np
import tensorflow as tf

from snp_tf.inference import arrays
from snp_tf.inference.functions import Functions
from snp_tf.inference.predictor import Arrays, Prediction, Predictor
from snp_tf.layers import sums
from snp_tf.models.configs import Config
from snp_tf.process import Process
from snp_tf.support.errors import UserError, refusal


class LocalPredictor(Predictor):
    """It runs the functions of the export, and can also smooth, which needs the posterior."""

    def __init__(self, config: Config, model: Process) -> None:
        super().__init__(self._run, config.data_shapes)
        self.config, self._functions = config, Functions(config, model)
        causal = model.evidence in (sums.this_step, sums.steps_so_far)
        self._usual_proposals = 64 if causal else 1
        self._traced = functools.cache(self._trace)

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
        if self.config.model == "kalman":
            raise UserError("The kalman model has no posterior to smooth with. Use rollout.")
        if proposals is None:
            proposals = self._usual_proposals
        count = arrays.numbers("proposals", proposals, np.int32)
        inputs = self._context("BT", context_x, context_y, context_count, action)
        return self._episode("smooth", inputs, query_x, seed, samples, proposals=count)

    def _trace(self, name: str) -> tf.types.experimental.ConcreteFunction:
        """Shapes are left open, so that the guards refuse a wrong one, as they do in a server."""
        specs = self._functions.specs[name]
        function = self._functions.guarded(self._functions.bodies[name], specs)
        return function.get_concrete_function(
            **{name: tf.TensorSpec(None, spec.dtype) for name, spec in specs.items()}
        )

    def _run(self, name: str, inputs: Arrays) -> Arrays:
        try:
            outputs = self._traced(name)(**{key: tf.constant(a) for key, a in inputs.items()})
        except tf.errors.InvalidArgumentError as error:
            raise refusal(error.message) from None
        return {key: tensor.numpy() for key, tensor in outputs.items()}
