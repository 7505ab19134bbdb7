"""What the builders of the scene models share."""

from collections.abc import Callable
from typing import Any

from snp_tf.layers import sums
from snp_tf.layers.cameras import Ring
from snp_tf.layers.clocks import ActionClock, StepClock
from snp_tf.layers.conv_draw import StaticConvDraw
from snp_tf.layers.pixels import Pixels
from snp_tf.models.configs import CameraConfig, SceneConfig
from snp_tf.parts import Decoder, Encoder
from snp_tf.process import Process


def pixels(config: SceneConfig) -> Pixels:
    return Pixels(config.background, config.pixel_variance, config.pixel_noise)


def draw_sizes(config: SceneConfig) -> dict[str, Any]:
    """The keyword arguments of `ConvDraw`."""
    return {
        "depth": config.draw_depth,
        "steps": config.draw_steps,
        "latent_depth": config.latent_depth,
        "width": config.kernel_size,
        "posterior_offset": config.posterior_offset,
    }


def ring(config: CameraConfig, reach: float, height: float) -> Ring:
    return Ring(
        reach,
        height,
        radius=config.ring_radius,
        elevation=config.ring_height,
        pitch=config.ring_pitch,
        field_of_view=config.ring_field_of_view,
    )


def gqn(
    config: SceneConfig,
    make_encoder: Callable[[int], Encoder],
    make_decoder: Callable[[int], Decoder],
) -> Process:
    """The baseline of a design. Its encoder and decoder are made for the size of a time code."""
    clock = ActionClock(config.action_size, 32) if config.action_size else StepClock(0, 1 / 50)
    encoder = make_encoder(clock.code_size)
    side, _, depth = encoder.embedding_shape
    return Process(
        clock,
        encoder,
        sums.RunningSum(encoder.embedding_shape),
        sums.WholeEpisode(),
        StaticConvDraw(side, depth, **draw_sizes(config)),
        make_decoder(clock.code_size),
        z_spans_episode=True,
        action_sizes=config.action_divisors,
    )
