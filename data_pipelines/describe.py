"""Verifies every record of a set, prints its counts and shapes, and draws its views and cameras.

python -m data_pipelines.describe --data=DATA
"""

import dataclasses
import io
import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np
from PIL import Image

from data_pipelines.episodes.episode_set import open_set
from snp_cli.command import Command, import_tensorflow_quietly
from snp_tf.support.errors import UserError
from snp_tf.support.files import write_new
from snp_tf.support.frames import viewpoint_map
from snp_tf.support.pictures import mosaic
from snp_tf.support.settings import Settings, setting
from snp_tf.support.storage import Location

_EPISODES, _VIEWS, _STEPS = 4, 3, 20
_CAMERA_EPISODES, _CAMERAS = 50, 200


@dataclasses.dataclass(frozen=True)
class Options(Settings):
    data: str = setting("", "Folder of episodes.")
    sheet: str = setting("", "A new PNG file to draw; by default contact_sheet.png in that folder.")


def describe(given: dict[str, Any]) -> None:
    options = Options.pick(given)
    data = open_set(options.data)
    import_tensorflow_quietly()
    from data_pipelines.episodes.reader import stored_episodes

    data.verify(decode_all=True)
    manifest = data.manifest
    size = sum(data.path(shard).size() for shard in manifest.shards)
    print(f"{data.folder} holds {manifest.summary()}.")
    print(f"All records are intact: {len(manifest.shards)} shards, {size / 1e6:,.1f} MB.")
    for name, field in manifest.fields.items():
        print(f"{name}: {list(field.shape)} {field.dtype}")
    for title, settings in [("source", manifest.source), ("model", manifest.model)]:
        if settings:
            print(f"{title}:", *(f"--{name}={value}" for name, value in settings.items()))

    def save(path: Location, png: bytes, caption: str) -> None:
        try:
            write_new(path, png)
        except UserError as error:
            # The set has been verified, so a picture that nobody asked for by name is no failure.
            if options.sheet:
                raise
            print(f"Did not draw {path.name}: {error} --sheet gives another name.")
        else:
            print(f"Drew {path}: {caption}.")

    episodes = stored_episodes(data, "train").concatenate(stored_episodes(data, "test"))
    sheet = Location(options.sheet or data.folder / "contact_sheet.png")
    if manifest.fields["y"].dtype == "uint8":
        save(sheet, *_draw_views((a["y"] for a in episodes), still=manifest.length == 1))
    else:
        print("y holds vectors, so there is no contact sheet.")
    if "scene_frame" in manifest.model:
        x = np.concatenate([a["x"][np.any(a["x"], -1)] for a in episodes.take(_CAMERA_EPISODES)])
        stem = sheet.name.rpartition(".")[0] or sheet.name
        save(
            sheet.parent / (f"{stem}_cameras.png" if options.sheet else "cameras.png"),
            _draw_cameras(np.random.default_rng(0).permutation(x)[:_CAMERAS], manifest.model),
            "they should look at the scene, with the tops of their pictures up",
        )


def _draw_views(episodes: Iterable[np.ndarray], still: bool) -> tuple[bytes, str]:
    """A PNG of the first episodes' pictures [T, V, H, W, 3], and its layout in words."""
    # Still scenes have room for more views, side by side.
    if still:
        views = np.stack([y[:, :_STEPS] for y in itertools.islice(episodes, _EPISODES * _VIEWS)])
        layout = "a row per episode"
    else:
        views = np.stack([y[:_STEPS, :_VIEWS] for y in itertools.islice(episodes, _EPISODES)])
        views = views.swapaxes(1, 2)
        layout = "a block per episode, a row per view, a column per step"
    Image.fromarray(mosaic(mosaic(views)[:, None], gap=6)).save(file := io.BytesIO(), "PNG")
    return file.getvalue(), layout


def _draw_cameras(x: np.ndarray, model: dict[str, str]) -> bytes:
    """A PNG of viewpoints x [P, 16], from above and from two sides."""
    from matplotlib.figure import Figure

    offset, matrix = viewpoint_map(model["scene_frame"], model["camera_axes"])
    _, down, forward, position = (
        ((x - offset) @ matrix)[:, :12].reshape(-1, 3, 4).transpose(2, 0, 1)
    )
    canvas = Figure((13, 4.8), layout="constrained")
    sides = {"from above": [0, 1], "from the front": [0, 2], "from the side": [1, 2]}
    for axes, (title, shown) in zip(canvas.subplots(1, 3), sides.items(), strict=True):
        for tips, colour, label in [
            (forward, "C0", "looks"),
            (-0.4 * down, "C1", "top of picture"),
        ]:
            lines = np.stack([position, position + tips, np.nan * position], 1).reshape(-1, 3)
            axes.plot(*lines[:, shown].T, color=colour, linewidth=0.8, label=label)
        axes.plot(*position[:, shown].T, "k.", markersize=3, label="camera")
        axes.plot(0, 0, "r+", markersize=14, label="under the scene's centre")
        axes.set(title=title, xlabel="xyz"[shown[0]], ylabel="xyz"[shown[1]])
        axes.set_aspect("equal", "datalim")
    canvas.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4)
    canvas.savefig(file := io.BytesIO(), format="png", dpi=100)
    return file.getvalue()


main = Command(__doc__, [Options], describe, ["data"])

if __name__ == "__main__":
    main()
