"""Simulates a world and stores its episodes as TFRecord shards with a manifest.

    python -m data_pipelines.generate --world=color_shapes --episodes=1000 --output=DATA

Run it again to finish a set that was interrupted. It never overwrites other episodes.
To share the work among N machines, give each the same flags and its own --part=I/N.
"""

import dataclasses
import re
from typing import Any

from data_pipelines.episodes.generation import GeneratedSet
from data_pipelines.worlds import WorldSettings
from snp_cli.command import Command, import_tensorflow_quietly
from snp_cli.progress import progress_bar
from snp_tf.support.errors import UserError
from snp_tf.support.settings import Settings, setting


@dataclasses.dataclass(frozen=True)
class Options(Settings):
    output: str = setting("", "Folder to write.")
    workers: int = setting(0, "Threads; 0 takes one per core. The episodes are the same.", 0, 1024)
    part: str = setting("1/1", "I/N writes only the Ith of N equal ranges of the shards.")

    def shard_range(self, shards: int) -> slice:
        found = re.fullmatch(r"(\d{1,9})/(\d{1,9})", self.part)
        index, count = map(int, found.groups()) if found else (0, 0)
        if not 1 <= index <= count:
            raise UserError(f"part must be I/N with I from 1 to N, such as 2/8, not {self.part!r}.")
        return slice((index - 1) * shards // count, index * shards // count)


def generate(given: dict[str, Any]) -> None:
    settings, options = WorldSettings.pick(given), Options.pick(given)
    data = GeneratedSet(options.output, settings, options.workers)
    total = len(data.manifest.shards)
    shards = data.manifest.shards[options.shard_range(total)]
    import_tensorflow_quietly()
    data.verify(shards=shards)
    with progress_bar(sum(shard.episodes for shard in shards), "episode") as bar:
        for shard in shards:
            data.path(shard)
            bar.update(shard.episodes)
    if missing := data.finish_if_whole():
        print(f"Part {options.part} is written. {data.folder} lacks {missing} of {total} shards.")
    else:
        print(f"{data.folder} holds {data.manifest.summary()}.")


main = Command(__doc__, [Options, WorldSettings], generate, required=["output"])

if __name__ == "__main__":
    main()
