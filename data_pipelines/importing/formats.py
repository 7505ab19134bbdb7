"""The formats that import reads, and which of them an input is in."""

import collections
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from data_pipelines.importing import (
    anipose,
    arrays,
    colmap,
    decoding,
    frame_folders,
    gqn,
    rigs,
    scene_table,
    transforms,
    videos,
)
from data_pipelines.importing.finding import visible_folders
from data_pipelines.importing.recordings import Recording
from data_pipelines.importing.settings import ImportSettings
from data_pipelines.importing.summary import Summary, listed
from snp_tf.support.errors import UserError

Finder = Callable[[Path, list[str]], list[Path]]


class Format(NamedTuple):
    """`find` picks what `read` takes, given a folder and the names of its files.

    Attributes:
        is_calibration: each file has a world of its own, so an import takes only one.
        is_footage: the files are pictures without cameras, which other formats may refer to.
    """

    name: str
    find: Finder
    read: Callable[[Path, ImportSettings, Summary], Iterator[Recording]]
    is_calibration: bool = False
    is_footage: bool = False


def _ending_in(*endings: str) -> Finder:
    return lambda folder, names: [folder / n for n in names if n.lower().endswith(endings)]


# In order of precedence: a NeRF folder may hold other tables and arrays too.
FORMATS = [
    Format("transforms", _ending_in(".json"), transforms.read),
    Format("gqn", _ending_in(".tfrecord"), gqn.read),
    Format("table", _ending_in(".csv", ".tsv"), scene_table.read),
    Format("arrays", _ending_in(".npz"), arrays.read),
    Format("table", _ending_in(".xlsx", ".parquet"), scene_table.read),
    Format("toml", anipose.find, anipose.read, is_calibration=True),
    Format("colmap", colmap.find, colmap.read, is_calibration=True),
    Format("arrays", _ending_in(".npy"), arrays.read),
    Format("video", _ending_in(*decoding.ENDINGS), videos.read, is_footage=True),
    Format("frames", frame_folders.find, frame_folders.read, is_footage=True),
]


def choose(settings: ImportSettings, summary: Summary) -> tuple[Format, list[Path], list[str]]:
    """The format, its files, and the names of any other formats that the input may be in."""
    source = Path(settings.calibration).expanduser() if settings.calibration else settings.source
    found: dict[Format, list[Path]] = collections.defaultdict(list)
    for folder, names in visible_folders(source, summary):
        for one in FORMATS:
            found[one] += one.find(folder, names)
    present = [one for one in FORMATS if found[one]]
    allowed = [one for one in present if settings.format in ("", one.name)]
    if settings.calibration and not (allowed := [one for one in allowed if one.is_calibration]):
        raise UserError(f"{source} is neither a calibration in a .toml file nor a COLMAP model.")
    if not allowed:
        what = f"in the format {settings.format}" if settings.format else "that import reads"
        raise UserError(f"{source} has no files {what}. docs/importing.md lists the formats.")
    chosen, files = allowed[0], found[allowed[0]]
    if chosen.is_calibration and len(files) > 1:
        raise UserError(
            f"There are {len(files)} calibrations, whose worlds may differ. Give --calibration one "
            f"of {listed([str(file) for file in files])}."
        )
    if chosen.is_footage and not settings.format:
        rigs.check_unlabelled(files, source if source.is_dir() else source.parent)
    others = [one for one in present if one != chosen]
    unread = (one for one in others if chosen.is_footage or not one.is_footage)
    summary.left_out.name("Files of another format", (f for one in unread for f in found[one]))
    return (
        chosen,
        files,
        [] if settings.format else sorted({o.name for o in others} - {chosen.name}),
    )
