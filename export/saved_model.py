"""Exports a run's newest checkpoint as a SavedModel, in OUTPUT/<next version>/.

python -m export.saved_model --workdir=RUN --output=OUTPUT
python -m export.saved_model --pretrained=NAME --output=OUTPUT
"""

import dataclasses
import json
from typing import Any

from snp_cli.command import Command, import_tensorflow_quietly
from snp_tf.saving.runs import TABLE_FILE, Run
from snp_tf.support.errors import UserError
from snp_tf.support.pretrained import NAMES, folder_of
from snp_tf.support.settings import Settings, setting
from snp_tf.support.storage import PathLike


@dataclasses.dataclass(frozen=True)
class Options(Settings):
    workdir: str = setting("", "The run folder.")
    pretrained: str = setting("", f"In its place, a model in the package: {', '.join(NAMES)}.")
    output: str = setting("", "The folder of versions.")

    def folder(self) -> PathLike:
        if bool(self.workdir) == bool(self.pretrained):
            raise UserError("Give one of --workdir and --pretrained. See --help.")
        return self.workdir or folder_of(self.pretrained)


def export(given: dict[str, Any]) -> None:
    options = Options.pick(given)
    run = Run(options.folder())
    notes = [path for path in [run.folder / TABLE_FILE] if path.exists()]
    config, _ = run.read_settings()
    for path in notes:
        config = config.with_notes(json.loads(path.read_bytes()).get("notes", {}))
    import_tensorflow_quietly()
    from export import writer

    run.load_weights(model := config.build())
    version = writer.write(config, model, options.output, notes)
    print(f"Exported {version}.")


main = Command(__doc__, [Options], export, ["output"])

if __name__ == "__main__":
    main()
