"""Random fields whose distribution is known, and exact conditioning by one large matrix."""

import numpy as np

from snp_tf.models.seasonal.modes import Modes

SCORES = np.array([-1.6449, 0, 1.6449])


def autoregressive(steps, rates, seed=0):
    """[steps, len(rates)] stationary AR(1) processes of unit variance."""
    rates = np.asarray(rates, float)
    values = np.random.default_rng(seed).normal(size=(steps, len(rates)))
    for t in range(1, steps):
        values[t] = rates * values[t - 1] + np.sqrt(1 - rates**2) * values[t]
    return values


def some_modes(size, seed=0):
    rng = np.random.default_rng(seed)
    vectors = np.linalg.qr(rng.normal(size=(1, size, size))).Q
    signal = np.geomspace(10, 0.1, size)[None]
    rate = np.linspace(0.95, 0.3, size)[None]
    return Modes(np.zeros((1, size)), np.ones((1, size)), vectors, rate, signal, 0.1 * signal)


def draw(modes, steps, seed=0):
    """[steps, n] from the first group."""
    state = autoregressive(steps, modes.rate[0], seed) * modes.signal[0] ** 0.5
    noise = autoregressive(steps, 0 * modes.rate[0], seed + 1000) * modes.noise[0] ** 0.5
    return (state + noise) @ modes.vectors[0].T


def conditioned(modes, values):
    """The mean and the variance [T, n] of standardised `values` [T, n], given the known ones."""
    lag = abs(np.subtract.outer(*[np.arange(len(values))] * 2))[..., None]
    by_mode = modes.signal[0] * modes.rate[0] ** lag + modes.noise[0] * (lag == 0)
    joint = np.einsum("ik,stk,jk->sitj", modes.vectors[0], by_mode, modes.vectors[0])
    joint, known = joint.reshape(values.size, -1), ~np.isnan(values.ravel())
    weights = np.linalg.solve(joint[np.ix_(known, known)], joint[known])
    mean, variance = values.ravel()[known] @ weights, np.diag(joint - joint[:, known] @ weights)
    return mean.reshape(values.shape), variance.reshape(values.shape)


def hidden(values, share, seed=0):
    return np.where(np.random.default_rng(seed).random(values.shape) < share, np.nan, values)


def rmse(errors):
    return np.sqrt(np.mean(np.square(errors)))


def coverage(knots, truth):
    return np.mean((knots[..., 0] <= truth) & (truth <= knots[..., -1]))
