"""The Kalman model, against Gaussian conditioning written out in NumPy."""

import numpy as np
import pytest
import tensorflow as tf

from snp_tf.episode import Sets
from snp_tf.inference.local import LocalPredictor
from snp_tf.models.kalman.config import KalmanConfig
from snp_tf.models.kalman.motion import Moments
from snp_tf.models.kalman.scales import Scale
from snp_tf.rollout import rollout
from snp_tf.support.errors import UserError
from tests.helpers import assert_close, random_model

CONFIG = KalmanConfig("kalman", x_size=2, y_size=2, anchors=4, timed=True, cycles=1)


@pytest.fixture(scope="module")
def model():
    return random_model(CONFIG)


def joint(moments, column):
    v, u, vv, vu, uu = (np.float64(part[0, column]) for part in moments)
    return np.r_[v[:, 0], u[:, 0]], np.block([[vv, vu], [vu.T, uu]])


def test_motion_solves_its_differential_equation(model):
    motion, rng = model.dynamics.motion, np.random.default_rng(0)
    start = motion.start()._replace(
        v=rng.normal(size=(1, 2, 4, 1)), u=rng.normal(size=(1, 2, 4, 1))
    )
    a, b, fast, slow = (part.numpy()[1] for part in motion.derive()[:4])
    drift = np.block([[-np.diag(a[:, 0]), np.eye(4)], [0 * fast, -np.diag(b[:, 0])]])
    noise, (mean, covariance) = (
        np.block([[2 * fast, 0 * fast], [0 * fast, 3 * slow]]),
        joint(start, 1),
    )
    for dt in [1.5 / 20_000] * 20_000:
        mean = mean + dt * drift @ mean
        covariance = covariance + dt * (drift @ covariance + covariance @ drift.T + noise)
    later = motion.predict(
        Moments(*map(tf.constant, start)), np.full((1, 1, 1, 1), 1.5), [2.0, 3.0]
    )
    for actual, expected in zip(joint(later, 1), (mean, covariance), strict=True):
        assert_close(actual, expected, 1e-3)


def test_a_step_is_exact_conditioning_on_the_readings_that_are_there(model):
    rng, dynamics, basis = np.random.default_rng(1), model.dynamics, model.decoder.basis
    x, y = rng.normal(size=(2, 5, 2)).astype(np.float32)
    y[1, 0] = y[3, 1] = np.nan
    time = tf.constant([[3.0]])
    drive = model.observe(
        Sets(x[None, None], y[None, None], tf.constant([[5]])), time[None]
    ).dynamics
    before = dynamics.predict(dynamics.initial_state(1), time)
    after = dynamics.step(drive[:, 0], None, dynamics.initial_state(1))
    phi, left = (part.numpy() for part in basis.features(tf.constant(x)))
    for column, values in enumerate(basis.y_scale.standardised(y).numpy().T):
        known, (mean, covariance) = ~np.isnan(values), joint(before.moments, column)
        reads = np.c_[phi[column], 0 * phi[column]][known]
        noise = np.diag((left[column] + basis.noise()[column].numpy())[known])
        gain = covariance @ reads.T @ np.linalg.inv(reads @ covariance @ reads.T + noise)
        expected = phi[column][known] @ dynamics.output(before)[0, column, :4].numpy()
        actual = joint(after.moments, column)
        assert_close(actual[0], mean + gain @ (values[known] - expected))
        assert_close(actual[1], covariance - gain @ reads @ covariance)


def test_blind_steps_equal_one_long_step_and_time_cannot_go_back(model):
    stream = LocalPredictor(CONFIG, model).session(0)
    stream.step([[0, 1]], [[0.5, np.nan]], action=[10])
    jumped, places = stream.fork(1), [[0.3, 0.2]]
    jumped.step(action=[14.5])
    for time in (11, 11, 14.5):
        stream.step(action=[time])
    assert_close(stream.render(places)[:2], jumped.render(places)[:2])
    with pytest.raises(UserError, match="must not go back"):
        stream.step(action=[14])
    with pytest.raises(UserError, match="context_y holds"):
        stream.step([[0, 1]], [[np.inf, 0]], action=[20])


def test_smoothing_is_refused_and_is_not_passed_off_as_filtering(model):
    with pytest.raises(UserError, match="no posterior"):
        LocalPredictor(CONFIG, model).smooth([[[]]], [[[]]], [[[]]])


