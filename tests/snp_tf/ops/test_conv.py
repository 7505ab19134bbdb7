import os
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import example, given
from hypothesis import strategies as st

from snp_tf.layers.conv import Conv, UpConv
from tests.helpers import assert_close


def assert_same_function(layer, library, count, side):
    rng = np.random.default_rng(0)
    layer.bias.assign(rng.normal(size=layer.bias.shape))
    maps = tf.constant(rng.normal(size=(count, side, side, layer.kernel.shape[2])), tf.float32)
    results = []
    for function in (layer, lambda x: library(x, layer.kernel) + layer.bias):
        with tf.GradientTape() as tape:
            tape.watch(maps)
            output = function(maps)
            loss = tf.reduce_sum(tf.sin(output))
        results.append([output, *tape.gradient(loss, [maps, layer.kernel, layer.bias])])
    for actual, expected in zip(*results, strict=True):
        assert_close(actual, expected)


@given(
    shape=st.sampled_from([(1, 1), (3, 1), (5, 1), (7, 1), (2, 2), (4, 2)]),
    side=st.sampled_from([4, 6, 8, 16]),
    depths=st.tuples(st.integers(1, 12), st.integers(1, 12)),
    count=st.integers(1, 3),
    in_bulk=st.booleans(),
)
@example((3, 1), 4, (9, 10), 1, False)
@example((5, 1), 16, (9, 10), 2, False)
@example((4, 2), 16, (17, 18), 3, False)
@example((5, 1), 16, (9, 10), 9, True)
@example((3, 1), 16, (9, 10), 2, True)
@example((4, 2), 32, (17, 18), 2, True)
def test_conv_matches_the_library(shape, side, depths, count, in_bulk):
    width, stride = shape
    layer = Conv(side, *depths, width, stride=stride, in_bulk=in_bulk)
    assert_same_function(layer, lambda x, k: tf.nn.conv2d(x, k, stride, "SAME"), count, side)


@pytest.mark.slow
def test_a_lone_map_is_kept_from_onednns_reference_code():
    program = (
        "from snp_tf.layers.conv import Conv; import tensorflow as tf\n"
        "Conv(4, 32, 128, 3)(tf.ones([1, 4, 4, 32]))"
    )
    logging = os.environ | {"ONEDNN_VERBOSE": "1", "ONEDNN_MAX_CPU_ISA": "AVX2"}
    printed = subprocess.check_output([sys.executable, "-c", program], env=logging, text=True)
    assert ",convolution," in printed
    assert ",convolution,ref" not in printed


@pytest.mark.parametrize("in_bulk", [False, True])
@pytest.mark.parametrize(
    ("side", "depth", "tiled"), [(16, 17, True), (6, 17, False), (4, 17, False), (8, 3, False)]
)
def test_up_conv_matches_the_library(side, depth, tiled, in_bulk):
    def library(maps, kernel):
        shape = [2, 2 * side, 2 * side, depth]
        return tf.nn.conv2d_transpose(maps, tf.transpose(kernel, [0, 1, 3, 2]), shape, 2)

    layer = UpConv(side, 18, depth, in_bulk=in_bulk)
    assert bool(layer.plan) == tiled
    assert_same_function(layer, library, 2, side)


@pytest.mark.parametrize("in_bulk", [False, True])
@pytest.mark.parametrize("depth", [3, 5])
def test_up_conv_reads_maps_in_another_layers_order(depth, in_bulk):
    """With 3 channels it mixes them in that order, and with 5 it puts them back first."""
    rng, layer = np.random.default_rng(0), UpConv(16, 64, depth)
    layer.bias.assign(rng.normal(size=depth))
    order = UpConv(8, 16, 64, in_bulk=in_bulk).order
    maps = tf.constant(rng.normal(size=(3, 16, 16, 64)), tf.float32)
    kernel = tf.transpose(layer.kernel, [0, 1, 3, 2])
    expected = tf.nn.conv2d_transpose(maps, kernel, [3, 32, 32, depth], 2) + layer.bias
    assert_close(layer.of_ordered(order.from_maps(maps), order), expected)


def test_a_kernel_that_is_transformed_again_for_the_gradient_gives_the_same():
    layer = Conv(16, 5, 6, 5)
    assert_same_function(layer, lambda x, k: tf.nn.conv2d(x, k, 1, "SAME"), count=9, side=16)
