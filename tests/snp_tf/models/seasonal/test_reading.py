"""The reader's parts, against plain NumPy and against series whose future is known."""

import numpy as np
import pytest
import tensorflow as tf

from snp_tf.models.seasonal import analogues, cleaning, windows
from snp_tf.models.seasonal.profiles import Harmonics
from snp_tf.models.seasonal.reader import Reader
from snp_tf.models.seasonal.tape import Queries, Tape

TIME = np.arange(300)


def backwards(*series):
    return tf.constant(np.array(series, float)[:, ::-1])


def queries(origin, places, inputs=None):
    count, lead = len(places), np.int32([1, 2, 9])
    inputs = np.zeros((count, 3, 0), np.float32) if inputs is None else np.float32(inputs)
    zeros, origins = np.zeros(count, np.int32), np.full(count, origin, np.int32)
    return Queries(
        zeros, origins, np.int32(places), zeros, 1.0 * origins, lead + zeros[:, None], inputs
    )


def read(y, asked, inputs=None, fitted_to=None, traced=False):
    inputs = np.zeros((*y.shape, 0), np.float32) if inputs is None else np.float32(inputs)
    reader = Reader(y.shape[1], 1, inputs.shape[2])
    reader.adapt(Tape((y if fitted_to is None else fitted_to)[..., None], inputs), (12.0,), len(y))
    arguments = tf.nest.map_structure(tf.constant, (Tape(y[..., None], inputs), asked, 320))
    return tf.nest.map_structure(np.asarray, (reader.traced if traced else reader.read)(*arguments))


def gappy_table():
    rng = np.random.default_rng(0)
    y = 9 + np.sin(TIME * np.pi / 6)[:, None] + rng.normal(0, 0.3, (300, 3))
    return np.where(rng.random(y.shape) < 0.2, np.nan, y)


def test_span_means_count_back_from_the_latest_reading():
    series = gappy_table()[:, 0]
    series[-4:] = 1, np.nan, np.nan, np.nan
    means = windows.SpanMeans(backwards(series))
    expected = [np.nanmean(series[::-1][3 + age :][:20]) for age in (0, 5, 290)]
    np.testing.assert_allclose(means(tf.constant([[0, 5, 290]]), 20)[0], expected, rtol=1e-6)


def test_a_lone_wild_reading_is_dropped_and_a_confirmed_jump_stays():
    calm = np.sin(TIME / 4)
    jumps = [[100], [299], [298], [298, 299], range(200, 300), []]
    cleaned = cleaning.without_wild(backwards(*(calm + 50 * np.isin(TIME, at) for at in jumps)))
    dropped = [np.flatnonzero(np.isnan(row[::-1])).tolist() for row in cleaned.numpy()]
    assert dropped == [[100], [299], [298], [], [], []]


def test_only_a_shift_that_has_lasted_moves_the_past():
    calm, after = 5 + np.sin(TIME / 4), TIME >= 290
    lasting, fading = calm + 50 * after, calm + 50 * after * 0.8 ** (TIME - 290.0)
    kept = [fading, calm + 50 * (TIME >= 298), calm + 50 * (abs(TIME - 250) < 9), calm * ~after]
    moved = cleaning.without_shift(backwards(lasting, *kept), tf.constant([True] * 5))[:, ::-1]
    np.testing.assert_allclose(moved[0], calm + 50, atol=0.3)
    np.testing.assert_array_equal(moved[1:], kept)


def test_analogues_continue_a_cycle_on_a_trend_exactly():
    def series(time):
        return 0.01 * time + (time % 12) ** 2 / 50

    lead = np.int32([[1, 12, 30]])
    means, floor = windows.SpanMeans(backwards(series(TIME))), tf.constant([np.nan])
    found = analogues.read_analogues(means, tf.constant(lead), tf.constant([[12.0]]), 3.0, floor)
    np.testing.assert_allclose(found.steady[..., analogues.BY_CYCLE], series(299 + lead), 1e-5)
    assert np.max(found.errors[..., analogues.BY_CYCLE]) < 1e-5 < np.min(found.errors[..., 0])


def test_a_profile_keeps_a_cycle_and_filters_out_noise():
    def wave(time):
        return np.cos(2 * np.pi * time / 24.5) + 0.5 * np.sin(6 * np.pi * time / 24.5)

    noise, lead = np.random.default_rng(0).normal(size=(40, 300)), np.arange(1, 25)[None]
    for truth, most in [(wave, 0.8), (np.zeros_like, 0.6)]:
        window = backwards(*(truth(TIME) + noise))
        harmonics = Harmonics(
            windows.SpanMeans(window), tf.constant(lead), tf.constant(24.5), 24, 1.0
        )
        ahead = harmonics.profile(tf.cast(window, tf.float32))[1]
        # The mean of each phase over 12 cycles has the error 1 / sqrt(12).
        assert np.std(ahead - truth(299.0 + lead)) < most / 12**0.5


def test_examples_are_the_same_in_any_units():
    y, asked = gappy_table() - 9, queries(299, [0, 1, 2])
    plain, scaled = read(y, asked), read(1e-3 * y - 123456.0, asked)
    np.testing.assert_allclose(scaled.candidates, plain.candidates, atol=0.02)
    np.testing.assert_allclose(scaled.features, plain.features, atol=0.02)
    np.testing.assert_allclose(1e3 * (scaled.centre + 123456), plain.centre, atol=1e-3)


def test_later_rows_and_tracing_change_nothing():
    y, asked = gappy_table(), queries(200, [0, 1, 2])
    changed = np.where(TIME[:, None] > 200, 1e6, y)
    expected, actual = read(y, asked), read(changed, asked, fitted_to=y, traced=True)
    assert np.isfinite(expected.floor).all()
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize(("usual", "promoted"), [(10, 30), (-5, 15)], ids=["factor", "shift"])
def test_an_inputs_effect_is_taken_out_and_put_back(usual, promoted):
    rng = np.random.default_rng(0)
    promotion = rng.random((300, 1)) < 0.3
    y = np.where(promotion, promoted, usual) + rng.normal(0, 0.1, (300, 1))
    examples = read(y, queries(299, [0], [[[0], [1], [0]]]), promotion[..., None])
    np.testing.assert_allclose(examples.centre, [usual, promoted, usual], atol=1)


def test_a_leaders_change_is_passed_on_after_its_delay():
    walk = np.random.default_rng(0).normal(size=305).cumsum()
    examples = read(np.stack([walk[5:], walk[:-5]], 1), queries(299, [1]))
    suggested = examples.centre + examples.scale * examples.candidates[:, -4]
    np.testing.assert_allclose(suggested[:2], walk[300:302], atol=0.3)
