"""Builds the TGQN of the objects design."""

from snp_tf.layers import sums
from snp_tf.layers.cameras import Crop
from snp_tf.layers.clocks import NoClock
from snp_tf.models import scenes
from snp_tf.models.objects.config import MOTION_SIZE, ObjectsConfig
from snp_tf.models.objects.latent import ObjectDraw
from snp_tf.models.objects.tracker import Tracker
from snp_tf.models.objects.views import SpriteRenderer, VoteEncoder
from snp_tf.process import Process


def build(config: ObjectsConfig) -> Process:
    camera, size = Crop(config.crop_share), config.image_size
    appearance_size = config.z_depth - MOTION_SIZE
    tracker = Tracker(config.objects, appearance_size, config.crop_share)
    latent = ObjectDraw(tracker, **scenes.draw_sizes(config))
    renderer = SpriteRenderer(
        camera, size, config.objects, appearance_size, config.renderer_depth, scenes.pixels(config)
    )
    encoder = VoteEncoder(
        camera, size, config.map_size, config.tower_depth, appearance_size, config.background
    )
    return Process(NoClock(), encoder, tracker, sums.this_step, latent, renderer)
