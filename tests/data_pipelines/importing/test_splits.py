"""What the input calls test data is never trained on."""

import numpy as np
import pytest

from tests.data_pipelines.importing.inputs import (
    PIXELS,
    POSES,
    assert_import_refused,
    imported,
    nerf,
    numbers_by_split,
    numbers_of,
)


def test_given_splits_are_kept_and_share_no_frame(tmp_path, capsys):
    nerf(tmp_path / "in", {n: {} for n in range(6)}, "transforms_train.json")
    nerf(
        tmp_path / "in", {5: {"file_path": "images/../images/5.png"}, 6: {}}, "transforms_val.json"
    )
    _, episodes = imported(tmp_path / "in", "--views=3", "--camera_axes=opencv")
    assert [numbers_of(e) for e in episodes["train"]] == [[[0, 2, 4]], [[1, 3]]]
    assert [numbers_of(e) for e in episodes["test"]] == [[[5, 6]]]
    output = capsys.readouterr().out
    assert "Frames for train whose image the other split has: 1" in output
    assert "look away" in output


@pytest.mark.parametrize("test", ["test", "Valid", "scenes/test_set"])
def test_any_folder_below_the_input_names_the_split(test, tmp_path):
    for n in range(14):
        nerf(tmp_path / "test" / ("train" if n < 10 else test) / f"ep{n}", {n: {}})
    assert numbers_by_split(tmp_path / "test") == ([*range(10)], [10, 11, 12, 13])


def test_a_list_inside_a_test_folder_does_not_make_training_data(tmp_path):
    nerf(tmp_path / "in/train", {0: {}})
    lists = {"train_filenames": ["images/1"], "test_filenames": ["images/2"]}
    nerf(tmp_path / "in/test", {1: {}, 2: {}}, **lists)
    assert numbers_by_split(tmp_path / "in") == ([0], [1, 2])


def test_a_folder_that_holds_everything_names_no_split(tmp_path):
    nerf(tmp_path / "in/test", {0: {}, 1: {}}, "transforms_train.json")
    nerf(tmp_path / "in/test", {2: {}}, "transforms_test.json")
    assert numbers_by_split(tmp_path / "in") == ([0, 1], [2])


@pytest.mark.parametrize(
    ("lists", "train", "test"),
    [
        ({"test_filenames": ["images/0.png"], "val_filenames": ["images\\3"]}, [1, 2, 4], [0, 3]),
        ({"test_filenames": ["images/4.png"], "train_filenames": ["images/0.png"]}, [0], [4]),
    ],
)
def test_nerfstudios_lists_are_matched_however_paths_are_spelled(
    lists, train, test, tmp_path, capsys
):
    nerf(tmp_path / "in", {n: {"file_path": f"./images/{n}.png"} for n in range(5)}, **lists)
    assert numbers_by_split(tmp_path / "in") == (train, test)
    assert ("lists of file names: 3" in capsys.readouterr().out) == ("train_filenames" in lists)


def test_a_listed_name_that_matches_no_frame_is_refused(tmp_path):
    nerf(tmp_path / "in", {0: {}, 1: {}}, test_filenames=["1.png"])
    assert_import_refused(tmp_path / "in", "'1.png', which is not among its frames", tmp_path)


@pytest.mark.parametrize("named", [["train", "test"], ["test"]])
def test_named_splits_win_over_the_whole_beside_them(named, tmp_path):
    nerf(tmp_path / "in", {n: {} for n in range(6)})
    for split in named:
        frames = {n: {} for n in {"train": range(4), "test": [4, 5]}[split]}
        nerf(tmp_path / "in", frames, f"transforms_{split}.json")
    assert numbers_by_split(tmp_path / "in") == ([0, 1, 2, 3], [4, 5])


def test_a_split_entry_of_a_frame_or_of_arrays_is_kept(tmp_path):
    nerf(tmp_path / "in", {n: {"split": "test" if n == 2 else "train"} for n in range(4)})
    arrays = {"images": PIXELS[:4, None, None], "poses": POSES[:4, None, None], "focal": 8}
    np.savez(tmp_path / "all.npz", **arrays, split=["train", "train", "val", "train"])
    for source in ("in", "all.npz"):
        assert numbers_by_split(tmp_path / source) == ([0, 1, 3], [2])


@pytest.mark.parametrize("other", ["val", "train"])
def test_input_that_is_all_test_data_is_refused(other, tmp_path):
    for split in ("test", other):
        nerf(tmp_path / "in", {0: {}, 1: {}}, f"transforms_{split}.json")
    assert_import_refused(tmp_path / "in", "none can be trained on", tmp_path)
