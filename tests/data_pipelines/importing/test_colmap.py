"""COLMAP's sparse models, as text and binary."""

import struct

import numpy as np
import pytest
from PIL import Image

from tests.data_pipelines.importing.inputs import (
    PIXELS,
    assert_import_refused,
    film,
    filmed,
    imported,
    numbers_of,
    projected,
    spot_at,
    spot_in,
)

# A quarter turn about z, and a translation.
POSE = [0.5**0.5, 0, 0, 0.5**0.5, 0.2, 0.4, 2]
SMALL = (1, "PINHOLE", 8, 8, [8, 8, 4, 4])


def model(folder, names, camera=SMALL, binary=False):
    """Every other image has keypoints."""
    number, kind, width, height, parameters = camera
    (sparse := folder / "sparse/0").mkdir(parents=True)
    lens = f"# Camera list\n7 {kind} {width} {height} {' '.join(map(str, parameters))}\n".encode()
    images = b"# Image list\n"
    if binary:
        lens = struct.pack(f"<QIiQQ{len(parameters)}d", 1, 7, number, width, height, *parameters)
        images = struct.pack("<Q", len(names))
    for index, name in enumerate(names):
        points = 1 - index % 2
        if binary:
            images += struct.pack("<I7dI", 9 - index, *POSE, 7) + name.encode() + b"\0"
            images += struct.pack("<Q", points) + struct.pack("<ddq", 1.5, 2.5, -1) * points
        else:
            keypoints = "1.5 2.5 -1 " * 4 * points
            images += f"{9 - index} {' '.join(map(str, POSE))} 7 {name}\n{keypoints}\n".encode()
    for stem, content in [("cameras", lens), ("images", images)]:
        (sparse / f"{stem}.{'bin' if binary else 'txt'}").write_bytes(content)
    return folder


def photographed(folder, names, **options):
    for number, name in enumerate(names):
        (folder / "images" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(PIXELS[number]).save(folder / "images" / name)
    return model(folder, names, **options)


# The pixels at which COLMAP's own library puts the direction (0.4, 0.3, 1).
@pytest.mark.parametrize(
    ("number", "kind", "parameters", "pixel"),
    [
        (0, "SIMPLE_PINHOLE", [100, 78, 62], [118.0, 92.0]),
        (1, "PINHOLE", [100, 110, 78, 62], [118.0, 95.0]),
        (2, "SIMPLE_RADIAL", [100, 78, 62, 0.3], [121.0, 94.25]),
        (3, "RADIAL", [100, 78, 62, 0.3, -0.4], [120.0, 93.5]),
        (4, "OPENCV", [100, 110, 78, 62, 0.3, -0.4, 0.02, -0.04], [118.2, 96.54]),
        (5, "OPENCV_FISHEYE", [100, 110, 78, 62, 0.3, -0.4, 0.5, 2], [117.14, 94.29]),
        (6, "FULL_OPENCV", [100, 110, 78, 62, 0.4, 0.1, 0, 0, 0.5, 0.7, -0.6, 2], [116.13, 93.46]),
        (8, "SIMPLE_RADIAL_FISHEYE", [100, 78, 62, 0], [115.09, 89.82]),
        (9, "RADIAL_FISHEYE", [100, 78, 62, -0.1, 0.4], [114.98, 89.74]),
    ],
)
@pytest.mark.parametrize("side", [64, 16], ids=["whole", "shrunk first"])
def test_a_point_lands_where_colmap_puts_it(number, kind, parameters, pixel, side, tmp_path):
    camera = (number, kind, 160, 128, parameters)
    folder = photographed(tmp_path / "in", ["a.png"], camera=camera, binary=number % 2)
    spot_at(np.array(pixel), (160, 128)).save(folder / "images/a.png")
    [episode] = imported(folder, f"--image_size={side}")[1]["train"]
    expected = side * projected(np.array([0.5, -1, 1]), episode["x"][0, 0])
    assert np.allclose(spot_in(episode["y"][0, 0]), expected, atol=0.15)


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize(
    ("names", "train", "test"),
    [
        (["l/f10.png", "l/f9.png", "r/f10.png", "r/f9.png"], [[1, 3]], [[0, 2]]),
        (["my 0.png", "my 1.png", "my 2.png"], [[0, 2]], [[1]]),
        (["l/1.png", "l/2.png", "r/3.png"], [[0, 2]], [[1]]),
    ],
)
def test_one_name_in_several_folders_is_one_step(names, train, test, binary, tmp_path):
    folder = photographed(tmp_path / "in", names, binary=binary)
    assert [numbers_of(e) for [e] in imported(folder)[1].values()] == [train, test]


@pytest.mark.parametrize("names", [["cam00.png", "cam01.png"], ["cam00/0.png", "cam01/0.png"]])
def test_a_model_of_first_frames_calibrates_the_videos(names, tmp_path):
    film(tmp_path / "in/cam00.mp4", range(2))
    film(tmp_path / "in/cam01.mp4", range(10, 12))
    episodes = imported(photographed(tmp_path / "in", names))[1]
    assert [filmed(e) for [e] in episodes.values()] == [[[0, 10]], [[1, 11]]]


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("cameras.txt", lambda c: c.replace(b"PINHOLE", b"FOV"), "image_undistorter"),
        ("cameras.txt", lambda c: c.replace(b" 4 4", b" 4"), "Line 2 of"),
        ("cameras.txt", lambda c: c.replace(b"7 P", b"6 P"), "which cameras.txt lacks"),
        ("images.txt", lambda c: c.replace(b"0.4", b"0,4"), "Line 2 of"),
        ("images.txt", lambda c: c.replace(b" 0 0 ", b" 1 0 "), "scales or shears"),
        ("images.txt", lambda c: c.replace(b".png", b".jpg"), "in its folder images"),
        ("images.txt", lambda c: c.replace(b"b.png", b"../../b.png"), "leads out of"),
        ("images.bin", lambda c: c[:-40], "cut short"),
        ("cameras.bin", lambda c: c[:-1], "cut short"),
    ],
)
def test_refusals_leave_nothing_behind(name, change, cause, tmp_path):
    folder = photographed(tmp_path / "in", ["a.png", "b.png"], binary=name.endswith("bin"))
    file = folder / "sparse/0" / name
    file.write_bytes(change(file.read_bytes()))
    assert_import_refused(folder, cause, tmp_path)
