"""The control model's loss, on short stretches of stored codes."""

from typing import Any, NamedTuple

import tensorflow as tf

from snp_tf.episode import Outcome
from snp_tf.inference.planning import as_actions
from snp_tf.models.control.model import Control
from snp_tf.models.control.transition import Memory
from snp_tf.ops.shapes import repeat_rows
from snp_tf.process import Drives, State
from snp_tf.support.actions import ActionSpace
from snp_tf.support.seeds import Draws

_ACTIONS_TRIED = 6
_REAL_SHARE = 0.25
_WEIGHTS = {"reward": 2.0, "picture": 10.0}


class Stretches(NamedTuple):
    """B stretches of 2 + H steps. Two give the state, and the model imagines the other H.

    Attributes:
        z, action, outcome: [B, 2 + H, ...]. An episode's first step stands in for the one before.
        real: [B, H], 1 until the episode is over.
        pictures, their_z: a few uint8 pictures and their codes, or None for vectors.
        seed: int32 [2].
    """

    z: Any
    action: Any
    outcome: Outcome
    real: Any
    pictures: Any
    their_z: Any
    seed: Any


def losses(model: Control, space: ActionSpace, batch: Stretches) -> dict[str, tf.Tensor]:
    """The "loss" and its terms."""
    z, action = tf.unstack(batch.z, axis=1), tf.unstack(batch.action / model.action_sizes, axis=1)
    states, priors = [_state(z[0], z[1], action[1])], list[tf.Tensor]()
    for now in action[2:]:
        state, prior = _imagine(model, states[-1], now)
        states.append(state)
        priors.append(prior)
    misses = tf.stack([state.z for state in states[1:]], 1) - batch.z[:, 2:]
    terms = _transition_errors(misses, priors[0], model.dynamics.pace, batch.real)

    # The head sees the real next step, and every imagined one.
    real_next = _present(model, _state(z[1], z[2], action[2]))
    scored = tf.concat([real_next, *(_present(model, state) for state in states[1:])], 0)
    truth = Outcome(*(_first_twice(field[:, 2:]) for field in batch.outcome))
    for name, error in model.outcomes.errors(scored, truth)._asdict().items():
        terms[name] = _mean(error, _first_twice(batch.real))

    real = _backed_up(model, real_next, Outcome(*(field[:, 2] for field in batch.outcome)))
    terms["value"] = _value_error(model, space, states[0], states[-1], real, batch)
    if batch.pictures is not None:
        pictures = tf.image.convert_image_dtype(batch.pictures, tf.float32)
        terms["picture"] = tf.reduce_mean(tf.square(model.decoder.draw(batch.their_z) - pictures))
    return terms | {"loss": sum(_WEIGHTS.get(name, 1) * term for name, term in terms.items())}


def _transition_errors(
    misses: tf.Tensor, first_prior: tf.Tensor, pace: tf.Tensor, real: tf.Tensor
) -> dict[str, tf.Tensor]:
    """Of the mean, from its `misses` [B, H, D], and of the variance at the first step."""
    sizes = abs(misses) / pace
    # Each number is scored against its usual error, so those that are mostly noise count least.
    usual = tf.stop_gradient(tf.reduce_mean(sizes[:, 0], 0)) + 0.02
    by_step = tf.reduce_mean(sizes * tf.reduce_mean(usual) / usual, -1)
    log_variance = tf.split(first_prior, 2, -1)[1]
    surprise = tf.stop_gradient(tf.square(misses[:, 0])) * tf.exp(-log_variance) + log_variance
    return {
        # Errors grow along a rollout, and the near future matters most.
        "transition": _mean(by_step, real / tf.range(1.0, real.shape[1] + 1)),
        "spread": 0.5 * tf.reduce_mean(surprise - 2 * tf.math.log(pace)),
    }


def _value_error(
    model: Control, space: ActionSpace, start: State, last: State, real: tf.Tensor, batch: Stretches
) -> tf.Tensor:
    """Value iteration through the model: V(s) <- the best backup among a few random actions.

    Plans end in imagined states, so V is learned at the `last` of each rollout too. The maximum
    seeks out the model's errors, so at the `start` it is mixed with the `real` step's backup.
    """
    state = tf.nest.map_structure(lambda *pair: tf.stop_gradient(tf.concat(pair, 0)), start, last)
    copies = tf.nest.map_structure(lambda field: repeat_rows(field, _ACTIONS_TRIED), state)
    tried = as_actions(space, Draws(batch.seed).normal(copies.z.shape[0], len(space.low)))
    after = _present(model, _imagine(model, copies, tried / model.action_sizes)[0])
    backups = tf.reshape(_backed_up(model, after, model.outcomes(after)), [_ACTIONS_TRIED, -1])
    at_start, at_last = tf.split(tf.reduce_max(backups, 0), 2)
    target = tf.concat([at_start + _REAL_SHARE * (real - at_start), at_last], 0)
    error = model.critic(_present(model, state)) - tf.stop_gradient(target)
    return _mean(tf.square(error), tf.concat([batch.real[:, 0], batch.real[:, -1]], 0))


def _backed_up(model: Control, present: tf.Tensor, outcome: Outcome) -> tf.Tensor:
    """r + g (1 - end) V, in the critic's units."""
    later = model.discount * (1 - outcome.end) * tf.clip_by_value(model.critic(present), -1, 1)
    return (1 - model.discount) * outcome.reward / model.outcomes.reward_size + later


def _state(last_z: tf.Tensor, z: tf.Tensor, action: tf.Tensor) -> State:
    """What lies further back has no effect on later steps."""
    return State(Memory(last_z, 0 * z, 0 * action, action, tf.ones_like(z[:, :1])), z)


def _imagine(model: Control, state: State, action: tf.Tensor) -> tuple[State, tf.Tensor]:
    """The prior's mean one step later, and its statistics."""
    state, _, draw = model.step(state, Drives(action, None), tf.zeros_like(state.z))
    return state._replace(z=tf.split(draw.prior, 2, -1)[0]), draw.prior


def _present(model: Control, state: State) -> tf.Tensor:
    return model.dynamics.present(model.dynamics.output(state.memory), state.z)


def _first_twice(by_step: tf.Tensor) -> tf.Tensor:
    """[B, H] -> [(1 + H) B], a step at a time."""
    return tf.reshape(tf.transpose(tf.concat([by_step[:, :1], by_step], 1)), [-1])


def _mean(values: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(values * weights) / tf.reduce_sum(weights)
