"""The Kalman model's parts, as one `Process`."""

from snp_tf.layers.clocks import NoClock
from snp_tf.layers.integrated import Integrated
from snp_tf.models.kalman.basis import Basis
from snp_tf.models.kalman.config import KalmanConfig
from snp_tf.models.kalman.filter import Filter
from snp_tf.models.kalman.readings import BasisDecoder, GramEncoder
from snp_tf.process import Process


class Kalman(Process):
    dynamics: Filter
    decoder: BasisDecoder

    def __init__(self, config: KalmanConfig) -> None:
        basis = Basis(config.x_size, config.y_size, config.anchors)
        encoder, decoder = GramEncoder(basis), BasisDecoder(basis)
        dynamics = Filter(basis, config.timed, config.cycles)
        super().__init__(NoClock(), encoder, dynamics, None, Integrated(), decoder)