def test_only_skewed_positive_columns_are_bent_and_their_moments_come_back():
    rng, scale = np.random.default_rng(2), Scale(3)
    normal = rng.normal(size=(50_000, 1))
    values = np.c_[1e5 + normal, 20 * np.exp(0.7 * normal), np.exp(normal) - 5]
    scale.adapt(values)
    standard = scale.standardised(values).numpy()
    assert_close(standard[:, 0], normal[:, 0], 0.02)
    assert_close(standard[:, 1], normal[:, 0], 0.03)
    assert np.corrcoef(standard[:, 2], values[:, 2])[0, 1] > 0.9999
    restored = scale.restored(np.zeros(3), np.ones(3))
    assert restored.mean().numpy() == pytest.approx(values.mean(0), rel=0.01)
    assert restored.stddev().numpy() == pytest.approx(values.std(0), rel=0.03)


def plain_filter(model, x, y, times, queries):
    """One column's predictions at each step from a textbook filter over the state (v, u).

    The transition comes from Van Loan's matrix exponential. Only the model's learned matrices are
    shared with it. Yields the standardised mean and variance, before any inflation.
    """
    dynamics, basis, column, size = model.dynamics, model.decoder.basis, 1, CONFIG.anchors
    a, b, fast, slow = (part.numpy()[column] for part in dynamics.motion.derive()[:4])
    drift = np.block([[-np.diag(a[:, 0]), np.eye(size)], [0 * fast, -np.diag(b[:, 0])]])
    diffusion, noise = np.block([[fast, 0 * fast], [0 * fast, slow]]), basis.noise().numpy()[column]
    mean, covariance = joint(dynamics.motion.start(), column)
    level, shared, cycles, scale = (
        weight.numpy()[column]
        for weight in (dynamics.level, dynamics.shared, dynamics.cycles, dynamics.cycle_pace)
    )

    def observe(places, time):
        phi, residual = (part.numpy()[column] for part in basis.features(tf.constant(places)))
        angle = 2 * np.pi * time / dynamics.periods.numpy()[0]
        usual = 0.03 * level[:, 0] + scale * (shared + cycles) @ [np.sin(angle), np.cos(angle)]
        return np.c_[phi, 0 * phi], phi @ basis.modes.numpy()[column].T @ usual, residual + noise

    for places, values, time, dt in zip(x, y, times, np.diff(times, prepend=times[0]), strict=True):
        blocks = tf.linalg.expm(dt * np.block([[-drift, diffusion], [0 * drift, drift.T]])).numpy()
        transition = blocks[2 * size :, 2 * size :].T
        mean = transition @ mean
        covariance = transition @ (covariance @ transition.T + blocks[: 2 * size, 2 * size :])
        values = basis.y_scale.standardised(values).numpy()[:, column]
        for row, offset, variance, value in zip(*observe(places, time), values, strict=True):
            if not np.isnan(value):
                gain = covariance @ row / (row @ covariance @ row + variance)
                mean = mean + gain * (value - offset - row @ mean)
                covariance = covariance - np.outer(gain, row @ covariance)
        rows, offsets, variances = observe(queries, time)
        yield rows @ mean + offsets, np.sum(rows @ covariance * rows, 1) + variances


def test_whole_sequences_match_an_independent_filter(monkeypatch):
    """With uneven and zero gaps, missing values and empty steps. Calibration is switched off."""
    model, rng, length = random_model(CONFIG, seed=3), np.random.default_rng(4), 30
    calibrator = model.dynamics.watcher
    calibrator.gains.set_weights([0 * weight for weight in calibrator.gains.get_weights()])
    monkeypatch.setattr(calibrator, "log_inflation", lambda state: 0 * state.width)
    model.decoder.basis.y_scale.adapt(rng.normal(290, 5, (99, 2)), bend=False)
    model.dynamics.periods.assign([7.0])
    x = np.float32(rng.normal(0, 0.3, (2, length, 3, 2)))
    y = np.float32(np.where(rng.random(x.shape) < 0.2, np.nan, rng.normal(290, 5, x.shape)))
    count, queries = np.int32(rng.integers(0, 4, (2, length))), x[0, 0] + np.float32(0.1)
    times = np.float32(rng.choice([0, 0.25, 1, 2.5], (2, length)).cumsum(1))
    found = rollout(
        model,
        Sets(*map(tf.constant, (x, y, count))),
        tf.constant(times[..., None]),
        tf.broadcast_to(queries, x.shape),
        tf.zeros([2, 2], tf.int32),
    )
    y[np.arange(3) >= count[..., None]] = np.nan
    scale = model.decoder.basis.y_scale
    spread = scale.knee.numpy()[1] * scale.spread.numpy()[1]
    for row in range(2):
        mean, variance = np.stack(list(plain_filter(model, x[row], y[row], times[row], queries)), 1)
        assert_close(scale.standardised(found.mean[row])[..., 1], mean, 1e-3)
        assert_close(found.stddev[row, ..., 1] / spread, np.sqrt(variance), 1e-3)
