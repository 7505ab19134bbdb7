"""Turns your own pictures and cameras into episodes.

    python -m data_pipelines.import_scenes --input=FOLDER_OR_FILE --output=DATA

It reads video, numbered frames or arrays from one fixed camera; a rig's videos with their
calibration; COLMAP models; NeRF-style transforms*.json; tables; and DeepMind's GQN .tfrecord.
docs/importing.md gives each layout. Look at the result with data_pipelines.describe.
"""

from pathlib import Path
from typing import Any

from data_pipelines.importing.settings import ImportSettings
from snp_cli.command import Command, import_tensorflow_quietly
from snp_tf.support.errors import UserError
from snp_tf.support.files import check_unused


def import_scenes(given: dict[str, Any]) -> None:
    settings = ImportSettings.pick(given)
    check_unused(settings.output)
    for path in (settings.source, Path(settings.calibration).expanduser()):
        if not path.exists():
            raise UserError(f"{path} does not exist.")
    import_tensorflow_quietly()
    from data_pipelines.importing.importer import run

    print(*run(settings), sep="\n")


main = Command(__doc__, [ImportSettings], import_scenes, ["input", "output"])

if __name__ == "__main__":
    main()
