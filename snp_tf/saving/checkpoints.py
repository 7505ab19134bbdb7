"""A folder of TensorFlow checkpoints, `ckpt-STEP.*`. One exists once its index does."""

import contextlib
import re
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from snp_tf.support.errors import UserError
from snp_tf.support.files import drafting, remove_drafts, write_whole
from snp_tf.support.storage import Location


class Checkpoints:
    def __init__(self, folder: Location) -> None:
        self.folder = folder

    def any_saved(self) -> bool:
        return (self.folder / "checkpoint").exists()

    def save(self, step: int, variables: Mapping[str, Any], keep: int) -> None:
        """Adds one, and keeps the last `keep` up to it. Any later ones are those found damaged."""
        import tensorflow as tf

        name = f"ckpt-{step}"
        remove_drafts(self.folder)
        with drafting(self.folder / name) as draft:
            tf.train.Checkpoint(**variables).write(str(draft / name))
            for file in sorted(draft.names(), key=lambda file: file.endswith(".index")):
                (draft / file).replace(self.folder / file)
        # For TensorFlow's own tools, such as tf.train.latest_checkpoint.
        write_whole(self.folder / "checkpoint", f'model_checkpoint_path: "{name}"\n'.encode())
        files = self._files()
        whole = [old for old, names in files.items() if f"ckpt-{old}.index" in names]
        for old in files.keys() - sorted(old for old in whole if old <= step)[-keep:]:
            for file in files[old]:
                (self.folder / file).remove()

    def restore(self, load: Callable[[str], None]) -> int | None:
        """Calls `load` on the newest that is whole, and returns its step. None if there is none."""
        import tensorflow as tf

        damaged = []
        for step, files in sorted(self._files().items(), reverse=True):
            path = self.folder / f"ckpt-{step}"
            try:
                with literal(self.folder) as folder:
                    load(str(folder / path.name))
            except tf.errors.ResourceExhaustedError:
                raise
            except tf.errors.OpError, RuntimeError, IndexError, UnicodeDecodeError:
                # These do not tell a damaged file from a store that is out of reach. This raises
                # for the second, which says nothing against the checkpoint.
                for file in files:
                    (self.folder / file).read_bytes()
                damaged.append(path)
                continue
            for bad in damaged:
                print(f"{bad} is incomplete or damaged. Using {path.name}.", file=sys.stderr)
            return step
        # Otherwise, what is there is a first checkpoint that a kill has cut short.
        if self.any_saved() or any(name.endswith(".index") for name in self.folder.names()):
            newest = damaged[0] if damaged else f"in {self.folder}"
            raise UserError(f"The checkpoint {newest} is missing or damaged, and none is whole.")
        return None

    def _files(self) -> dict[int, list[str]]:
        files: dict[int, list[str]] = {}
        for name in self.folder.names():
            if found := re.fullmatch(r"ckpt-(\d+)\.(index|data-\d+-of-\d+)", name):
                files.setdefault(int(found[1]), []).append(name)
        return files


@contextlib.contextmanager
def literal(folder: Location) -> Iterator[Location]:
    """TensorFlow reads a checkpoint's path as a pattern, which "run[1]" would not match."""
    if not (folder.is_local and set(Path(folder).as_posix()) & set("[\\")):
        yield folder
        return
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "link").symlink_to(folder.resolve())
        yield Location(scratch) / "link"
