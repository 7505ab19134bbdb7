"""Importing files that these tests write by each format's own rules."""

import io
import json

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from data_pipelines import describe, import_scenes, to_npz
from data_pipelines.episodes import reader
from data_pipelines.episodes.episode_set import open_set
from data_pipelines.importing import pictures
from data_pipelines.importing.recordings import Frame, Lens
from data_pipelines.importing.settings import ImportSettings
from data_pipelines.worlds import cameras
from tests.helpers import assert_refused

POSES = cameras.RING.poses(np.linspace(0, 6, 40))
PIXELS = np.random.default_rng(0).integers(0, 256, (40, 8, 8, 3), np.uint8)


def imported(source, *flags):
    """Each split's episodes, as lists over steps of (x, y) and an action."""
    output = source.parent / f"{source.name}_set"
    import_scenes.main(
        [f"--input={source}", f"--output={output}", "--image_size=8", "--workers=1", *flags]
    )
    data = open_set(output)
    episodes = {
        s: list(reader.stored_episodes(data, s).as_numpy_iterator()) for s in ("train", "test")
    }
    return data, episodes


def numbers_of(episode):
    """Which of PIXELS each step holds."""
    return [
        [int(np.flatnonzero((view == PIXELS).all((1, 2, 3)))[0]) for view in views[:count]]
        for views, count in zip(episode["y"], episode["count"], strict=True)
        if count >= 0
    ]


def nerf(folder, frames, name="transforms.json", **shared):
    """`frames` are entries by their number in PIXELS and POSES."""
    (folder / "images").mkdir(parents=True, exist_ok=True)
    for number in frames:
        Image.fromarray(PIXELS[number]).save(folder / f"images/{number}.png")
    entries = [
        {"file_path": f"./images/{n}", "transform_matrix": (POSES[n] * [1, -1, -1, 1]).tolist()}
        | more
        for n, more in frames.items()
    ]
    (folder / name).write_text(
        json.dumps({"camera_angle_x": np.pi / 2, "frames": entries} | shared)
    )
    return folder


