"""The progress bar."""

import sys

from tqdm import tqdm


def progress_bar(total: int | None, unit: str, initial: int = 0) -> tqdm:
    """Shows the time left, given a total. It redraws seldom when it is going to a log file."""
    interval = 0.5 if sys.stderr.isatty() else 30
    return tqdm(total=total, initial=initial, unit=unit, mininterval=interval, maxinterval=interval)
