"""Builds models from their configs."""

from collections.abc import Callable
from typing import Any

from snp_tf.layers import sums
from snp_tf.layers.clocks import ActionClock, NoClock, StepClock
from snp_tf.layers.conv_draw import ConvDraw, StaticConvDraw
from snp_tf.layers.regression import GaussianLatent, MLPDecoder, TwoLSTMs
from snp_tf.layers.set_mlp import SetMLP, average
from snp_tf.models.configs import Config, SNPConfig, TGQNConfig
from snp_tf.models.kalman.process import Kalman
from snp_tf.models.map.guesses import COLOURS
from snp_tf.models.map.lasting import LastingProcess
from snp_tf.models.map.maps import MapEncoder, MapRenderer, SlidingMap
from snp_tf.models.objects.object_draw import ObjectDraw
from snp_tf.models.objects.objects import SpriteRenderer, VoteEncoder
from snp_tf.models.objects.tracker import Tracker
from snp_tf.models.paper.recurrences import BackwardEvidence, ConvTransition
from snp_tf.models.paper.renderer import Renderer
from snp_tf.models.paper.tower import Tower
from snp_tf.process import Process
from snp_tf.support.frames import as_numbers


def _paper_tgqn(config: TGQNConfig) -> Process:
    side, width = config.grid_size, config.kernel_size
    code_and_action = config.tower_depth + config.action_size
    return Process(
        NoClock(),
        Tower(config, config.viewpoint_size, learned_offset=True),
        ConvTransition(side, code_and_action, config.z_depth, config.transition_depth, width),
        BackwardEvidence(side, code_and_action, config.evidence_depth, width),
        ConvDraw(
            config,
            code_and_action,
            config.evidence_depth + config.action_size,
            config.transition_depth,
        ),
        Renderer(config, config.viewpoint_size, config.transition_depth),
    )


def _map_tgqn(config: TGQNConfig) -> Process:
    code_and_action = config.tower_depth + config.action_size
    parts = (
        NoClock(),
        MapEncoder(config, time_size=0),
        SlidingMap(config),
        sums.this_step,
        ConvDraw(config, code_and_action, code_and_action, config.transition_depth),
        MapRenderer(config, 0, config.transition_depth),
    )
    return LastingProcess(*parts, lasting=COLOURS) if config.guesses else Process(*parts)


def _objects_tgqn(config: TGQNConfig) -> Process:
    tracker = Tracker(config)
    latent, renderer = ObjectDraw(config, tracker), SpriteRenderer(config)
    return Process(NoClock(), VoteEncoder(config), tracker, sums.this_step, latent, renderer)


def _tgqn(config: TGQNConfig) -> Process:
    return {"paper": _paper_tgqn, "map": _map_tgqn, "objects": _objects_tgqn}[config.design](config)


def _gqn(config: TGQNConfig) -> Process:
    clock = ActionClock(config.action_size, 32) if config.action_size else StepClock(0, 1 / 50)
    x_size, paper = config.viewpoint_size + clock.code_size, config.design == "paper"
    # An offset would pile up in the running sum.
    encoder = (
        Tower(config, x_size, learned_offset=False)
        if paper
        else MapEncoder(config, clock.code_size)
    )
    return Process(
        clock,
        encoder,
        sums.RunningSum(encoder.embedding_shape),
        sums.WholeEpisode(),
        StaticConvDraw(config),
        Renderer(config, x_size, 0) if paper else MapRenderer(config, clock.code_size, 0),
        z_spans_episode=True,
    )


def _snp(config: SNPConfig) -> Process:
    point_size = config.x_size + config.y_size
    return Process(
        NoClock(),
        SetMLP(point_size, config.width, layers=3),
        TwoLSTMs(config.width),
        sums.this_step,
        GaussianLatent(config.width, recurrent=True),
        MLPDecoder(config.x_size, config.y_size, config.width),
        context_encoder=SetMLP(point_size, config.width, layers=6),
    )


def _np(config: SNPConfig) -> Process:
    # ReLU layers grow with their input, so in a long stream an endless code would overflow z.
    clock = StepClock(0.25, 0.5 / config.time_span, stop=5.0 * config.time_span)
    x_size = config.x_size + clock.code_size
    point_size = x_size + config.y_size
    return Process(
        clock,
        SetMLP(point_size, config.width, layers=3),
        sums.RunningSum((2 * (config.width + 1),), read=lambda code: average(code, paths=2)),
        sums.steps_so_far,
        GaussianLatent(config.width, recurrent=False),
        MLPDecoder(x_size, config.y_size, config.width),
        context_encoder=SetMLP(point_size, config.width, layers=6),
    )


_BUILDERS: dict[str, Callable[[Any], Process]] = {
    "tgqn": _tgqn,
    "gqn": _gqn,
    "snp": _snp,
    "np": _np,
    "kalman": Kalman,
}


def build(config: Config) -> Process:
    """A model with fresh weights. `keras.utils.set_random_seed` makes them repeatable."""
    model = _BUILDERS[config.model](config)
    if isinstance(config, TGQNConfig) and config.action_sizes:
        model.action_sizes = as_numbers("action_sizes", config.action_sizes, config.action_size)
    return model
