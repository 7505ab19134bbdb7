"""Histories in run folders: format 1, kills, and several writers.

0.5.0 wrote the stored tables, and beside each an expected.csv of its readings with their ticks,
positions and next times.
"""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from data_pipelines.tables import storage
from data_pipelines.tables.history import History
from data_pipelines.tables.layout import Layout
from snp_tf.support.errors import UserError
from snp_tf.support.storage import Location
from tests.helpers import unpack_release

WRITER = """
import itertools, sys, time
import pandas as pd
from data_pipelines.tables import storage

folder, town = sys.argv[1:]
for step in itertools.count():
    with storage.locked(folder):
        row = pd.DataFrame({"t": [step], town: [step]})
        storage.save(storage.load(folder).updated(row)[0], folder)
    print(step, flush=True)
    time.sleep(0.03)
"""


@pytest.fixture
def stored(tmp_path):
    unpack_release("0.5.0-tables", tmp_path)
    return tmp_path


@pytest.mark.parametrize("name", ["maturities", "ages", "zoned_months", "towns"])
def test_format_1_opens_as_it_was_and_is_saved_as_format_2(stored, name):
    expected = pd.read_csv(stored / name / "expected.csv", dtype=str)
    for version in (1, 2):
        assert json.loads((stored / name / "table.json").read_text())["version"] == version
        history = storage.load(stored / name)
        found = history.readings.assign(
            tick=history.arrays.ticks,
            position=history.places.coordinates[history.arrays.place, 0].astype(np.float32),
            next=history.calendar.later(history.readings["t"], 1),
        )
        lines = [sorted(table.to_csv(index=False).splitlines()) for table in (found, expected)]
        assert lines[0] == lines[1]
        assert history.notes["trained_until"] > 30
        storage.save(history, stored / name)


def test_the_extra_array_that_old_numpy_saved_is_no_damage(stored):
    before, file = storage.load(stored / "ages").readings, stored / "ages/readings.npz"
    np.savez(file, **np.load(file), other=False)
    assert storage.load(stored / "ages").readings.equals(before)


def test_saving_works_with_the_savez_of_numpy_2_1(stored, monkeypatch):
    """It took every keyword for an array, allow_pickle too."""
    history, names, savez = storage.load(stored / "ages"), [], np.savez
    monkeypatch.setattr(
        np, "savez", lambda file, **arrays: names.extend(arrays) or savez(file, **arrays)
    )
    storage.save(history, stored / "ages")
    assert sorted(names) == sorted(np.load(stored / "ages/readings.npz"))


def test_damage_is_named(stored):
    storage.save(storage.load(stored / "towns"), stored / "towns")
    whole = (file := stored / "towns/readings.npz").read_bytes()
    for content in (b"", whole[:500], (stored / "ages/readings.npz").read_bytes()):
        file.write_bytes(content)
        with pytest.raises(UserError, match=r"readings\.npz is damaged"):
            storage.load(stored / "towns")


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("renames", [0, 1])
def test_a_save_that_stops_halfway_loses_nothing(stored, monkeypatch, version, renames):
    history = storage.load(folder := stored / "towns")
    if version == 2:
        storage.save(history, folder)
    new = history.readings[:3].assign(town="Aachen", farm=["a", "b", "c"])
    allowed, replace = list(range(renames)), Location.replace
    with monkeypatch.context() as patch, pytest.raises(IndexError):
        patch.setattr(Location, "replace", lambda *files: (allowed.pop(), replace(*files)))
        storage.save(history.updated(new)[0], folder)
    survivor = storage.load(folder)
    assert survivor.readings.equals(history.readings)
    assert survivor.updated(new)[0].readings.equals(history.updated(new)[0].readings)


@pytest.mark.slow
def test_writers_that_race_and_are_killed_lose_nothing(tmp_path):
    storage.save(
        History.of(pd.DataFrame({"t": range(40), "Oslo": range(40)}), Layout("t")), tmp_path
    )
    writers = {
        town: subprocess.Popen(
            [sys.executable, "-c", WRITER, tmp_path, town], stdout=subprocess.PIPE
        )
        for town in ("Bern", "Graz")
    }
    try:
        for writer in writers.values():
            assert [int(writer.stdout.readline()) for _ in range(10)] == list(range(10))
    finally:
        for writer in writers.values():
            writer.kill()
    saved = {town: 10 + len(writer.communicate()[0].split()) for town, writer in writers.items()}
    with storage.locked(tmp_path):
        found = storage.load(tmp_path).readings.groupby("x")["value"].agg(list)
    for town, count in (saved | {"Oslo": 40}).items():
        assert found[town][:count] == list(range(count))
    assert not list(tmp_path.glob("*.draft"))
