"""Exports a run's newest checkpoint as a SavedModel, in OUTPUT/<next version>/.

python -m export.saved_model --workdir=RUN --output=OUTPUT
"""

import dataclasses
from pathlib import Path
from typing import Any

from snp_cli.command import Command
from snp_tf.support.settings import Settings, setting


@dataclasses.dataclass(frozen=True)
class Options(Settings):
    workdir: str = setting("", "The run folder.")
    output: str = setting("", "The folder of versions.")


def export(given: dict[str, Any]) -> None:
    from export import writer
    from snp_tf.runs import Run

    options = Options.pick(given)
    config, model = Run(options.workdir).load_model()
    print(f"Exported {writer.write(config, model, Path(options.output))}.")


main = Command(__doc__, [Options], export, required=["workdir", "output"])

if __name__ == "__main__":
    main()
