"""Verifies every record of a set, prints its counts and shapes, and draws a contact sheet.

python -m data_pipelines.describe --data=DATA
"""

import dataclasses
from typing import Any

import numpy as np
from PIL import Image

from snp_cli.command import Command
from snp_tf.support.pictures import mosaic
from snp_tf.support.settings import Settings, setting

_EPISODES, _VIEWS, _STEPS = 4, 3, 20


@dataclasses.dataclass(frozen=True)
class Options(Settings):
    data: str = setting("", "Folder of episodes.")
    sheet: str = setting("", "PNG file to draw; by default contact_sheet.png in that folder.")


def describe(given: dict[str, Any]) -> None:
    from data_pipelines.episode_set import open_set
    from data_pipelines.reader import stored_episodes

    options = Options.pick(given)
    data = open_set(options.data)
    data.verify(decode_all=True)
    manifest = data.manifest
    size = sum(data.path(shard).stat().st_size for shard in manifest.shards)
    print(f"{data.folder} holds {manifest.summary()}.")
    print(f"All records are intact: {len(manifest.shards)} shards, {size / 1e6:,.1f} MB.")
    for name, field in manifest.fields.items():
        print(f"{name}: {list(field.shape)} {field.dtype}")
    print("source:", " ".join(f"--{name}={value}" for name, value in manifest.source.items()))

    if manifest.fields["y"].dtype == "uint8":
        episodes = stored_episodes(data, "train").concatenate(stored_episodes(data, "test"))
        views = [arrays["y"][:_STEPS, :_VIEWS] for arrays in episodes.take(_EPISODES)]
        blocks = mosaic(np.stack(views).swapaxes(1, 2))
        path = options.sheet or data.folder / "contact_sheet.png"
        Image.fromarray(mosaic(blocks[:, None], gap=6)).save(path, "PNG")
        print(f"Drew {path}: a block per episode, a row per view, a column per step.")


main = Command(__doc__, [Options], describe, required=["data"])

if __name__ == "__main__":
    main()
