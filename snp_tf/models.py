"""Builds models from their configs."""

from snp_tf.configs import TGQNConfig
from snp_tf.layers.conv_draw import ConvDraw
from snp_tf.layers.recurrences import BackwardEvidence, ConvTransition
from snp_tf.layers.renderer import Renderer
from snp_tf.layers.tower import Tower
from snp_tf.process import Process


def _tgqn(config: TGQNConfig) -> Process:
    side, width = config.grid_size, config.kernel_size
    code_and_action = config.tower_depth + config.action_size
    return Process(
        Tower(config),
        ConvTransition(side, code_and_action, config.z_depth, config.transition_depth, width),
        BackwardEvidence(side, code_and_action, config.evidence_depth, width),
        ConvDraw(config),
        Renderer(config),
    )


_BUILDERS = {"tgqn": _tgqn}


def build(config: TGQNConfig) -> Process:
    """A model with fresh weights. `keras.utils.set_random_seed` makes them repeatable."""
    return _BUILDERS[config.model](config)
