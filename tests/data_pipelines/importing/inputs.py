"""Small inputs, written by each format's own rules, and what import makes of them."""

import json

import numpy as np
from PIL import Image

from data_pipelines import import_scenes
from data_pipelines.episodes import reader
from data_pipelines.episodes.episode_set import open_set
from data_pipelines.worlds import cameras
from tests.helpers import assert_refused

POSES = cameras.RING.poses(np.linspace(0, 6, 48))
PIXELS = np.random.default_rng(0).integers(0, 256, (48, 8, 8, 3), np.uint8)


def imported(source, *flags):
    """The set, and each split's episodes, as arrays by name."""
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


def numbers_by_split(source, *flags):
    """Which of PIXELS the training and the test split hold, in order, with any repeats."""
    return tuple(
        sorted(n for episode in episodes for step in numbers_of(episode) for n in step)
        for episodes in imported(source, *flags)[1].values()
    )


def assert_import_refused(source, cause, folder, *flags):
    flags = [f"--input={source}", f"--output={folder / 'out'}", "--workers=1", *flags]
    assert_refused(import_scenes.main, flags, cause, folder)
