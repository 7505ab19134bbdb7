"""Joins a time that a table splits over several columns."""

import functools

import numpy as np
import pandas as pd

from data_pipelines.tables import cells
from data_pipelines.tables.layout import folded
from snp_tf.support.errors import UserError

_SYNONYMS = {
    "yr": "year", "yyyy": "year", "qtr": "quarter", "mo": "month", "mon": "month", "dy": "day",
    "dd": "day", "hr": "hour", "hh": "hour", "min": "minute", "sec": "second",
}  # fmt: skip
# Each part's seconds and its largest value. Hour 24 is the next midnight.
_CLOCK = {"hour": (3600, 24), "minute": (60, 59), "second": (1, 60)}
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]


def joined(parts: pd.DataFrame) -> tuple[pd.Series, str, np.ndarray]:
    """One column of dates, its format if that follows from the parts, and the seconds to add."""
    named = {_SYNONYMS.get(folded(name), folded(name)): column for name, column in parts.items()}
    seconds = np.zeros(len(parts))
    for name, (length, most) in _CLOCK.items():
        if name in named and cells.as_numbers(named[name], "").notna().any():
            values = cells.numbers(column := named.pop(name), "")
            if (bad := ~values.between(0, most)).any():
                cells.refuse(column, bad, f"is no {name} from 0 to {most}.")
            seconds += length * values.to_numpy()
    spelling = ""
    written = [cells.text(column) for column in named.values()]
    if "year" in named:
        written, spelling = _from_year({name: cells.text(part) for name, part in named.items()})
    if not written:
        raise UserError(f"The columns {', '.join(parts.columns)} hold no date.")
    column = functools.reduce(lambda left, right: left + " " + right, written)
    return column.str.strip().rename(",".join(parts.columns)), spelling, seconds


def _from_year(named: dict[str, pd.Series]) -> tuple[list[pd.Series], str]:
    year = named.pop("year")
    century = "%y" if (year.str.len() <= 2).all() else "%Y"
    year = year.str.zfill(2)
    if "month" in named:
        numbers = {name: str(number) for number, name in enumerate(_MONTHS, 1)}
        named["month"] = named["month"].map(lambda month: numbers.get(month[:3].lower(), month))
    match sorted(named):
        case []:
            return [year], century
        case ["month"]:
            return [year, named["month"]], f"{century} %m"
        case ["day", "month"]:
            return [year, named["month"], named["day"]], f"{century} %m %d"
        case ["quarter"]:
            return [year, "Q" + named["quarter"].str.lstrip("qQ")], "quarters"
        case ["week"]:
            return [year, named["week"] + " 1"], "%G %V %u"
    raise UserError("A year goes with a month and any day, a quarter, or an ISO week.")
