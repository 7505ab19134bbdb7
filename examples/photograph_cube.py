"""Saves Color Cube as a rig's owner might: PNGs and a transforms.json for each recording.

python examples/photograph_cube.py --output=runs/photos --episodes=1000

The cameras are at all heights and distances, and their world is in centimetres with y up.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from PIL import Image

from data_pipelines.worlds import cameras
from data_pipelines.worlds.arena import Arena
from data_pipelines.worlds.base import PALETTE
from data_pipelines.worlds.solids import ColorCube

LENGTH, VIEWS = 16, 6
TO_THEIRS = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])


def photograph(folder: Path, world: ColorCube, arena: Arena, rng: np.random.Generator) -> None:
    scene, frames = world.simulate(rng, LENGTH), []
    colours = np.c_[PALETTE[scene.colour] / 255, np.ones(len(scene.colour))]
    folder.mkdir(parents=True)
    for view in range(VIEWS):
        orbit = cameras.Orbit(*rng.uniform([3.6, 0.1, 0.4], [4.2, 0.5, 0.8]))
        angles = rng.uniform(0, 2 * np.pi, (LENGTH, 1))
        poses = orbit.poses(angles[:, 0]) * [1, -1, -1, 1]
        poses[:, :3] = TO_THEIRS @ poses[:, :3] * [1, 1, 1, 100]
        poses[:, :3, 3] += [500, 80, -1200]
        for t, [picture] in enumerate(arena.render(scene.place, colours, orbit, angles)):
            Image.fromarray(picture).save(folder / f"{t}_{view}.png", compress_level=1)
            frame = {"file_path": f"{t}_{view}.png", "transform_matrix": poses[t].tolist()}
            frames.append(frame | {"time": t / 25, "action": world.actions(scene)[t].tolist()})
    content = {"camera_angle_x": np.radians(cameras.FIELD_OF_VIEW), "frames": frames}
    (folder / "transforms.json").write_text(json.dumps(content))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--episodes", type=int, default=1000)
    flags = parser.parse_args()
    cube, stage = ColorCube(64, jitter=True, jitter_share=0.25), Arena(ColorCube.bodies, 64)
    for index in range(flags.episodes):
        photograph(flags.output / f"{index:05}", cube, stage, np.random.default_rng(index))
