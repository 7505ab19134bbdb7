"""Which files of a folder are an evaluation's own."""

import re
from typing import Any

from snp_tf.support.formats import Format
from snp_tf.support.storage import Location

FORMAT = Format("snp-tf evaluation", version=1)
# Every name that a figure or the page may get.
_FILES = re.compile(
    r"report\.html|rollouts\.gif|"
    r"(errors|curves|rollouts(_\d+)?|hidden_face|resynchronisation)\.png",
    re.IGNORECASE,
)


def check_replaceable(folder: Location) -> None:
    """Refuses a folder that has files with an evaluation's names, unless it is an earlier one."""
    FORMAT.check_replaceable(folder / "metrics.json", filter(_FILES.fullmatch, folder.names()))


def write_metrics(folder: Location, summary: dict[str, Any]) -> None:
    """It goes first, because it marks the other files as an evaluation's."""
    check_replaceable(folder)
    FORMAT.write(folder / "metrics.json", summary)
