"""Simulates a world and stores its episodes as TFRecord shards with a manifest.

    python -m data_pipelines.generate --world=color_shapes --episodes=1000 --output=DATA

Run it again to finish a set that was interrupted. It never overwrites other episodes.
"""

import dataclasses
from pathlib import Path
from typing import Any

from data_pipelines.worlds import WorldSettings
from snp_cli.command import Command
from snp_cli.progress import progress_bar
from snp_tf.support.settings import Settings, setting


@dataclasses.dataclass(frozen=True)
class Options(Settings):
    output: str = setting("", "Folder to write.")
    workers: int = setting(0, "Threads; 0 takes one per core. The episodes are the same.", 0, 1024)


def generate(given: dict[str, Any]) -> None:
    from data_pipelines.generation import GeneratedSet

    settings, options = WorldSettings.pick(given), Options.pick(given)
    data = GeneratedSet(Path(options.output), settings, options.workers)
    data.verify()
    with progress_bar(settings.episodes, "episode") as bar:
        for shard in data.manifest.shards:
            data.path(shard)
            bar.update(shard.episodes)
    print(f"{data.folder} holds {data.manifest.summary()}.")


main = Command(__doc__, [Options, WorldSettings], generate, required=["output"])

if __name__ == "__main__":
    main()
