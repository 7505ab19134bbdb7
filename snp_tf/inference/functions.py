"""The functions that a trained model offers, from tensors by name to tensors by name."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from snp_tf import rollout
from snp_tf.episode import Sets
from snp_tf.inference import guards
from snp_tf.inference.guards import Axes, Spec, Tensors
from snp_tf.inference.smoothing import smooth
from snp_tf.inference.states import States
from snp_tf.models.configs import Config, SNPConfig
from snp_tf.ops import gaussians
from snp_tf.ops.gradients import forward_only
from snp_tf.ops.hoisting import hoisted, substituted
from snp_tf.ops.shapes import sizes
from snp_tf.process import Process

_MOST_PROPOSALS = 2**16


class Functions:
    """Dimension 0 is always the batch. The model's weights must not change afterwards.

    Attributes:
        specs: each function's inputs. `guarded` checks requests against them.
        bodies: the functions without checks. Each is traced once, however many signatures call it.
    """

    def __init__(self, config: Config, model: Process) -> None:
        self.config, self._model, self.states = config, model, States(model)
        shapes = config.data_shapes
        step_size = max(self.states.size, math.prod(model.encoder.embedding_shape))
        point_size = shapes["x"][0] + math.prod(shapes["y"])
        if isinstance(config, SNPConfig) and config.model == "kalman":
            # Each point is weighed against every anchor, several times and in float64.
            point_size *= 4 * config.anchors
        self.limits = guards.limits_for(step_size, point_size)
        # Kernels are kept transformed, so that no request pays for that.
        with hoisted(model) as derived:
            freeze = functools.partial(tf.Variable, trainable=False)
            self._frozen = {
                layer: tf.nest.map_structure(freeze, values) for layer, values in derived.items()
            }

        state = {"state": Spec(("B", self.states.size), tf.float32)}
        seed = {"seed": Spec(("B", 2), tf.int32)}
        episode = self._context_specs(("B", "T")) | self._query_spec(("B", "T")) | seed
        table: dict[str, tuple[Callable, dict[str, Spec]]] = {
            "serving_default": (self._rollout, episode),
            "start": (self._start, seed),
            "step": (self._step, state | self._context_specs(("B",))),
            "render": (self._render, state | self._query_spec(("B",))),
            "fork": (self._fork, state | seed),
            "smooth": (self._smooth, episode | {"proposals": Spec((), tf.int32)}),
        }
        self.specs = {name: specs for name, (_, specs) in table.items()}
        self.bodies = {name: self._traced(body) for name, (body, _) in table.items()}

    def guarded(self, body: Callable[[Tensors], Tensors], specs: Mapping[str, Spec]) -> Any:
        """A `tf.function` of the inputs by name."""

        def serve(**inputs: tf.Tensor) -> Tensors:
            return body(guards.checked(inputs, specs, self.limits))

        return tf.function(serve, autograph=False)

    def _traced(self, body: Callable[[Tensors], Tensors]) -> Callable[[Tensors], Tensors]:
        def run(inputs: Tensors) -> Tensors:
            with forward_only(), substituted(self._frozen):
                return body(inputs)

        return tf.function(run, autograph=False)

    def _context_specs(self, steps: Axes) -> dict[str, Spec]:
        shapes = self.config.data_shapes
        y_type = tf.uint8 if len(shapes["y"]) > 1 else tf.float32
        specs = {
            "context_count": Spec(steps, tf.int32),
            "context_x": Spec((*steps, "N", *shapes["x"]), tf.float32),
            "context_y": Spec((*steps, "N", *shapes["y"]), y_type, self.config.model == "kalman"),
        }
        if shapes["action"] != (0,):
            specs["action"] = Spec((*steps, *shapes["action"]), tf.float32)
        return specs

    def _query_spec(self, steps: Axes) -> dict[str, Spec]:
        return {"query_x": Spec((*steps, "M", *self.config.data_shapes["x"]), tf.float32)}

    def _rollout(self, inputs: Tensors) -> Tensors:
        """With a `length` [B] among the inputs, each row's state is that after so many steps."""
        start = rollout.begin(self._model, inputs["seed"])
        (context, action), length = _data(inputs), inputs.get("length")
        if length is not None and isinstance(self.config, SNPConfig) and self.config.timed:
            # The steps that a batching server appends would go back to the first one's time.
            last = tf.minimum(tf.range(sizes(action)[1]), length[:, None] - 1)
            action = tf.gather(action, last, batch_dims=1)
        belief, scenes = rollout.advance(self._model, start, context, action, length)
        return self._moments(scenes, inputs["query_x"]) | self._packed(belief)

    def _start(self, inputs: Tensors) -> Tensors:
        return self._packed(rollout.begin(self._model, inputs["seed"]))

    def _step(self, inputs: Tensors) -> Tensors:
        data = _data({name: tensor[:, None] for name, tensor in inputs.items()})
        belief = self.states.unpack(inputs["state"])
        return self._packed(rollout.advance(self._model, belief, *data)[0])

    def _render(self, inputs: Tensors) -> Tensors:
        """Before its first step, a stream shows what that step would be without any context."""
        state = inputs["state"]
        belief = self.states.unpack(state)
        fresh = belief.steps == 0

        def after_a_blind_step() -> rollout.Belief:
            nothing = {
                name: _zeros(spec, sizes(state)[0])
                for name, spec in self._context_specs(("B",)).items()
            }
            stepped = self.bodies["step"](nothing | {"state": state})["state"]
            return self.states.unpack(gaussians.choose(fresh, stepped, state))

        belief = tf.cond(tf.reduce_any(fresh), after_a_blind_step, lambda: belief)
        moments = self._moments(rollout.present(self._model, belief), inputs["query_x"][:, None])
        return {name: tf.squeeze(tensor, 1) for name, tensor in moments.items()}

    def _fork(self, inputs: Tensors) -> Tensors:
        return self._packed(self.states.unpack(inputs["state"])._replace(seed=inputs["seed"]))

    def _smooth(self, inputs: Tensors) -> Tensors:
        proposals = inputs["proposals"]
        in_range = (proposals >= 1) & (proposals <= _MOST_PROPOSALS)
        check = guards.require(in_range, f"proposals must be from 1 to {_MOST_PROPOSALS}.")
        with tf.control_dependencies([check]):
            scenes = smooth(self._model, *_data(inputs), inputs["seed"], tf.identity(proposals))
        return self._moments(scenes, inputs["query_x"])

    def _packed(self, belief: rollout.Belief) -> Tensors:
        return guards.finite({"state": self.states.pack(belief)})

    def _moments(self, scenes: rollout.Scenes, query_x: tf.Tensor) -> Tensors:
        mean, stddev = rollout.decode(self._model, scenes, query_x)
        if stddev is None:
            return {"mean": tf.clip_by_value(guards.finite({"mean": mean})["mean"], 0.0, 1.0)}
        return guards.finite({"mean": mean, "stddev": stddev})


def _data(inputs: Tensors) -> tuple[Sets, tf.Tensor]:
    """The context and the actions, [B, T, ...]."""
    context = Sets(inputs["context_x"], inputs["context_y"], inputs["context_count"])
    return context, inputs.get("action", tf.zeros([*sizes(context.count), 0]))


def _zeros(spec: Spec, rows: tf.Tensor) -> tf.Tensor:
    """No slots. Their number is hidden from tracing, which would otherwise start again."""
    chosen: dict = {"B": rows, "N": 0 * rows}
    return tf.ensure_shape(tf.zeros([chosen.get(a, a) for a in spec.axes], spec.dtype), spec.shape)
