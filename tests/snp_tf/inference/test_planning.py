"""The planner, on a model whose best plans are known."""

import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf

from snp_tf import rollout
from snp_tf.episode import Outcome
from snp_tf.inference import planning
from snp_tf.inference.local import LocalPredictor
from snp_tf.layers.clocks import NoClock
from snp_tf.layers.integrated import Integrated
from snp_tf.models.control.codes import VectorCodes
from snp_tf.models.control.config import ControlConfig
from snp_tf.models.control.decoders import VectorDecoder
from snp_tf.process import Process
from snp_tf.support.errors import UserError
from tests.helpers import CONFIGS, CONTROL_CONFIGS, random_model


class Walk(keras.layers.Layer):
    """h is a place, to which each action adds its product with `moves` [A, D]."""

    def __init__(self, moves):
        super().__init__()
        self.moves = np.float32(moves)

    def initial_state(self, batch):
        return tf.zeros([batch, self.moves.shape[1]])

    def drive(self, context, action):
        return action @ self.moves

    def step(self, drive, z, memory):
        return memory + drive

    def output(self, memory):
        return memory


class Known:
    def __init__(self, reward, end=lambda place: 0 * place[:, 0]):
        self.reward, self.end = reward, end

    def read(self, h, z, time):
        return h

    def __call__(self, place):
        return Outcome(self.reward(place), self.end(place))


def walker(moves, outcomes):
    codes = VectorCodes(1)
    decoder = VectorDecoder(codes.units, 1)
    model = Process(NoClock(), codes, Walk(moves), None, Integrated(), decoder)
    model.outcomes = outcomes
    return model


def next_actions(model, space, **settings):
    size = len(model.dynamics.moves)
    config = ControlConfig(y_size=1, action_size=size, action_space=space, **settings)
    belief = rollout.begin(model, tf.constant([[0, row] for row in range(4)]))
    return planning.next_action(config, model, belief, None).numpy()


@pytest.mark.parametrize("seed", range(5))
def test_discrete_plans_agree_with_trying_every_sequence(seed):
    moves, rng = np.array([-1, 0, 1]), np.random.default_rng(seed)
    rewards, ends = rng.normal(size=7).astype(np.float32), np.float32(rng.random(7) < 0.3)

    def worth(sequence):
        total, weight = 0.0, 1.0
        for place in 3 + np.cumsum(moves[list(sequence)]):
            total, weight = total + weight * rewards[place], weight * 0.9 * (1 - ends[place])
        return total

    def look_up(table):
        return lambda place: tf.gather(table, 3 + tf.cast(place[:, 0], tf.int32))

    model = walker(moves[:, None], Known(look_up(rewards), look_up(ends)))
    best = max(itertools.product(range(3), repeat=3), key=worth)
    found = next_actions(model, "one_hot", horizon=3, candidates=512, iterations=4, discount=0.9)
    assert found.tolist() == [np.eye(3)[best[0]].tolist()] * 4


def test_continuous_plans_reach_the_best_place_within_their_bounds():
    model = walker(np.eye(2), Known(lambda place: -tf.reduce_sum(abs(place - [7.0, 3.0]), 1)))
    found = next_actions(model, "0,-1,10,1", horizon=2, candidates=1024, iterations=12)
    assert found == pytest.approx(np.tile([7, 1], (4, 1)), abs=0.2)
    assert found[:, 1].max() <= 1


def test_a_value_looks_past_the_horizon():
    model = walker([[-1], [1]], Known(lambda place: -0.1 * place[:, 0]))
    assert next_actions(model, "one_hot", horizon=2).argmax(1).tolist() == [0] * 4
    model.value = lambda place: place[:, 0]
    assert next_actions(model, "one_hot", horizon=2).argmax(1).tolist() == [1] * 4


def test_a_streams_action_depends_on_that_stream_alone():
    config = CONTROL_CONFIGS["control"]
    model = LocalPredictor(config, random_model(config))
    y, action = np.random.default_rng(0).normal(size=(3, 1, 4)), np.zeros((3, 2))
    state = model.step(model.start([[0, 0], [0, 1], [5, 2]]), y[..., :1], y, action=action)
    together = model.act(state)
    assert model.act(state[2:]) == pytest.approx(together[2:], abs=1e-4)
    assert np.ptp(together, axis=0).max() > 0.01
    with pytest.raises(UserError, match="goal_y must have the shape"):
        model.act(state, goal=np.zeros((3, 5)))


def test_a_model_without_rewards_cannot_act():
    model = LocalPredictor(CONFIGS["snp"], CONFIGS["snp"].build())
    with pytest.raises(UserError, match="no actions or no rewards"):
        model.session().act()
