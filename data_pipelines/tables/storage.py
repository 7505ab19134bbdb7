"""Keeps a history in a run folder, as table.json and readings.npz.

Each file is replaced whole, table.json first. Labels only grow, so a newer table.json describes an
older readings.npz too. A command that is killed between the two therefore loses nothing.
"""

import contextlib
import dataclasses
import io
import sys
import time
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from data_pipelines.tables import migration
from data_pipelines.tables.axes import Axis
from data_pipelines.tables.calendars import Calendar
from data_pipelines.tables.chunks import Chunk, Chunks, keys_of
from data_pipelines.tables.columns import Columns
from data_pipelines.tables.history import History, spans_of
from data_pipelines.tables.inputs import Input
from data_pipelines.tables.layout import Layout
from data_pipelines.tables.opening import OpeningHours
from data_pipelines.tables.places import Places, Register
from snp_tf.support.errors import UserError
from snp_tf.support.files import remove_drafts, write_whole
from snp_tf.support.formats import Format
from snp_tf.support.locks import exclusive
from snp_tf.support.storage import Location, PathLike

FORMAT = Format("snp-tf table", version=2)
DESCRIPTION, READINGS = "table.json", "readings.npz"
_RETRY_SECONDS = 0.2


@contextlib.contextmanager
def locked(folder: PathLike) -> Iterator[None]:
    """For a block that loads, updates and saves. It waits until no other command is in one."""
    folder = Location(folder)
    busy, told = f"Waiting for another command that is updating {folder}.", False
    with contextlib.ExitStack() as held:
        while True:
            try:
                held.enter_context(exclusive(folder, busy))
                break
            except UserError as error:
                if str(error) != busy:
                    raise
            if not told:
                print(busy, file=sys.stderr)
            told = True
            time.sleep(_RETRY_SECONDS)
        remove_drafts(folder)
        yield


def save(history: History, folder: PathLike) -> None:
    folder, parts = Location(folder), ("layout", "columns", "calendar")
    (keys, y), (input_keys, inputs) = history.stored.whole, history.stored_inputs.whole
    np.savez(
        file := io.BytesIO(),
        places=history.places.register.codes,
        time=keys.real,
        place=keys.imag.astype(np.int32),
        y=y,
        input_tick=input_keys.real,
        input_owner=input_keys.imag.astype(np.int32),
        inputs=inputs,
    )
    content = {name: dataclasses.asdict(getattr(history, name)) for name in parts}
    FORMAT.write(folder / DESCRIPTION, content | {"notes": dict(history.notes)})
    write_whole(folder / READINGS, file.getvalue())


def load(folder: PathLike) -> History:
    # In the opposite order to `save`, so that the description is never the older of the two.
    folder = Location(folder)
    file = io.BytesIO((folder / READINGS).read_bytes())
    with FORMAT.reading(folder / DESCRIPTION) as content:
        content = migration.description(content)
        layout, notes = Layout(**content["layout"]), dict(content["notes"])
        columns, calendar = _columns(content["columns"]), _calendar(content["calendar"])
    try:
        with np.load(file, allow_pickle=False) as archive:
            columns, arrays = migration.arrays(columns, dict(archive))
        places = Places(columns.series_axes, columns.axes, Register(arrays["places"]))
        readings = _chunks(arrays["time"], arrays["place"], arrays["y"], len(columns.y))
        inputs = _chunks(
            arrays["input_tick"], arrays["input_owner"], arrays["inputs"], len(columns.inputs)
        )
        spans = spans_of(readings.whole.keys, len(places.frame))
    except (ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(f"{folder / READINGS} is damaged. Restore it, or train again.") from error
    return History(layout, columns, calendar, places, readings, inputs, spans, notes=notes)


def _chunks(times: np.ndarray, ids: np.ndarray, values: np.ndarray, width: int) -> Chunks:
    return Chunks(width).overruled(Chunk(keys_of(times, ids), values.reshape(len(times), width)))


def _columns(stored: Mapping[str, Any]) -> Columns:
    kinds = {"series_axes": Axis, "axes": Axis, "inputs": Input}
    parts = {name: [kind(**_frozen(part)) for part in stored[name]] for name, kind in kinds.items()}
    return Columns(**_frozen({**stored, **parts}))


def _calendar(stored: Mapping[str, Any]) -> Calendar:
    opening = stored["opening"] and OpeningHours(**_frozen(stored["opening"]))
    return Calendar(**{**stored, "opening": opening})


def _frozen(stored: Mapping[str, Any]) -> dict[str, Any]:
    return {name: tuple(v) if isinstance(v, list) else v for name, v in stored.items()}
