"""The engine of the Kalman model, for scattered readings and for the runs of 0.5.0."""

from data_pipelines.tables.history import History
from snp_tf.models.kalman.config import KalmanConfig
from snp_tf.models.kalman.model import Kalman
from trainers.forecasting.kalman.fitting import fit
from trainers.forecasting.kalman.preparing import notes
from trainers.forecasting.kalman.projecting import Projector

__all__ = ["Projector", "describe", "fit", "notes"]


def describe(config: KalmanConfig, model: Kalman, history: History) -> str:
    periods = ", ".join(f"{period:.4g}" for period in model.dynamics.periods.numpy())
    cycles = f"waves of {periods} steps" if periods else "no cycles"
    unused = " It does not use the inputs." if history.input_names else ""
    return f"The model is a Kalman filter of {config.anchors} anchors, with {cycles}.{unused}"
