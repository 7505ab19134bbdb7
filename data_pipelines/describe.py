"""Verifies every record of a set, prints its counts and shapes, and draws its views and cameras.

python -m data_pipelines.describe --data=DATA
"""

import dataclasses
import io
from typing import Any

import numpy as np
from PIL import Image

from snp_cli.command import Command
from snp_tf.support.files import write_whole
from snp_tf.support.pictures import mosaic
from snp_tf.support.settings import Settings, setting
from snp_tf.support.storage import Location

_EPISODES, _VIEWS, _STEPS = 4, 3, 20
_SURVEYED, _CAMERAS = 50, 200


@dataclasses.dataclass(frozen=True)
class Options(Settings):
    data: str = setting("", "Folder of episodes.")
    sheet: str = setting("", "PNG file to draw; by default contact_sheet.png in that folder.")


def describe(given: dict[str, Any]) -> None:
    from data_pipelines.drawing import draw_cameras
    from data_pipelines.episodes.episode_set import open_set
    from data_pipelines.episodes.reader import stored_episodes

    options = Options.pick(given)
    data = open_set(options.data)
    data.verify(decode_all=True)
    manifest = data.manifest
    size = sum(data.path(shard).size() for shard in manifest.shards)
    print(f"{data.folder} holds {manifest.summary()}.")
    print(f"All records are intact: {len(manifest.shards)} shards, {size / 1e6:,.1f} MB.")
    for name, field in manifest.fields.items():
        print(f"{name}: {list(field.shape)} {field.dtype}")
    print("source:", " ".join(f"--{name}={value}" for name, value in manifest.source.items()))

    episodes = stored_episodes(data, "train").concatenate(stored_episodes(data, "test"))
    path = Location(options.sheet or data.folder / "contact_sheet.png")
    if manifest.fields["y"].dtype == "uint8":
        views = np.stack([a["y"][:_STEPS, :_VIEWS] for a in episodes.take(_EPISODES)])
        # Still scenes have room for more views, side by side.
        if still := manifest.length == 1:
            views = np.stack([a["y"][:, :_STEPS] for a in episodes.take(_EPISODES * _VIEWS)])
        blocks = mosaic(views if still else views.swapaxes(1, 2))
        Image.fromarray(mosaic(blocks[:, None], gap=6)).save(sheet := io.BytesIO(), "PNG")
        write_whole(path, sheet.getvalue())
        layout = (
            "a row per episode"
            if still
            else "a block per episode, a row per view, a column per step"
        )
        print(f"Drew {path}: {layout}.")
    if "scene_frame" in manifest.model:
        x = np.concatenate([a["x"][np.any(a["x"], -1)] for a in episodes.take(_SURVEYED)])
        stem = path.name.rpartition(".")[0] or path.name
        path = path.parent / (f"{stem}_cameras.png" if options.sheet else "cameras.png")
        some = np.random.default_rng(0).permutation(x)[:_CAMERAS]
        write_whole(path, draw_cameras(some, manifest.model))
        print(f"Drew {path}: they should look at the scene, with the tops of their pictures up.")


main = Command(__doc__, [Options], describe, required=["data"])

if __name__ == "__main__":
    main()
