"""An engine whose answers are known: a Gaussian random walk from the nearest place's last reading.

Its one parameter, each column's spread of a step, is kept in a weight of a tiny Kalman model.
"""

from statistics import NormalDist

import numpy as np
import pandas as pd

from snp_tf.models.kalman.config import KalmanConfig
from trainers.forecasting.forecaster import Forecaster

FITS, ASKED = [], []


def fit(history, until, settings):
    FITS.append((until, settings))
    place, _, ticks, y = history.arrays
    changes = pd.DataFrame(y[ticks <= until]).groupby(place[ticks <= until]).diff()
    config = KalmanConfig("kalman", 1, 1, anchors=1, timed=True, cycles=y.shape[1])
    (model := config.build()).dynamics.periods.assign(changes.std().fillna(1).to_numpy())
    return config, model, 1


def describe(config, model, history):
    return "The model is a random walk."


def Projector(model):
    def project(history, requests, levels):
        ASKED.append(requests)
        place, _, ticks, y = history.arrays
        x, own = history.places.coordinates, requests.place.copy()
        own[own < 0] = np.square(requests.coordinates[own < 0, None] - x).sum(-1).argmin(1)
        asked = pd.DataFrame({"place": own.astype(int), "issued": 1.0 * requests.issued})
        asked, centre = asked.sort_values("issued"), np.zeros((len(own), y.shape[1]))
        for column in range(y.shape[1]):
            known = pd.DataFrame({"place": place.astype(int), "issued": ticks, "y": y[:, column]})
            found = pd.merge_asof(asked, known.dropna().sort_values("issued"), "issued", by="place")
            centre[asked.index, column] = found["y"].fillna(0)
        lead = np.maximum(requests.ticks - np.minimum(requests.issued, ticks.max()), 0)
        stddev = np.outer(np.sqrt(lead), model.dynamics.periods.numpy())
        scores = [0, *map(NormalDist().inv_cdf, levels)]
        floor = np.where((y < 0).any(0), -np.inf, 0)[:, None]
        return np.maximum(centre[..., None] + stddev[..., None] * scores, floor)

    return project


def walks(steps=200, places=3, shared=0.0, seed=0):
    """Daily random walks near 1,000 with steps of variance 1, of which `shared` is common."""
    rng = np.random.default_rng(seed)
    changes = (1 - shared) ** 0.5 * rng.normal(size=(steps, places))
    changes += shared**0.5 * rng.normal(size=(steps, 1))
    days = pd.date_range("2024-01-01", periods=steps)
    table = pd.MultiIndex.from_product([days, range(places)]).to_frame(False, ["day", "depth"])
    return table.assign(heat=1000 + changes.cumsum(0).ravel())


def fitted(table, **settings):
    return Forecaster.fit(table, **{"time": "day", "x": "depth", "y": "heat"} | settings)
