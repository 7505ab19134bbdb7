"""Reads the transforms.json of NeRF-synthetic, D-NeRF, instant-ngp and nerfstudio."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from data_pipelines.importing.recordings import (
    Frame,
    Lens,
    Recording,
    note_action,
    picture_path,
)
from data_pipelines.importing.settings import ImportSettings
from data_pipelines.poses import rigid
from snp_tf.support.errors import UserError

_PINHOLES = ["OPENCV", "PINHOLE", "SIMPLE_PINHOLE", "SIMPLE_RADIAL", "RADIAL"]
_NOT_PINHOLES = ["is_fisheye", "k4", "latlong", "equirectangular", "orthographic"]


def read(file: Path, settings: ImportSettings) -> Iterator[Recording]:
    """Each different `time` is a step. nerfstudio's lists of file names give a recording each."""
    try:
        content = json.loads(file.read_bytes())
        entries = [content | entry for entry in content["frames"]]
        held_out = {*content.get("val_filenames", ()), *content.get("test_filenames", ())}
        held_out -= set(content.get("train_filenames", ()))
        if held_out:
            parts = {
                split: [e for e in entries if (e["file_path"] in held_out) == (split == "test")]
                for split in ("train", "test")
            }
        else:
            parts = {"": entries}
        recordings = [_recording(file, part, split, settings) for split, part in parts.items()]
    except UserError:
        raise
    except KeyError as error:
        raise UserError(f"Cannot read {file}: the entry {error} is missing.") from error
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise UserError(f"Cannot read {file}: {error}") from error
    yield from recordings


def _recording(file: Path, entries: list[dict], split: str, settings: ImportSettings) -> Recording:
    timed = any("time" in entry for entry in entries)
    times = np.array([entry["time"] if timed else 0 for entry in entries], float)
    if not np.isfinite(times).all():
        raise ValueError("a time is not a finite number.")
    frames: list[Frame] = []
    actions: dict[int, np.ndarray] = {}
    for entry, step in zip(entries, np.unique(times, return_inverse=True)[1].tolist(), strict=True):
        name, path = f"{entry['file_path']} in {file}", picture_path(file, entry["file_path"])
        pose = rigid(entry["transform_matrix"], f"The matrix of {name}")
        lens = _lens(entry, name).checked(name, settings.field_of_view)
        frames.append(Frame(str(path), step, path, pose, lens))
        if "action" in entry:
            note_action(actions, step, np.array(entry["action"], float, ndmin=1), name)
    return Recording(frames, actions, split, "opengl")


def _lens(entry: dict[str, Any], name: str) -> Lens:
    if entry.get("camera_model", "OPENCV") not in _PINHOLES or any(map(entry.get, _NOT_PINHOLES)):
        raise UserError(f"{name} is not from a pinhole camera. Undistort the pictures first.")

    def given(*keys: str) -> tuple[float, ...]:
        return tuple(float(entry[key]) for key in keys if key in entry) if keys[0] in entry else ()

    distortion = tuple(float(entry.get(key, 0)) for key in ("k1", "k2", "p1", "p2", "k3"))
    focal, angles = given("fl_x", "fl_y"), given("camera_angle_x", "camera_angle_y")
    centre, size = (
        (float(entry[a]), float(entry[b])) if a in entry else () for a, b in [("cx", "cy"), "wh"]
    )
    return Lens(focal, () if focal else angles, centre, size, distortion if any(distortion) else ())
