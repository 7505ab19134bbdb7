"""Builds the SNP and the NP. Their layers are in `snp_tf.layers`, for other models to use too."""

from snp_tf.layers import sums
from snp_tf.layers.clocks import ActionClock, NoClock, StepClock
from snp_tf.layers.regression import GaussianLatent, MLPDecoder, TwoLSTMs
from snp_tf.layers.set_mlp import SetMLP, average
from snp_tf.models.regression.config import RegressionConfig
from snp_tf.models.regression.units import StandardisedDecoder, StandardisedEncoder, Units
from snp_tf.process import Process


def build(config: RegressionConfig) -> Process:
    width, recurrent = config.width, config.has_transition
    clock = NoClock() if recurrent else _baseline_clock(config)
    x_size, y_size = config.x_size + clock.code_size, config.y_size
    units = Units(config.x_size, y_size) if config.standardise else None

    def encoder(layers: int) -> SetMLP:
        sizes = x_size + y_size, width, layers
        return StandardisedEncoder(units, *sizes) if units else SetMLP(*sizes)

    def decoder() -> MLPDecoder:
        sizes = x_size, y_size, width
        return StandardisedDecoder(units, *sizes) if units else MLPDecoder(*sizes)

    return Process(
        clock,
        encoder(layers=3),
        TwoLSTMs(width, config.action_size) if recurrent else _mean_so_far(width),
        sums.this_step if recurrent else sums.steps_so_far,
        GaussianLatent(width, recurrent),
        decoder(),
        context_encoder=encoder(layers=6),
        action_sizes=config.action_divisors,
    )


def _baseline_clock(config: RegressionConfig) -> ActionClock | StepClock:
    if config.action_size:
        return ActionClock(config.action_size, 32)
    # ReLU layers grow with their input, so in a long stream an endless code would overflow z.
    return StepClock(0.25, 0.5 / config.time_span, stop=5.0 * config.time_span)


def _mean_so_far(width: int) -> sums.RunningSum:
    return sums.RunningSum((2 * (width + 1),), read=lambda code: average(code, paths=2))
