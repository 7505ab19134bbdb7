"""Builds the TGQN and GQN of the map design."""

from snp_tf.layers import sums
from snp_tf.layers.cameras import Camera, Crop, Pinhole
from snp_tf.layers.clocks import NoClock
from snp_tf.layers.conv_draw import ConvDraw
from snp_tf.models import scenes
from snp_tf.models.map.config import MapConfig
from snp_tf.models.map.guesses import GuessingProcess, GuessingRenderer
from snp_tf.models.map.layers import MapEncoder, MapRenderer, SlidingMap
from snp_tf.process import Process


def build(config: MapConfig) -> Process:
    if not config.has_transition:
        return scenes.gqn(
            config,
            lambda time_size: _encoder(config, time_size),
            lambda time_size: _renderer(config, time_size, h_depth=0),
        )
    side, h_depth = config.map_size, config.transition_depth
    code_and_action = config.tower_depth + config.action_size
    return (GuessingProcess if config.guesses else Process)(
        NoClock(),
        _encoder(config, 0),
        SlidingMap(side, config.tower_depth, config.action_size, config.z_depth, h_depth),
        sums.this_step,
        ConvDraw(side, code_and_action, code_and_action, h_depth, **scenes.draw_sizes(config)),
        _renderer(config, 0, h_depth),
        action_sizes=config.action_divisors,
    )


def camera(config: MapConfig) -> Camera:
    if config.camera == "fixed":
        return Crop(1.0)
    if config.camera == "crop":
        return Crop(config.crop_share)
    if config.camera == "pinhole":
        return Pinhole(config.map_reach, config.map_height, config.in_scene)
    return scenes.ring(config, config.map_reach, config.map_height)


def _encoder(config: MapConfig, time_size: int) -> MapEncoder:
    return MapEncoder(
        camera(config),
        config.image_size,
        config.map_size,
        config.tower_depth,
        time_size=time_size,
        background=config.background,
    )


def _renderer(config: MapConfig, time_size: int, h_depth: int) -> MapRenderer:
    return (GuessingRenderer if config.guesses else MapRenderer)(
        camera(config),
        config.image_size,
        config.map_size,
        h_depth,
        config.z_depth,
        config.renderer_depth,
        time_size=time_size,
        pixels=scenes.pixels(config),
    )
