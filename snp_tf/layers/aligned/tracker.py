"""The `objects` design's `Dynamics` and `Latent`: a Kalman filter an object, with learned parts."""

from typing import NamedTuple

import keras
import tensorflow as tf

from snp_tf.configs import TGQNConfig
from snp_tf.layers.aligned.tracks import MOTION_SIZE, Tracks, scaled_log
from snp_tf.layers.conv_draw import ConvDraw
from snp_tf.layers.dense import Dense, Hidden
from snp_tf.parts import Draw

_NOTES = 32
# Past this weight of votes, old looks would drown out any change.
_MOST_SEEN = 300.0


class Sighting(NamedTuple):
    """The votes that each object has claimed, [B, objects, ...]."""

    weight: tf.Tensor
    place: tf.Tensor
    looks: tf.Tensor
    precision: tf.Tensor


class Memory(NamedTuple):
    """`notes` [B, objects, 2, _NOTES] are a recurrent net's, one for each axis."""

    tracks: Tracks
    notes: tf.Tensor


class Claims(keras.layers.Layer):
    """Objects take turns. Each finds the best vote that fits it, and claims all that agree."""

    def __init__(self, looks_size: int) -> None:
        super().__init__()
        # Both are multiplied by 5, which lets them keep up with the layers at one learning rate.
        self.log_scales = self.add_weight((8,), "zeros")
        self.log_metric = self.add_weight((looks_size,), "zeros")
        self.built = True

    def call(self, votes: tf.Tensor, tracks: Tracks) -> Sighting:
        """`votes` are (weight, place, looks), [B, cells, ...]."""
        # They scale, in turn: the error of a vote's place, how well it must fit, how much the best
        # vote stands out, how near it and how like it the others must be, the trust in their mean,
        # how much known looks count, and the weight below which votes are doubted.
        slack, fit, focus, tight, agree, trust, loyal, few = tf.unstack(tf.exp(5 * self.log_scales))
        metric = 0.3 * tf.exp(5 * self.log_metric)
        left, vote = tf.split(votes, [1, -1], -1)
        left, found = left[..., 0], []

        def distance(point: tf.Tensor, scales: tf.Tensor) -> tf.Tensor:
            return tf.linalg.matvec(tf.math.squared_difference(vote, point), scales)

        expected = tf.concat([tracks.place, tracks.looks], -1)
        known = loyal * tracks.seen / (tracks.seen + 1)
        strictness = tf.concat([0.5 / (tracks.place_variance + 0.1 * slack), known * metric], -1)
        likeness = tf.concat([[3 * tight] * 2, metric], 0)[None]
        turns = (tf.unstack(by_object, axis=1) for by_object in (expected, strictness))
        for point, scales in zip(*turns, strict=True):
            misfit = distance(point[:, None], scales)
            merit = tf.math.log(left + 1e-6) - misfit / 2
            best = tf.nn.softmax(6 * focus * merit)[:, None] @ vote
            share = tf.sigmoid(5 * fit - misfit) * tf.sigmoid(4 * agree - distance(best, likeness))
            claim, left = left * share, left * (1 - share)
            weight = tf.reduce_sum(claim, 1, keepdims=True)[..., None]
            found.append(tf.concat([weight, claim[:, None] @ vote / (weight + 1e-3)], -1))
        weight, place, looks = tf.split(tf.concat(found, 1), [1, 2, -1], -1)
        return Sighting(weight, place, looks, 20 * trust * weight**2 / (weight + few))


