"""Keeps a second command from writing to a folder."""

import contextlib
import threading
import time
import uuid
from collections.abc import Iterator

import filelock

from snp_tf.support.errors import UserError
from snp_tf.support.storage import LOCK, Location, StorageError, naming

_BEAT_SECONDS = 10.0


@contextlib.contextmanager
def exclusive(folder: Location, refusal: str) -> Iterator[None]:
    """Holds the folder for the block, or raises `refusal`. A killed holder leaves it free."""
    folder.mkdir()
    hold = _locked if folder.is_local else _beating
    with hold(folder / LOCK, UserError(refusal)):
        yield


@contextlib.contextmanager
def _locked(file: Location, refusal: UserError) -> Iterator[None]:
    with naming(file):
        try:
            held = filelock.FileLock(file).acquire(blocking=False)
        except filelock.Timeout:
            raise refusal from None
    with held:
        yield


@contextlib.contextmanager
def _beating(file: Location, refusal: UserError) -> Iterator[None]:
    """An object store has no locks. The holder keeps changing a file, which a newcomer watches."""
    if file.exists():
        before = file.read_bytes()
        time.sleep(3 * _BEAT_SECONDS)
        if file.exists() and file.read_bytes() != before:
            raise refusal
    file.write_bytes(ours := uuid.uuid4().bytes)
    # Of two that came at once, the one that wrote last stays.
    time.sleep(_BEAT_SECONDS / 5)
    if file.read_bytes() != ours:
        raise refusal
    done = threading.Event()

    def beat() -> None:
        while not done.wait(_BEAT_SECONDS):
            with contextlib.suppress(StorageError):
                file.write_bytes(uuid.uuid4().bytes)

    (heart := threading.Thread(target=beat, daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        heart.join()
        file.remove()
