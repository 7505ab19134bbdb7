"""Importing pictures and videos, in each kind of input, at a small size and at ten times it."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

import av
import numpy as np
from PIL import Image

from benchmarks import measure
from benchmarks.scaling import Rows, command_row

_WIDTH, _HEIGHT, _CAMERAS = 320, 240, 3
_RIG_CAMERA = """[cam{0}]
size = [320, 240]
matrix = [[300, 0, 160], [0, 300, 120], [0, 0, 1]]
distortions = [0.1, 0, 0, 0]
rotation = [0, {0}, 0]
translation = [0, 0, 3]
"""


def importing(folder: Path) -> Rows:
    """Copies of a few pictures cost as much to read as new ones."""
    measure.whole("examples.photograph_cube", f"--output={folder / 'few'}", "--episodes=9")
    Image.fromarray(_picture()).save(folder / "photo.jpg")

    def recordings(source: Path, images: int) -> None:
        """Each has 96 PNGs of 64x64, and a transforms.json."""
        for index in range(images // 96):
            shutil.copytree(folder / f"few/{index % 9:05}", source / str(index))

    def colmap(source: Path, images: int) -> None:
        """A rig over time, whose lens distorts."""
        lines = []
        for index in range(images):
            step, camera = divmod(index, _CAMERAS)
            (source / f"images/cam{camera}").mkdir(parents=True, exist_ok=True)
            os.link(folder / "photo.jpg", source / "images" / (name := f"cam{camera}/{step}.jpg"))
            pose = f"{np.cos(camera / 2)} 0 {np.sin(camera / 2)} 0 0 0 3"
            lines.append(f"{index + 1} {pose} 1 {name}\n\n")
        (sparse := source / "sparse/0").mkdir(parents=True)
        (sparse / "cameras.txt").write_text(f"1 SIMPLE_RADIAL {_WIDTH} {_HEIGHT} 300 160 120 0.1\n")
        (sparse / "images.txt").write_text("".join(lines))

    yield _row("transforms.json", folder, recordings, 96 * 45, "images", least=96 * 2)
    yield _row("COLMAP", folder, colmap, _CAMERAS * 170, "images", least=_CAMERAS * 40)


def video(folder: Path) -> Rows:
    def rig(source: Path, frames: int) -> None:
        _film(source / "cam0.mp4", frames // _CAMERAS)
        for camera in range(1, _CAMERAS):
            os.link(source / "cam0.mp4", source / f"cam{camera}.mp4")
        (source / "rig.toml").write_text("".join(map(_RIG_CAMERA.format, range(_CAMERAS))))

    def fixed_camera(source: Path, frames: int) -> None:
        _film(source / "clip.mp4", frames)

    yield _row("a fixed camera's video", folder, fixed_camera, 700, "frames", least=120)
    yield _row("a rig's videos", folder, rig, _CAMERAS * 170, "frames", least=_CAMERAS * 40)


def _row(
    name: str, folder: Path, fill: Callable[[Path, int], None], size: int, unit: str, least: int
) -> list:
    def import_scenes(count: int) -> measure.Whole:
        (source := folder / f"{fill.__name__}{count}").mkdir()
        fill(source, count)
        flags = f"--input={source}", f"--output={source}_set"
        return measure.whole("data_pipelines.import_scenes", *flags)

    return command_row(f"import {name}", size, unit, import_scenes, least)


def _picture() -> np.ndarray:
    blocks = np.random.default_rng(0).integers(0, 256, (_HEIGHT // 8, _WIDTH // 8, 3), np.uint8)
    return blocks.repeat(8, 0).repeat(8, 1)


def _film(path: Path, frames: int) -> None:
    """An H.264 clip of a picture that slides."""
    picture = _picture()
    with av.open(str(path), "w") as file:
        stream = file.add_stream("libx264", 30, width=_WIDTH, height=_HEIGHT)
        for step in range(frames):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(picture, step, 1))))
        file.mux(stream.encode())


CASES = [importing, video]
