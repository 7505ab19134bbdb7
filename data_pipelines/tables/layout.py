"""Which column of a table is which, and what an update may do. This module imports no pandas."""

import dataclasses

from snp_tf.support.errors import UserError
from snp_tf.support.settings import Settings, setting


@dataclasses.dataclass(frozen=True)
class Layout(Settings):
    time: str = setting("", "The column of dates, times or step numbers, or like year,month,day.")
    x: str = setting("", "The columns that say where, with commas between them.")
    y: str = setting("", "The columns to forecast. Without it, each other column is a place.")
    series: str = setting("", "Any columns that tell separate histories apart.")
    known: str = setting("", "Any columns of inputs that are known ahead, such as promotions.")
    observed: str = setting("", "Any columns of inputs that are known only up to now.")
    holidays: str = setting("", "A country or region whose holidays matter, such as US or DE-BY.")
    timezone: str = setting("", "The zone of the local times, such as Europe/Berlin.")
    wide: bool = setting(False, "Each other column is a place, and x and y only name the results.")
    places: str = setting("", "names or coordinates, to say what the x columns hold.")
    date_format: str = setting("", "Such as %d/%m/%Y, or excel for a spreadsheet's day numbers.")
    decimal: str = setting("", "point or comma, for numbers that can be read in two ways.")
    average_duplicates: bool = setting(False, "Average readings that share a time and a place.")

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, choices in [
            ("places", ("names", "coordinates")),
            ("decimal", ("point", "comma")),
        ]:
            if (value := getattr(self, name)) and value not in choices:
                raise UserError(f"{name} must be {' or '.join(choices)}, not {value!r}.")


@dataclasses.dataclass(frozen=True)
class UpdateSettings(Settings):
    replace: bool = setting(False, "Remove every stored reading that the table does not have.")
    remove: bool = setting(False, "Remove the stored readings that the table has.")
    allow_jump: bool = setting(False, "Accept times that are far from all the others.")


def folded(name: object) -> str:
    """A column's name, without its letter case, spacing and underscores."""
    return " ".join(str(name).replace("_", " ").split()).casefold()
