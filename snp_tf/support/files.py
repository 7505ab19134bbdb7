"""Writes files and folders so that they appear whole or not at all.

Work in progress is a hidden draft whose name ends in ".snp-tf.draft". Nothing else is deleted here.
"""

import contextlib
import os
import re
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path

from snp_tf.support.errors import UserError
from snp_tf.support.locks import exclusive
from snp_tf.support.storage import DRAFT, LOCK, Location, PathLike, naming


@contextlib.contextmanager
def drafting(path: Location) -> Iterator[Location]:
    """Yields an unused name beside `path`, and deletes whatever the block leaves under it."""
    draft = path.parent / f".{path.name}.{uuid.uuid4().hex[:8]}{DRAFT}"
    try:
        with naming(path):
            yield draft
    finally:
        draft.remove()


def remove_drafts(folder: Location) -> None:
    """Deletes what `drafting` left in `folder` when a command was killed. None may be in use."""
    for name in folder.names():
        if re.fullmatch(r"\..+\.[0-9a-f]{8}" + re.escape(DRAFT), name):
            (folder / name).remove()


@contextlib.contextmanager
def replacing(path: Location) -> Iterator[Location]:
    """Yields a draft to write, which takes the place of `path` once it is whole."""
    with drafting(path) as draft:
        yield draft
        draft.replace(path)


def write_whole(path: Location, content: bytes) -> None:
    """Replaces any file at `path`, so the caller must know that snp-tf wrote it."""
    with replacing(path) as draft:
        draft.write_bytes(content)


def write_new(path: PathLike, content: bytes) -> None:
    """For a name that may be the user's: refuses to replace a file that has other content."""
    path = Location(path)
    if not path.exists():
        path.parent.mkdir()
        write_whole(path, content)
    elif path.is_dir() or path.size() != len(content) or path.read_bytes() != content:
        raise UserError(f"{path} exists already. Delete it, or choose another name.")


def check_unused(folder: PathLike) -> None:
    """Refuses a file, or a folder that holds more than snp-tf's own lock and drafts."""
    folder = Location(folder)
    used = any(not name.endswith((DRAFT, LOCK)) for name in folder.names())
    if used or (folder.exists() and not folder.is_dir()):
        raise UserError(f"{folder} exists already, and is not empty. Choose a new folder.")


@contextlib.contextmanager
def new_folder(folder: PathLike) -> Iterator[Path]:
    """Yields a local folder to fill, whose content goes to `folder` once it is whole.

    `folder` must be absent or empty. If it is absent and local, it appears in one step.
    """
    check_unused(folder)
    folder = Location(folder).resolve()
    with (_renamed if folder.is_local else _uploaded)(folder) as draft:
        yield draft


@contextlib.contextmanager
def _renamed(folder: Location) -> Iterator[Path]:
    with _scratch_for(folder) as draft:
        # Another command may have finished since the first look.
        check_unused(folder)
        yield Path(draft)
        for file in Path(draft).rglob("*"):
            Location(file).sync()
        if not folder.exists():
            draft.replace(folder)
            return
        # An existing folder is kept, since it may be a working directory or a mount point.
        if taken := sorted({*draft.names()} & {*folder.names()}):
            raise UserError(f"{folder / taken[0]} has appeared meanwhile. Choose a new folder.")
        for name in sorted(draft.names(), key=_descriptions_last):
            (draft / name).replace(folder / name)


@contextlib.contextmanager
def _scratch_for(folder: Location) -> Iterator[Location]:
    """An empty folder on the same disk. Its name is fixed, so it replaces a killed attempt's."""
    scratch = (folder if folder.exists() else folder.parent) / f".{folder.name}{DRAFT}"
    draft = scratch / "content"
    lock = exclusive(scratch, f"Another command is writing {folder}.")
    with contextlib.ExitStack() as after_unlocking, lock:
        # NFS and Windows cannot delete a folder that holds an open file, such as the lock.
        after_unlocking.callback(_remove_unlocked, scratch)
        try:
            draft.remove()
            draft.mkdir()
            yield draft
        finally:
            draft.remove()


def _remove_unlocked(scratch: Location) -> None:
    """Not recursive, so it fails harmlessly if the next command has moved in already."""
    with contextlib.suppress(OSError):
        Path(scratch / LOCK).unlink(missing_ok=True)
        os.rmdir(scratch)


@contextlib.contextmanager
def _uploaded(folder: Location) -> Iterator[Path]:
    """An object store cannot rename a folder, so the files are copied one by one."""
    with tempfile.TemporaryDirectory() as scratch:
        yield Path(scratch)
        files = [p.relative_to(scratch).as_posix() for p in Path(scratch).rglob("*") if p.is_file()]
        check_unused(folder)
        for file in sorted(files, key=_descriptions_last):
            (folder / file).parent.mkdir()
            (Location(scratch) / file).copy(folder / file)


def _descriptions_last(file: str) -> tuple[bool, str]:
    """Readers take a folder for whole once it has its manifest.json, saved_model.pb or the like."""
    return "/" not in file and (file.endswith(".json") or file == "saved_model.pb"), file
