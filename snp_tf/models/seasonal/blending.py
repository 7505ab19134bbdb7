"""Blends the networks' knots [..., K] with the field's.

The networks know a channel's own habits. The field knows how all the channels move together, which
tells most about the present and the next few steps.
"""

import tensorflow as tf

from snp_tf.models.seasonal.cleaning import without_wild
from snp_tf.models.seasonal.field import Field
from snp_tf.models.seasonal.quantiles import MEDIAN
from snp_tf.models.seasonal.windows import filled, is_known, only_where

# The steps against which a reading is judged to be wild.
_CLEANED = 128
# The networks are not trained on the present, so their intervals for it count as this much wider.
_DOUBT = 1.5
_LEAST_SHARE = 0.05


def recent_readings(
    y: tf.Tensor, first: tf.Tensor, origin: tf.Tensor, field: Field
) -> tuple[tf.Tensor, tf.Tensor]:
    """The field's input [B, W, P, D] for the distinct `origin`s [N] of a tape's `y`, and each
    origin's row in it."""
    origins, row = tf.unique(origin)
    first = tf.math.unsorted_segment_max(first, row, tf.size(origins))
    steps = origins[:, None] - tf.range(_CLEANED)
    recent = tf.gather(y, tf.maximum(steps, 0))[:, :, : field.places]
    recent = only_where((steps >= first[:, None])[..., None, None], recent)
    recent = without_wild(tf.reshape(tf.transpose(recent, [0, 2, 3, 1]), [-1, _CLEANED]))
    recent = tf.reshape(
        recent[:, field.steps - 1 :: -1], [-1, field.places, field.columns, field.steps]
    )
    return tf.transpose(recent, [0, 3, 1, 2]), row


def blend_present(network: tf.Tensor, field: tf.Tensor) -> tf.Tensor:
    """The two share most of their errors, so the narrower one prevails."""
    widths = tf.stack([_DOUBT * _width(network), _width(field)])
    weights = tf.nn.softmax(filled(-6 * tf.math.log(widths + 1e-300), -1e9), 0)
    blend = tf.reduce_sum(weights * filled(tf.stack([network, field])), 0)
    return only_where(is_known(network) | is_known(field), blend)


def field_share(schedule: tf.Tensor, lead: tf.Tensor) -> tf.Tensor:
    """From the share at lead 1 and the steps over which it fades, [2], to the share at `lead`."""
    share = schedule[0] * tf.exp((1 - tf.cast(lead, tf.float64)) / schedule[1])
    return tf.where((lead > 0) & (share > _LEAST_SHARE), share, tf.zeros_like(share))


def blend_future(network: tf.Tensor, field: tf.Tensor, share: tf.Tensor) -> tf.Tensor:
    """The field returns to its fitted means, so it gives way where it is far from the networks,
    as it is after a lasting shift."""
    distance = (field - network)[..., MEDIAN, None] / (_width(network) + 1e-300)
    return network + filled(share / (1 + distance**4) * (field - network))


def _width(knots: tf.Tensor) -> tf.Tensor:
    """Of the central 80%."""
    return knots[..., MEDIAN + 3, None] - knots[..., MEDIAN - 3, None]
