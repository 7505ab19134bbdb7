"""Builds the paper's TGQN and GQN."""

from snp_tf.layers.clocks import NoClock
from snp_tf.layers.conv_draw import ConvDraw
from snp_tf.models import scenes
from snp_tf.models.paper.config import PaperConfig
from snp_tf.models.paper.recurrences import BackwardEvidence, ConvTransition
from snp_tf.models.paper.renderer import Renderer
from snp_tf.models.paper.tower import Tower
from snp_tf.process import Process


def build(config: PaperConfig) -> Process:
    if not config.has_transition:
        # A learned offset would pile up in the GQN's running sum.
        return scenes.gqn(
            config,
            lambda time_size: _tower(config, time_size, learned_offset=False),
            lambda time_size: _renderer(config, time_size, h_depth=0),
        )
    side = config.image_size // (4 * config.patch_size)
    width, h_depth = config.kernel_size, config.transition_depth
    code_and_action = config.tower_depth + config.action_size
    evidence_and_action = config.evidence_depth + config.action_size
    reads_context = config.transition_context
    drive_depth = code_and_action if reads_context else 1 + config.action_size
    return Process(
        NoClock(),
        _tower(config, 0, learned_offset=True),
        ConvTransition(side, drive_depth, config.z_depth, h_depth, width, reads_context),
        BackwardEvidence(side, code_and_action, config.evidence_depth, width),
        ConvDraw(side, code_and_action, evidence_and_action, h_depth, **scenes.draw_sizes(config)),
        _renderer(config, 0, h_depth),
        action_sizes=config.action_divisors,
    )


def _tower(config: PaperConfig, time_size: int, learned_offset: bool) -> Tower:
    return Tower(
        config.image_size,
        config.viewpoint_size + time_size,
        config.tower_depth,
        patch_size=config.patch_size,
        learned_offset=learned_offset,
        background=config.background,
        prepare_x=config.centred,
    )


def _renderer(config: PaperConfig, time_size: int, h_depth: int) -> Renderer:
    return Renderer(
        config.image_size,
        config.viewpoint_size + time_size,
        h_depth,
        config.z_depth,
        depth=config.renderer_depth,
        canvas_depth=config.canvas_depth,
        steps=config.renderer_steps,
        width=config.kernel_size,
        patch_size=config.patch_size,
        canvas_feedback=config.canvas_feedback,
        pixels=scenes.pixels(config),
        prepare_x=config.centred,
    )
