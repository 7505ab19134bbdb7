"""Atomic writes, and JSON documents that carry their format and its version."""

import contextlib
import dataclasses
import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from snp_tf.support.errors import UserError


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a hidden path to write, which takes the place of `path` once it is whole."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def check_unused(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} exists already, and is not empty. Choose a new folder.")


@contextlib.contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """Yields a hidden folder to fill, which becomes `folder` once it is whole."""
    check_unused(folder)
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{folder.name}.", dir=folder.parent) as scratch:
        (draft := Path(scratch) / "draft").mkdir()
        yield draft
        draft.replace(folder)


@dataclasses.dataclass(frozen=True)
class Format:
    """A kind of JSON document, and the version that this release writes. It reads all before."""

    name: str
    version: int

    def write(self, path: Path, content: Mapping[str, Any]) -> None:
        document = {"format": self.name, "version": self.version, **content}
        with replacing(path) as draft:
            draft.write_text(json.dumps(document, indent=2) + "\n")

    @contextlib.contextmanager
    def reading(self, path: Path) -> Iterator[dict[str, Any]]:
        """Yields the content. Whatever the block finds missing or wrong is blamed on the file."""
        try:
            document = json.loads(path.read_bytes())
            if not isinstance(document, dict) or document.pop("format", None) != self.name:
                raise ValueError(f"its format is not '{self.name}'.")
            if (version := document.pop("version")) not in range(1, self.version + 1):
                raise ValueError(
                    f"it has version {version!r}, and this release reads up to {self.version}. "
                    "Upgrade snp-tf."
                )
            yield document
        except KeyError as error:
            raise UserError(f"Cannot read {path}: the entry {error} is missing.") from error
        except (ValueError, TypeError, AttributeError) as error:
            raise UserError(f"Cannot read {path}: {error}") from error
