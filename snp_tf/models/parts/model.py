"""Builds the TGQN of the parts design."""

import tensorflow as tf

from snp_tf.episode import Episode
from snp_tf.layers.clocks import NoClock
from snp_tf.layers.pixels import Pixels
from snp_tf.models.parts import geometry, training
from snp_tf.models.parts.background import Background
from snp_tf.models.parts.config import PartsConfig
from snp_tf.models.parts.correction import Correction
from snp_tf.models.parts.decoder import SceneDecoder
from snp_tf.models.parts.guesses import FaceGuesses
from snp_tf.models.parts.patches import PatchEncoder
from snp_tf.models.parts.recolouring import Recolouring
from snp_tf.models.parts.solids import Solid, SolidRenderer
from snp_tf.models.parts.splats import SplatRenderer
from snp_tf.models.parts.state import Layout
from snp_tf.models.parts.tracker import PartLatent, Targets, Tracker
from snp_tf.models.parts.transition import Transition
from snp_tf.models.parts.turning import SolidCorrection, TurningTransition
from snp_tf.process import Process


class PartsProcess(Process):
    rig_weights = (
        "decoder.background.",
        "encoder.segmenter.",
        "decoder.renderer.stacking.",
        "dynamics.first",
        "dynamics.known_forms.",
        "dynamics.transition.drive.",
        "dynamics.transition.torque.",
    )

    def own_loss(self, episode: Episode, seed: tf.Tensor, warming_up: bool) -> dict[str, tf.Tensor]:
        return training.losses(self, episode, seed, warming_up)


def build(config: PartsConfig) -> Process:
    rig, size, width = geometry.rig(config), config.image_size, config.part_width
    layout, background = (
        Layout(config.parts, Solid.size(config.faces)),
        Background(rig, size, width // 2),
    )
    encoder = PatchEncoder(rig, background, size, config.patches)
    transition, correction, renderer, recolouring = (_solids if config.faces else _splats)(
        config, rig
    )
    return PartsProcess(
        NoClock(),
        encoder,
        Tracker(layout, encoder.unpack, config.action_size, transition, correction),
        Targets(),
        PartLatent(layout, encoder.unpack, correction.correct),
        SceneDecoder(
            layout, rig, background, renderer, recolouring, Pixels(0.0, config.pixel_variance), size
        ),
        action_sizes=config.action_divisors,
    )


def _splats(config: PartsConfig, rig: geometry.Rig) -> tuple:
    width = config.part_width
    return (
        Transition(config.action_size, width, rig.reach),
        Correction(width, rig.reach),
        SplatRenderer(config.splats, width, config.image_size, rig.is_flat),
        Recolouring(),
    )


def _solids(config: PartsConfig, rig: geometry.Rig) -> tuple:
    width = config.part_width
    renderer = SolidRenderer(config.faces, width // 2, config.image_size)
    return (
        TurningTransition(config.action_size, width, rig.reach),
        SolidCorrection(width, rig.reach, renderer),
        renderer,
        FaceGuesses(),
    )
