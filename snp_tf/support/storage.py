"""Paths that go through `tf.io.gfile`, so that gs://bucket/run works where a folder does.

Local files are read without TensorFlow, so that a command can check its flags against them at once.
"""

import contextlib
import os
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from snp_tf.support.errors import UserError

PathLike = str | os.PathLike

# Temporary files carry the product's name, so that none of a user's is mistaken for one.
DRAFT, LOCK = ".snp-tf.draft", ".snp-tf.lock"


class Location(os.PathLike):
    """A file or folder. Unlike `pathlib.Path`, it keeps both slashes of a URL, and expands "~"."""

    def __init__(self, path: PathLike) -> None:
        self._path = os.fspath(path)
        self.is_local = "://" not in self._path
        if self.is_local:
            # A shell does not expand the tilde in --output=~/x. That of ./~ must stay a name.
            self._path = re.sub("^~", "./~", os.path.normpath(os.path.expanduser(self._path)))
        self.name = os.path.basename(self._path.rstrip("/"))

    def __fspath__(self) -> str:
        return self._path

    __repr__ = __fspath__

    def __truediv__(self, name: str) -> Location:
        return Location(posixpath.join(self._path, name))

    @property
    def parent(self) -> Location:
        return Location(os.path.dirname(self._path.rstrip("/")))

    def resolve(self) -> Location:
        return Location(os.path.realpath(self) if self.is_local else self._path.rstrip("/"))

    def exists(self) -> bool:
        return os.path.exists(self) if self.is_local else self._call("exists")

    def is_dir(self) -> bool:
        return os.path.isdir(self) if self.is_local else self._call("isdir")

    def size(self) -> int:
        return self._call("stat").length

    def names(self) -> list[str]:
        """What the folder holds; nothing, if there is no such folder."""
        if not self.is_dir():
            return []
        with _naming_locally(self):
            names = os.listdir(self) if self.is_local else self._call("listdir")
        return [name.rstrip("/") for name in names]

    def read_bytes(self) -> bytes:
        if self.is_local:
            with _naming_locally(self):
                return Path(self).read_bytes()
        with naming(self), self._call("GFile", "rb") as file:
            return file.read()

    def write_bytes(self, content: bytes, mode: str = "wb") -> None:
        with naming(self), self._call("GFile", mode) as file:
            file.write(content)

    def mkdir(self) -> None:
        self._call("makedirs")

    def remove(self) -> None:
        """Deletes the file or the whole folder, if there is one."""
        with contextlib.suppress(Missing):
            self._call("rmtree" if self.is_dir() else "remove")

    def copy(self, target: Location) -> None:
        self._call("copy", str(target), overwrite=True)

    def replace(self, target: Location) -> None:
        """Renames it, once its content would survive a power cut."""
        self.sync()
        self._call("rename", str(target), overwrite=True)

    def sync(self) -> None:
        if self.is_local and not self.is_dir():
            with naming(self), open(self, "r+b") as file:
                os.fsync(file.fileno())

    def _call(self, function: str, *arguments: Any, **options: Any) -> Any:
        import tensorflow as tf

        scheme = self._path.partition("://")[0]
        if not self.is_local and scheme not in tf.io.gfile.get_registered_schemes():
            raise StorageError(self, f"TensorFlow has no {scheme}://. Use a local folder or gs://")
        with naming(self):
            return getattr(tf.io.gfile, function)(self._path, *arguments, **options)


class StorageError(UserError):
    """A file could not be read or written. The message names it."""

    def __init__(self, path: PathLike, reason: str) -> None:
        # A draft's name would mean nothing to a user, who knows the file by its final one.
        name = re.sub(rf"([^/]+)/\.\1{DRAFT}", rf".\1{DRAFT}", os.fspath(path))
        name = re.sub(rf"\.([^/]+?)(\.[0-9a-f]{{8}})?{DRAFT}(/content)?", r"\1", name)
        super().__init__(f"Cannot use {name.removesuffix('/' + LOCK)}: {reason}.")


class Missing(StorageError):
    """It is not there."""


@contextlib.contextmanager
def naming(path: PathLike) -> Iterator[None]:
    """Blames the block's failures to read or write on `path`. A full disk's do not name a file."""
    import tensorflow as tf

    try:
        with _naming_locally(path):
            yield
    except tf.errors.OpError as error:
        # The system's own words come last, but for what TensorFlow says of its operations.
        reason = re.split(r" \[Op:|\n|\t", error.message.rpartition("; ")[2])[0].strip(". ")
        kind = Missing if isinstance(error, tf.errors.NotFoundError) else StorageError
        raise kind(path, reason) from error


@contextlib.contextmanager
def _naming_locally(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        kind = Missing if isinstance(error, FileNotFoundError) else StorageError
        raise kind(path, error.strerror or str(error)) from error
