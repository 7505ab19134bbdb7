"""NumPy's .npz files, and DeepMind's records."""

import numpy as np
import pytest
import tensorflow as tf

from tests.data_pipelines.importing.inputs import (
    PIXELS,
    POSES,
    assert_import_refused,
    imported,
    numbers_by_split,
    numbers_of,
)

SCENE = {"images": PIXELS[:4], "poses": POSES[:4], "intrinsics": [[8, 0, 4], [0, 8, 4], [0, 0, 1]]}


def test_arrays_of_many_episodes(tmp_path):
    lens = [[10, 0, 3], [0, 12, 4], [0, 0, 1]]
    arrays = {
        "images": PIXELS[:40].reshape(10, 2, 2, 8, 8, 3) / 255,
        "poses": POSES[:40].reshape(10, 2, 2, 4, 4),
    }
    np.savez(tmp_path / "all.npz", **arrays, intrinsics=lens, actions=np.ones((10, 2, 3)))
    _, episodes = imported(tmp_path / "all.npz")
    [test] = episodes["test"]
    assert (numbers_of(test), len(episodes["train"])) == ([[4, 5], [6, 7]], 9)
    assert np.allclose(test["x"][1, 0], [*POSES[6, :3].ravel(), 10 / 8, 12 / 8, 3 / 8, 4 / 8])


def test_deepminds_records_are_one_step_episodes(tmp_path):
    for split, grey in [("train", 40), ("test", 200)]:
        (tmp_path / "in" / split).mkdir(parents=True)
        example = tf.train.Example()
        jpeg = tf.io.encode_jpeg(np.full((16, 16, 3), grey, np.uint8)).numpy()
        example.features.feature["frames"].bytes_list.value.extend([jpeg] * 2)
        example.features.feature["cameras"].float_list.value.extend([1, 2, 3, np.pi / 2, 0] * 2)
        with tf.io.TFRecordWriter(str(tmp_path / "in" / split / "1-of-1.tfrecord")) as file:
            file.write(example.SerializeToString())
    [test] = imported(tmp_path / "in")[1]["test"]
    assert np.allclose(test["x"], [[[1, 2, 3, 1, 0, 0, 1]] * 2], atol=1e-6)
    assert np.allclose(test["y"], 200, atol=1)


def test_arrays_that_import_does_not_use_are_named(tmp_path, capsys):
    np.savez(tmp_path / "a.npz", **SCENE, speeds=np.ones(4), infos=np.array([{}], object))
    assert numbers_by_split(tmp_path / "a.npz") == ([0, 2], [1, 3])
    assert (
        "Left out:\n  Arrays that import does not use: infos, speeds\n" in capsys.readouterr().out
    )


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ({"images": np.array([{}], object)}, "Cannot read"),
        ({"y": PIXELS[4:8]}, "images and y stand for the same array"),
        ({"count": 5}, "whole numbers from 0 to 4"),
        ({"intrinsics": np.transpose(SCENE["intrinsics"])}, "Is it transposed?"),
        ({"images": PIXELS[:4] * 1.0}, "floats from 0 to 1"),
        ({"x": np.ones((4, 7)), "camera_axes": "opencv"}, "x of 16 numbers"),
        ({"x": 1.7e9 + np.arange(4.0)[:, None]}, "Column 0 of x varies too little"),
    ],
)
def test_refusals_leave_nothing_behind(more, cause, tmp_path):
    np.savez(tmp_path / "a.npz", **SCENE | more)
    assert_import_refused(tmp_path / "a.npz", cause, tmp_path)
