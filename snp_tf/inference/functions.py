"""The functions that a trained model offers, from tensors by name to tensors by name."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from snp_tf import rollout
from snp_tf.episode import Episode, Sets
from snp_tf.inference import guards, planning, scoring, viewpoints
from snp_tf.inference.guards import Axes, Spec, Tensors
from snp_tf.inference.smoothing import smooth
from snp_tf.inference.states import States
from snp_tf.models.configs import AgentConfig, Config
from snp_tf.ops import gaussians
from snp_tf.ops.decoding import output_shapes
from snp_tf.ops.gradients import forward_only
from snp_tf.ops.hoisting import hoisted, substituted
from snp_tf.ops.shapes import sizes
from snp_tf.process import Process

# How many numbers the states of a request's steps may take together.
_STATE_BUDGET = 2**26
_MOST_DRAWS = 2**16
# These hold every step's state at once. A rollout holds a span of steps at a time.
_WHOLE_EPISODE = {"smooth", "latents", "log_likelihood", "tracks", "tracks_png"}
_PLANS = {"act", "act_towards"}


class Functions:
    """Dimension 0 is always the batch. The model's weights must not change afterwards.

    With `compile_plans`, XLA compiles the planner. That takes seconds, and then halves its time.

    Attributes:
        specs: each function's inputs. `guarded` checks requests against them.
        bodies: the functions without checks. Each is traced once, however many signatures call it.
        tiled: whether any convolution runs as Winograd tiles, which need full float32 products.
    """

    def __init__(self, config: Config, model: Process, compile_plans: bool = False) -> None:
        self.config, self.model, self.states = config, model, States(model)
        shapes = config.data_shapes
        self.pictures = len(shapes["y"]) > 1
        step_size = max(self.states.size, math.prod(model.encoder.embedding_shape))
        self._steps_at_once = max(1, _STATE_BUDGET // step_size)
        point_size = (shapes["x"][0] + math.prod(shapes["y"])) * model.point_cost
        query_size = sum(map(math.prod, output_shapes(model.decoder).values()))
        self.limits = guards.limits_for(self._steps_at_once, max(point_size, query_size))
        # Kernels are kept transformed, so that no request pays for that.
        with hoisted(model) as derived:
            freeze = functools.partial(tf.Variable, trainable=False)
            self._frozen = {
                layer: tf.nest.map_structure(freeze, values) for layer, values in derived.items()
            }
        self.tiled = any(getattr(layer, "plan", None) for layer in derived)

        state = {"state": Spec(("B", self.states.size), tf.float32)}
        seed = {"seed": Spec(("B", 2), tf.int32)}
        draws = Spec((), tf.int32)
        history = self._step_specs(("B", "T")) | seed
        episode = history | {"query_x": self._x_spec(("B", "T", "M"))}
        targets = self._set_specs("target", ("B", "T"), "M")
        table: dict[str, tuple[Callable, dict[str, Spec]]] = {
            "rollout": (self._rollout, episode),
            "start": (self._start, seed),
            "step": (self._step, state | self._step_specs(("B",))),
            "render": (self._render, state | {"query_x": self._x_spec(("B", "M"))}),
            "fork": (self._fork, state | seed),
            "smooth": (self._smooth, episode | {"proposals": draws}),
            "latents": (self._latents, history),
            "log_likelihood": (self._log_likelihood, history | targets | {"samples": draws}),
        }
        if rollout.track_shapes(model):
            table["tracks"] = self._tracks, history
            table["current_tracks"] = self._current_tracks, state
        if isinstance(config, AgentConfig) and config.action_space and model.outcomes:
            plan = functools.partial(planning.next_action, config, model)
            plan = tf.function(plan, autograph=False, jit_compile=compile_plans or None)
            table["act"] = functools.partial(self._act, plan), state
            if hasattr(model.encoder, "z_of"):
                goal = {"goal_y": self._y_spec(("B",))}
                table["act_towards"] = table["act"][0], state | goal
        self.specs = {name: specs for name, (_, specs) in table.items()}
        self.bodies = {name: self._traced(body) for name, (body, _) in table.items()}

    def guarded(
        self, name: str, body: Callable[[Tensors], Tensors], specs: Mapping[str, Spec]
    ) -> Any:
        """A `tf.function` of the inputs by name, within the limits of the function `name`."""
        limits = self.limits | ({"B x T": self._steps_at_once} if name in _WHOLE_EPISODE else {})
        if name in _PLANS and isinstance(config := self.config, AgentConfig):
            imagined = config.candidates * config.horizon
            limits["B"] = min(limits["B"], max(1, self._steps_at_once // imagined))
        if "sample_count" in specs:
            # Each of a row's K samples runs as a row of its own.
            limits = {key.replace("B", "K x B"): most for key, most in limits.items()}

        def serve(**inputs: tf.Tensor) -> Tensors:
            return body(guards.checked(inputs, specs, limits))

        return tf.function(serve, autograph=False)

    def _traced(self, body: Callable[[Tensors], Tensors]) -> Callable[[Tensors], Tensors]:
        def run(inputs: Tensors) -> Tensors:
            with forward_only(), substituted(self._frozen):
                return body(inputs)

        return tf.function(run, autograph=False)

    def _x_spec(self, axes: Axes) -> Spec:
        x_shape = self.config.data_shapes["x"]
        return Spec((*axes, *x_shape), tf.float32, rules=viewpoints.rules_for(self.config))

    def _y_spec(self, axes: Axes) -> Spec:
        y_type = tf.uint8 if self.pictures else tf.float32
        return Spec((*axes, *self.config.data_shapes["y"]), y_type, self.model.takes_missing)

    def _set_specs(self, role: str, steps: Axes, slots: str) -> dict[str, Spec]:
        return {
            f"{role}_count": Spec(steps, tf.int32),
            f"{role}_x": self._x_spec((*steps, slots)),
            f"{role}_y": self._y_spec((*steps, slots)),
        }

    def _step_specs(self, steps: Axes) -> dict[str, Spec]:
        specs = self._set_specs("context", steps, "N")
        if (shape := self.config.data_shapes["action"]) != (0,):
            specs["action"] = Spec((*steps, *shape), tf.float32)
        return specs

    def _rollout(self, inputs: Tensors) -> Tensors:
        (context, action), length = _context_and_action(inputs), inputs.get("length")
        start = rollout.begin(self.model, inputs["seed"])
        span = tf.maximum(1, self._steps_at_once // sizes(action)[0])
        belief, outputs = rollout.advance_and_decode(
            self.model, start, context, action, inputs["query_x"], length, span
        )
        return self._finished(outputs) | self._packed(belief)

    def _start(self, inputs: Tensors) -> Tensors:
        return self._packed(rollout.begin(self.model, inputs["seed"]))

    def _step(self, inputs: Tensors) -> Tensors:
        data = _context_and_action({name: tensor[:, None] for name, tensor in inputs.items()})
        belief = self.states.unpack(inputs["state"])
        return self._packed(rollout.advance(self.model, belief, *data)[0])

    def _render(self, inputs: Tensors) -> Tensors:
        scenes = self._present(inputs["state"])
        outputs = self._finished(rollout.decode(self.model, scenes, inputs["query_x"][:, None]))
        return _only_step(outputs)

    def _current_tracks(self, inputs: Tensors) -> Tensors:
        return _only_step(guards.finite(rollout.tracks(self.model, self._present(inputs["state"]))))

    def _present(self, state: tf.Tensor) -> rollout.Scenes:
        """Before its first step, a stream shows what that step would be without any context."""
        belief = self.states.unpack(state)
        fresh = belief.steps == 0

        def after_an_empty_step() -> rollout.Belief:
            specs, rows = self._step_specs(("B",)), sizes(state)[0]
            nothing = {name: _zeros(spec, rows) for name, spec in specs.items()}
            stepped = self.bodies["step"](nothing | {"state": state})["state"]
            return self.states.unpack(gaussians.choose(fresh, stepped, state))

        belief = tf.cond(tf.reduce_any(fresh), after_an_empty_step, lambda: belief)
        return rollout.present(self.model, belief)

    def _act(self, plan: Callable, inputs: Tensors) -> Tensors:
        belief = self.states.unpack(inputs["state"])
        return guards.finite({"action": plan(belief, inputs.get("goal_y"))})

    def _fork(self, inputs: Tensors) -> Tensors:
        return self._packed(self.states.unpack(inputs["state"])._replace(seed=inputs["seed"]))

    def _smooth(self, inputs: Tensors) -> Tensors:
        data, proposals = _context_and_action(inputs), _draws(inputs, "proposals")
        scenes = smooth(self.model, *data, inputs["seed"], proposals)
        # A convolution that is fused with its ReLU may turn NaN into zero.
        scenes = rollout.Scenes(**guards.finite(scenes._asdict()))
        return self._finished(rollout.decode(self.model, scenes, inputs["query_x"]))

    def _latents(self, inputs: Tensors) -> Tensors:
        scenes = self._every_step(inputs)
        return guards.finite({"h": scenes.h, "z": scenes.z})

    def _tracks(self, inputs: Tensors) -> Tensors:
        return guards.finite(rollout.tracks(self.model, self._every_step(inputs)))

    def _every_step(self, inputs: Tensors) -> rollout.Scenes:
        start = rollout.begin(self.model, inputs["seed"])
        return rollout.advance(self.model, start, *_context_and_action(inputs))[1]

    def _log_likelihood(self, inputs: Tensors) -> Tensors:
        context, action = _context_and_action(inputs)
        episode, samples = (
            Episode(context, _sets(inputs, "target"), action),
            _draws(inputs, "samples"),
        )
        log_density = scoring.log_predictive_density(self.model, episode, inputs["seed"], samples)
        return {"log_likelihood": log_density}

    def _packed(self, belief: rollout.Belief) -> Tensors:
        return guards.finite({"state": self.states.pack(belief)})

    def _finished(self, outputs: Tensors) -> Tensors:
        outputs = guards.finite(outputs)
        if self.pictures:
            outputs["mean"] = tf.clip_by_value(outputs["mean"], 0.0, 1.0)
        return outputs


def _sets(inputs: Tensors, role: str) -> Sets:
    return Sets(*(inputs[f"{role}_{field}"] for field in Sets._fields))


def _context_and_action(inputs: Tensors) -> tuple[Sets, tf.Tensor]:
    """With a `length` [B] among the inputs, each row's later steps are emptied."""
    context = _sets(inputs, "context")
    batch, steps = sizes(context.count)
    action = inputs.get("action", tf.zeros([batch, steps, 0]))
    if (length := inputs.get("length")) is None:
        return context, action
    # Padding must not trip a model's own checks, such as that time does not go back.
    count = tf.where(tf.sequence_mask(length, steps), context.count, 0)
    last_real = tf.minimum(tf.range(steps), length[:, None] - 1)
    return context._replace(count=count), tf.gather(action, last_real, batch_dims=1)


def _only_step(outputs: Tensors) -> Tensors:
    return {name: tf.squeeze(tensor, 1) for name, tensor in outputs.items()}


def _draws(inputs: Tensors, name: str) -> tf.Tensor:
    in_range = (inputs[name] >= 1) & (inputs[name] <= _MOST_DRAWS)
    check = guards.require(in_range, f"{name} must be from 1 to {_MOST_DRAWS}.")
    with tf.control_dependencies([check]):
        return tf.identity(inputs[name])


def _zeros(spec: Spec, rows: tf.Tensor) -> tf.Tensor:
    """No slots. Their number is hidden from tracing, which would otherwise start again."""
    chosen: dict = {"B": rows, "N": 0 * rows}
    return tf.ensure_shape(tf.zeros([chosen.get(a, a) for a in spec.axes], spec.dtype), spec.shape)
