"""Writes files and folders so that they appear whole or not at all."""

import contextlib
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path

from snp_tf.support.errors import UserError
from snp_tf.support.locks import exclusive
from snp_tf.support.storage import Location, PathLike, naming

_DRAFT = ".draft"


@contextlib.contextmanager
def replacing(path: Location) -> Iterator[Location]:
    """Yields a hidden file to write, which takes the place of `path` once it is whole."""
    draft = path.parent / f".{path.name}.{uuid.uuid4().hex[:8]}{_DRAFT}"
    try:
        with naming(path):
            yield draft
            draft.replace(path)
    finally:
        draft.remove()


def write_whole(path: Location, content: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content)


def remove_drafts(folder: Location) -> None:
    """Those that a killed command has left. None may be in use."""
    for name in folder.names():
        if name.endswith(_DRAFT):
            (folder / name).remove()


def check_unused(folder: PathLike) -> None:
    folder = Location(folder)
    if folder.exists() and (not folder.is_dir() or folder.names()):
        raise UserError(f"{folder} exists already, and is not empty. Choose a new folder.")


@contextlib.contextmanager
def new_folder(folder: PathLike) -> Iterator[Path]:
    """Yields a local folder to fill, which becomes `folder` once it is whole."""
    check_unused(folder)
    folder = Location(folder).resolve()
    with (_renamed if folder.is_local else _uploaded)(folder) as draft:
        yield draft


@contextlib.contextmanager
def _renamed(folder: Location) -> Iterator[Path]:
    """The scratch folder's name is fixed, so that the next attempt clears a killed one's away."""
    scratch = folder.parent / f".{folder.name}{_DRAFT}"
    with exclusive(scratch, f"Another command is writing {folder}."):
        try:
            (draft := scratch / "content").remove()
            draft.mkdir()
            yield Path(draft)
            for file in Path(draft).rglob("*"):
                Location(file).sync()
            draft.replace(folder)
        finally:
            scratch.remove()


@contextlib.contextmanager
def _uploaded(folder: Location) -> Iterator[Path]:
    """An object store cannot rename a folder, so the file that readers look for goes last."""
    with tempfile.TemporaryDirectory() as scratch:
        yield Path(scratch)
        files = [p.relative_to(scratch) for p in Path(scratch).rglob("*") if p.is_file()]
        marks = ("config.json", "manifest.json", "saved_model.pb")
        for file in sorted(files, key=lambda file: str(file) in marks):
            (target := folder / file.as_posix()).parent.mkdir()
            Location(scratch / file).copy(target)
