"""The Kalman model's parts, as one `Process`."""

from snp_tf.layers.clocks import NoClock
from snp_tf.models.configs import SNPConfig
from snp_tf.models.kalman.basis import Basis
from snp_tf.models.kalman.filter import Filter
from snp_tf.models.kalman.readings import BasisDecoder, GramEncoder, Integrated
from snp_tf.process import Process


class Kalman(Process):
    dynamics: Filter
    decoder: BasisDecoder

    def __init__(self, config: SNPConfig) -> None:
        basis = Basis(config)
        encoder, decoder = GramEncoder(config, basis), BasisDecoder(config, basis)
        super().__init__(NoClock(), encoder, Filter(config, basis), None, Integrated(), decoder)
