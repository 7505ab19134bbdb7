"""The seasonal model's parts, as one `Process`."""

import keras
import tensorflow as tf

from snp_tf.layers.clocks import NoClock
from snp_tf.layers.integrated import Integrated
from snp_tf.models.seasonal.config import SeasonalConfig
from snp_tf.models.seasonal.memory import PlaceEncoder, Places, Window
from snp_tf.models.seasonal.quantiles import EXPORTED_LEVELS, Quantiles
from snp_tf.models.seasonal.readout import Readout, Targets
from snp_tf.models.seasonal.tape import Tape
from snp_tf.process import Process

_X = "A place's coordinates, and then its inputs that are known ahead, as table.json lists them."


class WindowDecoder(keras.layers.Layer):
    """A `Decoder`, which lays the scenes' windows end to end as one tape."""

    takes_missing, chunk_size = True, 256

    def __init__(
        self, config: SeasonalConfig, readout: Readout, places: Places, window: Window
    ) -> None:
        super().__init__()
        self.readout, self._places, self._unpack = readout, places, window.unpack
        self.y_shape, self._length = (config.y_size,), config.window
        self.extra_outputs = {"quantiles": (config.y_size, len(EXPORTED_LEVELS))}
        self.conventions = {
            "context_x": f"{_X} A reading must be at one of the table's places.",
            "query_x": _X,
            "quantiles": f"Those of each column of y at the levels {EXPORTED_LEVELS}.",
        }

    def decode(self, h: tf.Tensor, z: tf.Tensor, x: tf.Tensor, owner: tf.Tensor) -> Quantiles:
        (values, origin, lead), [columns], size = self._unpack(h), self.y_shape, self._places.size
        tape = Tape(tf.cast(values[..., :columns], tf.float64), values[..., columns:])
        targets = Targets(
            first=owner * self._length,
            origin=(owner + 1) * self._length - 1,
            place=self._places.index(x),
            x=tf.cast(x[:, :size], tf.float64),
            tick=tf.cast(tf.gather(origin, owner), tf.float64),
            lead=tf.gather(lead, owner),
            inputs=x[:, size:],
        )
        return self.readout.distribution(tape, targets, tf.constant(self._length))


class Seasonal(Process):
    dynamics: Window
    decoder: WindowDecoder

    def __init__(self, config: SeasonalConfig) -> None:
        readout = Readout(config)
        encoder = PlaceEncoder(config, places := Places(config, readout))
        window = Window(config.window, encoder.embedding_shape)
        decoder = WindowDecoder(config, readout, places, window)
        super().__init__(NoClock(), encoder, window, None, Integrated(), decoder)