def test_a_long_recording_is_cut_by_time_and_comes_back_through_npz(tmp_path):
    frames = {n: {"time": n // 2 / 10, "action": [n // 2 * 50.0]} for n in reversed(range(23))}
    (nerf(tmp_path / "in", frames) / "._transforms.json").write_bytes(b"\0")
    data, episodes = imported(tmp_path / "in", "--length=5")
    assert [numbers_of(e) for e in episodes["test"]] == [[[9, 8], [11, 10], [13, 12], [15, 14]]]
    assert numbers_of(episodes["train"][1]) == [[17, 16], [19, 18], [21, 20], [22]]
    first = episodes["train"][0]
    assert first["action"][:, 0].tolist() == [0, 50, 100, 150]
    assert np.allclose(first["x"][1, 0], [*(POSES[3, :3] * [1, -1, -1, 1]).ravel(), *[0.5] * 4])
    assert (data.manifest.model["camera_axes"], data.manifest.model["action_sizes"]) == (
        "opengl",
        "550",
    )

    describe.main([f"--data={data.folder}"])
    assert (data.folder / "cameras.png").exists()
    to_npz.main([f"--data={data.folder}", f"--output={tmp_path / 'npz'}"])
    again, same = imported(tmp_path / "npz")
    assert again.manifest.fields == data.manifest.fields
    assert again.manifest.model["camera_axes"] == "opengl"
    assert all(map(np.array_equal, *map(tf.nest.flatten, (same, episodes))))


def test_given_splits_are_kept_and_share_no_frame(tmp_path, capsys):
    nerf(tmp_path / "in", {n: {} for n in range(5)}, "transforms_train.json")
    nerf(tmp_path / "in", {n: {} for n in (4, 5)}, "transforms_val.json")
    _, episodes = imported(tmp_path / "in", "--views=3", "--camera_axes=opencv")
    assert [numbers_of(e) for e in episodes["train"]] == [[[0, 2, 4]], [[1, 3]]]
    assert [numbers_of(e) for e in episodes["test"]] == [[[5]]]
    output = capsys.readouterr().out
    assert "1 frames were left out" in output
    assert "look away" in output


def test_a_table_with_quaternions_gaps_and_actions(tmp_path):
    folder = nerf(tmp_path / "in", {n: {} for n in range(3)})
    half = str(0.5**0.5).replace(".", ",")
    (folder / "views.csv").write_text(
        "Rig 2\nEpisode;Step;Image;X;Y;Z;QW;QX;QY;QZ;Action_push\n"
        f"a;30;images\\1.png;1;2;3;{half};0;0;{half};0,5\n"
        "a;20;;;;;;;;;-1\n\n"
        "a;10;images/0.png;0;0;0;1;0;0;0;0\n"
        "b;10;images/2.png;0;0;1;1;0;0;0;2\n"
    )
    _, episodes = imported(folder / "views.csv", "--field_of_view=90")
    [first], [second] = episodes.values()
    assert (numbers_of(first), numbers_of(second)) == ([[0], [], [1]], [[2]])
    assert first["action"][:, 0].tolist() == [0, -1, 0.5]
    assert np.allclose(
        first["x"][2, 0], [0, -1, 0, 1, 1, 0, 0, 2, 0, 0, 1, 3, *[0.5] * 4], atol=1e-6
    )


def test_arrays_of_many_episodes(tmp_path):
    lens = [[10, 0, 3], [0, 12, 4], [0, 0, 1]]
    arrays = {
        "images": PIXELS.reshape(10, 2, 2, 8, 8, 3) / 255,
        "poses": POSES.reshape(10, 2, 2, 4, 4),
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


def developed(image, lens, tmp_path, size=32, **saving):
    image.save(file := io.BytesIO(), "PNG", **saving)
    frame = Frame("it", 0, file.getvalue(), np.eye(4)[:3], lens)
    settings = ImportSettings(image_size=size, background=0.0)
    return pictures._square(frame, pictures._open(frame, tmp_path), settings)


@pytest.mark.parametrize("k1", [0, 0.5])
@pytest.mark.parametrize("stored", ["upright", "turned", "calibrated as stored", "halved"])
def test_a_point_lands_where_the_new_lens_says(k1, stored, tmp_path):
    """A white spot on a transparent ground, in the direction (0.25, -0.3, 1)."""
    direction, focal, centre = np.array([0.25, -0.3]), (200, 240), (170, 110)
    spot = direction * (1 + k1 * direction @ direction) * focal + centre
    rgba = np.full((240, 320, 4), 255, np.uint8)
    rgba[..., 3] *= np.hypot(*(np.indices((240, 320))[::-1] + 0.5 - spot[:, None, None])) < 12
    image, exif = Image.fromarray(rgba), Image.Exif()
    if stored in ("turned", "calibrated as stored"):
        exif[0x0112] = 6
    image = {"turned": image.rotate(90, expand=True), "halved": image.reduce(2)}.get(stored, image)
    lens = Lens(focal, (), centre, (320, 240), (k1, 0, 0, 0, 0) if k1 else ())
    x, pixels = developed(image, lens, tmp_path, exif=exif)
    found = (
        (np.indices((32, 32))[::-1] + 0.5).reshape(2, -1)
        @ pixels[..., 0].ravel()
        / pixels[..., 0].sum()
    )
    assert np.allclose(found, 32 * (direction * x[12:14] + x[14:]), atol=0.1)


def test_sixteen_bit_grey_keeps_its_brightness(tmp_path):
    _, pixels = developed(Image.fromarray(np.full((8, 8), 0x4000, np.uint16)), None, tmp_path, 8)
    assert (pixels == 64).all()


def test_bad_images_are_counted_and_named(tmp_path, capsys):
    folder = nerf(tmp_path / "test", {n: {} for n in range(6)})
    (folder / "images/1.png").unlink()
    (folder / "images/4.png").write_bytes((folder / "images/4.png").read_bytes()[:99])
    flags = [f"--input={folder}", f"--output={tmp_path / 'out'}", "--workers=1"]
    with pytest.raises(SystemExit, match=r"2 of 6 images .*4 \(unreadable\), .*1 \(missing\)"):
        import_scenes.main(flags)
    assert list(tmp_path.iterdir()) == [folder]
    import_scenes.main([*flags, "--skip_bad_images"])
    assert "2 of 6 images" in capsys.readouterr().out
    assert_refused(import_scenes.main, flags, "exists already", tmp_path)


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"transform_matrix": np.diag([2, 2, 2, 1]).tolist()}, "scales or shears"),
        ({"transform_matrix": np.diag([1, 1, -1, 1]).tolist()}, "mirrors"),
        ({"transform_matrix": POSES[1].T.tolist()}, "transposed"),
        ({"transform_matrix": "none"}, "4 x 4"),
        ({"file_path": "../outside.png"}, "leads out of"),
        ({"file_path": "link.png"}, "leads out of"),
        ({"file_path": "huge.png"}, "pixels, which is the limit"),
        ({"camera_model": "OPENCV_FISHEYE"}, "not from a pinhole"),
        ({"fl_x": 9, "w": 16, "h": 8}, "another shape"),
        ({"time": 1}, "'time' is missing"),
    ],
)
def test_refusals_leave_nothing_behind(entry, cause, tmp_path):
    folder = nerf(tmp_path / "in", {0: {}, 1: entry})
    Image.fromarray(PIXELS[0]).save(tmp_path / "outside.png")
    (folder / "link.png").symlink_to(tmp_path / "outside.png")
    if "limit" in cause:
        Image.new("1", (9000, 9000)).save(folder / "huge.png")
    flags = [f"--input={folder}", f"--output={tmp_path / 'out'}", "--workers=1"]
    assert_refused(import_scenes.main, flags, cause, tmp_path)


def test_arrays_that_need_a_pickle_are_refused(tmp_path):
    np.savez(tmp_path / "a.npz", images=np.array([{}], object))
    flags = [f"--input={tmp_path / 'a.npz'}", f"--output={tmp_path / 'out'}"]
    assert_refused(import_scenes.main, flags, "Cannot read", tmp_path)
