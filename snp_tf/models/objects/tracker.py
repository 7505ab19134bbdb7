"""The `objects` design's `Dynamics`: a Kalman filter for each object, with learned parts."""

from typing import NamedTuple

import keras
import tensorflow as tf

from snp_tf.layers.dense import Dense, Hidden
from snp_tf.models.objects.tracks import Association, Detections, Tracks, scaled_log

_RNN_SIZE = 32
# Past this weight of votes, an old appearance would drown out any change.
_MOST_SEEN = 300.0


class Memory(NamedTuple):
    """`rnn_state` [B, objects, 2, _RNN_SIZE] is a recurrent net's state, one for each axis."""

    tracks: Tracks
    rnn_state: tf.Tensor


class Head(keras.layers.Layer):
    """Two layers over the last axis, whose output starts near zero."""

    def __init__(self, depth_in: int, width: int, depth_out: int, gain: float = 0.01) -> None:
        super().__init__()
        self.hidden, self.last = Hidden(depth_in, width, 1), Dense(width, depth_out, gain)
        self.built = True

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        rows = self.last(self.hidden(tf.reshape(inputs, [-1, inputs.shape[-1]])))
        return tf.reshape(rows, [-1, *inputs.shape[1:-1], rows.shape[-1]])


class Tracker(keras.layers.Layer):
    """The `Dynamics`: apply z, move on by the velocity, then correct by the context's votes.

    Both axes share their layers. Nothing says where things bounce, or how fast they go.
    """

    def __init__(self, objects: int, appearance_size: int, crop_share: float) -> None:
        super().__init__()
        self.objects, self.appearance_size = objects, appearance_size
        self._canvas_edge = 1 / crop_share
        self.claims = Association(self.appearance_size)
        self.rebound, self.rebound_slopes = Head(3, 32, 2), self.add_weight((3, 2), "zeros")
        self.note = Head(14 + _RNN_SIZE, 2 * _RNN_SIZE, 2 * _RNN_SIZE, gain=1)
        self.correction = Head(_RNN_SIZE, _RNN_SIZE, 4)
        self.inertia = Head(2 * self.appearance_size + 2, 32, self.appearance_size)

    def initial_state(self, batch: tf.Tensor | int) -> Memory:
        rnn_state = tf.zeros([batch, self.objects, 2, _RNN_SIZE])
        return Memory(Tracks.unknown(batch, self.objects, self.appearance_size), rnn_state)

    def drive(self, context: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        """Each cell's weight and mean vote, [rows, cells, ...]."""
        cells = tf.reshape(context, [-1, context.shape[1] ** 2, context.shape[-1]])
        weight, sums = tf.split(cells, [1, -1], -1)
        return tf.concat([weight, sums * (1 / (weight + 1e-4))], -1)

    def step(self, drive: tf.Tensor, z: tf.Tensor, memory: Memory) -> Memory:
        tracks = self._predict(memory.tracks.sampled(z))
        detections = self.claims(drive, tracks)
        tracks, rnn_state = self._update_motion(tracks, detections, memory.rnn_state)
        return Memory(self._update_appearance(tracks, detections), rnn_state)

    def output(self, memory: Memory) -> tf.Tensor:
        return tf.concat(memory.tracks, -1)

    def _predict(self, tracks: Tracks) -> Tracks:
        """The velocity keeps a learned share of itself, from 1 down to -1 for a bounce."""
        place, velocity, pp, pv, vv, *_ = tracks
        ahead = (place + velocity) * tf.sign(velocity)
        inputs = tf.stack([2 * (ahead - 1), 4 * tf.abs(velocity) - 1, scaled_log(pp + vv)], -1)
        bounce, log_noise = tf.unstack(
            3 * self.rebound(inputs) + 10 * inputs @ self.rebound_slopes, 2, -1
        )
        kept = 1 - 2 * tf.sigmoid(bounce - 3)
        vv += (1 - kept**2) * velocity**2 * tf.exp(tf.minimum(log_noise, 3) - 2) + 1e-4
        velocity, pv = kept * velocity, kept * pv
        pp, pv = pp + 2 * pv + vv, pv + vv
        # A lost object is somewhere on the canvas, however long it has been.
        of_place, of_velocity = (tf.math.rsqrt(tf.maximum(v, 1)) for v in (pp / 2, vv))
        spreads = pp * of_place**2, pv * of_place * of_velocity, vv * of_velocity**2
        place = tf.clip_by_value(place + velocity, -self._canvas_edge, self._canvas_edge)
        return Tracks(place, velocity, *spreads, tracks.appearance, tracks.seen)

    def _update_motion(
        self, tracks: Tracks, detections: Detections, rnn_state: tf.Tensor
    ) -> tuple[Tracks, tf.Tensor]:
        """The Kalman update, and a correction for what it cannot know, such as a usual speed."""
        place, old_velocity, pp, pv, vv, *_ = tracks
        left = 1 / (1 + detections.precision * pp)
        pull = detections.precision * left * (detections.place - place)
        shift, velocity = pp * pull, old_velocity + pv * pull
        vv = tf.maximum(vv - detections.precision * left * pv**2, 0)
        place, pp, pv = place + shift, left * pp, left * pv
        features = [
            place,
            3 * velocity,
            3 * old_velocity,
            3 * shift,
            left,
            *map(scaled_log, (pp, vv)),
        ]
        features = tf.stack(features, -1)
        inputs = tf.concat([features, tf.abs(tf.reverse(features, [2])), rnn_state], -1)
        gate, candidate = tf.split(self.note(inputs), 2, -1)
        rnn_state += tf.sigmoid(gate) * (tf.tanh(candidate) - rnn_state)
        nudge, push, stretch, log_noise = tf.unstack(tf.tanh(self.correction(rnn_state)), 4, -1)
        place, velocity = place + nudge * tf.sqrt(pp), velocity * (1 + stretch) + 0.3 * push
        # Nothing moves more than a view's side a step, so that no stream can overflow.
        velocity = tf.clip_by_value(velocity, -2, 2)
        return Tracks(
            place, velocity, pp, pv, vv + tf.exp(5 * log_noise - 7), *tracks[5:]
        ), rnn_state

    def _update_appearance(self, tracks: Tracks, detections: Detections) -> Tracks:
        """A running mean of the appearance, in which each number may forget at its own rate."""
        change, weight = detections.appearance - tracks.appearance, detections.weight
        inputs = tf.concat(
            [change, tracks.appearance, *map(tf.math.log1p, (weight, tracks.seen))], -1
        )
        inertia = (tracks.seen + 0.1) * tf.exp(tf.clip_by_value(self.inertia(inputs), -9, 9))
        return tracks._replace(
            appearance=tracks.appearance + weight / (weight + inertia) * change,
            seen=tf.minimum(tracks.seen + weight, _MOST_SEEN),
        )
