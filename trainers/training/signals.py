"""Lets a trainer save its work before a signal stops it."""

import contextlib
import signal
import sys
import threading
from collections.abc import Iterator
from typing import NoReturn


@contextlib.contextmanager
def deferred() -> Iterator[list[int]]:
    """Yields 0, and then any signals that ask to stop. A second Ctrl-C stops at once."""
    received = [0]

    def note(number: int, _: object) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    # Python lets only the main thread handle signals.
    in_main_thread = threading.current_thread() is threading.main_thread()
    stopping = [signal.SIGINT, signal.SIGTERM] if in_main_thread else []
    before = {number: signal.signal(number, note) for number in stopping}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def exit_after(number: int, step: int) -> NoReturn:
    name = signal.Signals(number).name
    print(f"Stopped by {name}, and saved at step {step}. Run it again to resume.")
    sys.exit(128 + number)
