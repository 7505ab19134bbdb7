"""The trained models inside the package. Each is a run folder without its optimizer."""

from pathlib import Path

from snp_tf.support.errors import UserError

_HOME = Path(__file__).parents[1] / "pretrained"
NAMES = sorted(path.parent.name for path in _HOME.glob("*/config.json"))


def folder_of(name: str) -> Path:
    if name not in NAMES:
        raise UserError(f"pretrained must be one of {', '.join(NAMES)}, not {name!r}.")
    return _HOME / name
