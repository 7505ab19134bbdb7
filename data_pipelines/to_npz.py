"""Writes each episode of a set as OUTPUT/<split>/<number>.npz.

    python -m data_pipelines.to_npz --data=DATA --output=OUTPUT

If y holds pictures, import_scenes reads the files back.
"""

import dataclasses
from typing import Any

import numpy as np

from data_pipelines.episodes.episode_set import open_set
from snp_cli.command import Command, import_tensorflow_quietly
from snp_tf.support.files import check_unused, new_folder
from snp_tf.support.settings import Settings, setting
from snp_tf.support.storage import naming


@dataclasses.dataclass(frozen=True)
class Options(Settings):
    data: str = setting("", "Folder of episodes.")
    output: str = setting("", "A new folder.")


def convert(given: dict[str, Any]) -> None:
    options = Options.pick(given)
    check_unused(options.output)
    data = open_set(options.data)
    import_tensorflow_quietly()
    from data_pipelines.episodes.reader import stored_episodes, trimmed
    from data_pipelines.worlds import SPLITS

    data.verify(decode_all=True)
    notes: dict[str, Any] = {
        name: text for name, text in data.manifest.model.items() if name == "camera_axes"
    }
    with new_folder(options.output) as draft, naming(options.output):
        for split in SPLITS:
            (draft / split).mkdir()
            for index, arrays in enumerate(stored_episodes(data, split).as_numpy_iterator()):
                np.savez_compressed(draft / split / f"{index:07}.npz", **trimmed(arrays) | notes)
    print(f"{options.output} holds {data.manifest.summary()}.")
    print(f"Each file has the arrays {', '.join([*data.manifest.fields, *notes])}.")
    if data.manifest.ragged:
        print("Only the first count[t] views of step t are real, and the others are zero.")
    left_out = ["source", *(name for name in data.manifest.model if name not in notes)]
    print(f"Left out, from the manifest: {', '.join(left_out)}.")


main = Command(__doc__, [Options], convert, ["data", "output"])

if __name__ == "__main__":
    main()