class _Head(keras.layers.Layer):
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

    def __init__(self, config: TGQNConfig) -> None:
        super().__init__()
        self.objects, self.looks_size = config.objects, config.z_depth - MOTION_SIZE
        self._canvas_edge = 1 / config.crop_share
        self.claims = Claims(self.looks_size)
        self.rebound, self.rebound_slopes = _Head(3, 32, 2), self.add_weight((3, 2), "zeros")
        self.note = _Head(14 + _NOTES, 2 * _NOTES, 2 * _NOTES, gain=1)
        self.correction = _Head(_NOTES, _NOTES, 4)
        self.inertia = _Head(2 * self.looks_size + 2, 32, self.looks_size)

    def initial_state(self, batch: tf.Tensor | int) -> Memory:
        notes = tf.zeros([batch, self.objects, 2, _NOTES])
        return Memory(Tracks.unknown(batch, self.objects, self.looks_size), notes)

    def drive(self, context: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        """Each cell's weight and mean vote, [rows, cells, ...]."""
        cells = tf.reshape(context, [-1, context.shape[1] ** 2, context.shape[-1]])
        weight, sums = tf.split(cells, [1, -1], -1)
        return tf.concat([weight, sums * (1 / (weight + 1e-4))], -1)

    def step(self, drive: tf.Tensor, z: tf.Tensor, memory: Memory) -> Memory:
        tracks = self._moved(memory.tracks.drawn(z))
        sighting = self.claims(drive, tracks)
        tracks, notes = self._located(tracks, sighting, memory.notes)
        return Memory(self._recognised(tracks, sighting), notes)

    def output(self, memory: Memory) -> tf.Tensor:
        return tf.concat(memory.tracks, -1)

    def _moved(self, tracks: Tracks) -> Tracks:
        """The velocity keeps a learned share of itself, from 1 down to -1 for a bounce."""
        place, velocity, pp, pv, vv, *_ = tracks
        ahead = (place + velocity) * tf.sign(velocity)
        inputs = tf.stack([2 * (ahead - 1), 4 * tf.abs(velocity) - 1, scaled_log(pp + vv)], -1)
        bounce, doubt = tf.unstack(
            3 * self.rebound(inputs) + 10 * inputs @ self.rebound_slopes, 2, -1
        )
        kept = 1 - 2 * tf.sigmoid(bounce - 3)
        vv += (1 - kept**2) * velocity**2 * tf.exp(tf.minimum(doubt, 3) - 2) + 1e-4
        velocity, pv = kept * velocity, kept * pv
        pp, pv = pp + 2 * pv + vv, pv + vv
        # A lost object is somewhere on the canvas, however long it has been.
        of_place, of_velocity = (tf.math.rsqrt(tf.maximum(v, 1)) for v in (pp / 2, vv))
        spreads = pp * of_place**2, pv * of_place * of_velocity, vv * of_velocity**2
        place = tf.clip_by_value(place + velocity, -self._canvas_edge, self._canvas_edge)
        return Tracks(place, velocity, *spreads, tracks.looks, tracks.seen)

    def _located(
        self, tracks: Tracks, sighting: Sighting, notes: tf.Tensor
    ) -> tuple[Tracks, tf.Tensor]:
        """The Kalman update, and a correction for what it cannot know, such as a usual speed."""
        place, old_velocity, pp, pv, vv, *_ = tracks
        left = 1 / (1 + sighting.precision * pp)
        pull = sighting.precision * left * (sighting.place - place)
        shift, velocity = pp * pull, old_velocity + pv * pull
        vv = tf.maximum(vv - sighting.precision * left * pv**2, 0)
        place, pp, pv = place + shift, left * pp, left * pv
        facts = [place, 3 * velocity, 3 * old_velocity, 3 * shift, left, *map(scaled_log, (pp, vv))]
        facts = tf.stack(facts, -1)
        inputs = tf.concat([facts, tf.abs(tf.reverse(facts, [2])), notes], -1)
        gate, candidate = tf.split(self.note(inputs), 2, -1)
        notes += tf.sigmoid(gate) * (tf.tanh(candidate) - notes)
        nudge, push, stretch, doubt = tf.unstack(tf.tanh(self.correction(notes)), 4, -1)
        place, velocity = place + nudge * tf.sqrt(pp), velocity * (1 + stretch) + 0.3 * push
        # Nothing moves more than a view's side a step, so that no stream can overflow.
        velocity = tf.clip_by_value(velocity, -2, 2)
        return Tracks(place, velocity, pp, pv, vv + tf.exp(5 * doubt - 7), *tracks[5:]), notes

    def _recognised(self, tracks: Tracks, sighting: Sighting) -> Tracks:
        """A running mean of the looks, in which each number may forget at its own rate."""
        change, weight = sighting.looks - tracks.looks, sighting.weight
        inputs = tf.concat([change, tracks.looks, *map(tf.math.log1p, (weight, tracks.seen))], -1)
        inertia = (tracks.seen + 0.1) * tf.exp(tf.clip_by_value(self.inertia(inputs), -9, 9))
        return tracks._replace(
            looks=tracks.looks + weight / (weight + inertia) * change,
            seen=tf.minimum(tracks.seen + weight, _MOST_SEEN),
        )


class ObjectDraw(ConvDraw):
    """ConvDRAW on a map of one cell for each object. Its posterior reads that object's votes."""

    def __init__(self, config: TGQNConfig, tracker: Tracker) -> None:
        looks = tracker.looks_size
        super().__init__(config, 7 + looks, 12 + 2 * looks, h_depth=0)
        # Private, so that a checkpoint holds the tracker's weights once.
        self._dynamics, self._z_shape = tracker, (config.objects, config.z_depth)

    def initial_z(self, batch: tf.Tensor | int) -> tf.Tensor:
        return tf.zeros([batch, *self._z_shape])

    def prior_drive(self, context: tf.Tensor, action: tf.Tensor) -> None:
        return None

    def posterior_drive(self, evidence: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        return self._dynamics.drive(evidence, action)

    def draw(
        self,
        h: tf.Tensor | None,
        noise: tf.Tensor,
        prior_drive: tf.Tensor | None,
        posterior_drive: tf.Tensor | None = None,
        use_posterior: tf.Tensor | None = None,
    ) -> Draw:
        def as_cells(*parts: tf.Tensor) -> tf.Tensor:
            rows = tf.concat(parts, -1)
            return tf.reshape(rows, [-1, 1, 1, rows.shape[-1]])

        tracks = Tracks.read(h)
        spreads = map(scaled_log, (tracks.place_variance, tracks.velocity_variance))
        known = [*spreads, 3 * tracks.velocity, tf.math.log1p(tracks.seen) / 2, tracks.looks]
        if use_posterior is not None:
            weight, place, looks, precision = self._dynamics.claims(posterior_drive, tracks)
            gain = 1 - 1 / (1 + precision * tracks.place_variance)
            surprise = gain * (place - tracks.place) * tf.math.rsqrt(tracks.place_variance + 1e-3)
            news = [
                surprise,
                gain,
                tf.math.log1p(weight) / 2,
                tf.tanh(weight) * (looks - tracks.looks),
            ]
            posterior_drive = self.posterior.lstm.steady(as_cells(*known, *news))
            use_posterior = tf.repeat(use_posterior, self._z_shape[0])
        prior_drive = self.prior.lstm.steady(as_cells(*known))
        draw = super().draw(None, as_cells(noise), prior_drive, posterior_drive, use_posterior)
        return Draw(*(tf.reshape(part, [-1, self._z_shape[0], part.shape[-1]]) for part in draw))
