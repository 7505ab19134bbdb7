"""Times every feature, scores forecasts, and prints Markdown tables. Linux only.

python -m benchmarks [--case=NAME]... [--authors=CHECKOUT --authors_python=PYTHON]
python -m benchmarks --case=accuracy --tables=FOLDER [--peer=PYTHON]

The cases that score forecasts need a folder of tables. Without one, they are left out.
"""

import dataclasses
import functools
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks import comparing, importing, paper_scale, profiling, scaling, waiting
from benchmarks.forecasting import accuracy, cost
from snp_cli.command import Command, import_tensorflow_quietly
from snp_tf.support.errors import UserError
from snp_tf.support.settings import Settings, setting


def cases(
    authors: comparing.Authors, tables: accuracy.Tables
) -> dict[str, tuple[list[str], Callable]]:
    """The columns and the rows of each."""
    beside = (comparing.reference, comparing.reference_batch, comparing.regression)
    return (
        {
            case.__name__: (comparing.COLUMNS, functools.partial(case, authors=authors))
            for case in beside
        }
        | {"profile": (profiling.COLUMNS, profiling.profile)}
        | {"streaming": (waiting.STREAM_COLUMNS, waiting.streaming)}
        | {"paper_presets": (paper_scale.COLUMNS, paper_scale.paper_presets)}
        | {"first_results": (waiting.FIRST_COLUMNS, waiting.first_results)}
        | {"help": (waiting.HELP_COLUMNS, waiting.helping)}
        | {case.__name__: (scaling.COLUMNS, case) for case in scaling.CASES + importing.CASES}
        | {case.__name__: (columns, case) for case, columns in cost.CASES.items()}
        | {
            case.__name__: (columns, functools.partial(case, tables=tables))
            for case, columns in accuracy.CASES.items()
        }
    )


_NAMES = ", ".join(cases(comparing.Authors(), accuracy.Tables()))


@dataclasses.dataclass(frozen=True)
class Options(Settings):
    case: tuple = setting((), f"What to measure; by default all of {_NAMES}.")


def print_row(cells: list) -> None:
    def text(cell: Any) -> str:
        return cell if isinstance(cell, str) else f"{cell:,.0f}" if cell >= 100 else f"{cell:.3g}"

    print(f"| {' | '.join(map(text, cells))} |", flush=True)


def benchmark(given: dict[str, Any]) -> None:
    import_tensorflow_quietly()
    tables = accuracy.Tables.pick(given)
    known, shown = cases(comparing.Authors.pick(given), tables), None
    left_out = [] if tables.tables else [case.__name__ for case in accuracy.CASES]
    names = Options.pick(given).case or [name for name in known if name not in left_out]
    if not set(names) <= known.keys():
        raise UserError(f"case must be one of {_NAMES}.")
    for columns, rows in map(known.__getitem__, names):
        if columns != shown:
            print()
            print_row(shown := columns)
            print_row(["---"] * len(columns))
        with tempfile.TemporaryDirectory() as scratch:
            for row in rows(Path(scratch)):
                print_row(row)


main = Command(__doc__, [Options, comparing.Authors, accuracy.Tables], benchmark)

if __name__ == "__main__":
    main()
