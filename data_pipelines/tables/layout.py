"""Which column of a table is which. This module does not import pandas."""

import dataclasses

from snp_tf.support.settings import Settings, setting


@dataclasses.dataclass(frozen=True)
class Layout(Settings):
    time: str = setting("", "The column of dates, times or step numbers.")
    x: str = setting("", "The columns that say where, with commas between them.")
    y: str = setting("", "The columns to forecast. If x and y are no columns, the table is wide.")
    series: str = setting("", "Any columns that tell separate histories apart.")
    date_format: str = setting("", "Such as %d/%m/%Y, for dates that can be read in two ways.")
    decimal: str = setting("", "point or comma, for numbers that can be read in two ways.")
    average_duplicates: bool = setting(False, "Average readings that share a time and a place.")


def folded(name: object) -> str:
    """A column's name, without its letter case, spacing and underscores."""
    return " ".join(str(name).replace("_", " ").split()).casefold()
