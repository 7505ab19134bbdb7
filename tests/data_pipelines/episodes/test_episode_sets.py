"""Generating, storing and verifying episodes."""

import functools
import json
import shutil
import zlib
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from data_pipelines import describe, generate, records, to_npz
from data_pipelines.episodes import generation
from data_pipelines.episodes.episode_set import open_set
from data_pipelines.episodes.generation import GeneratedSet
from data_pipelines.episodes.manifest import Field
from data_pipelines.episodes.reader import stored_episodes
from data_pipelines.worlds import WorldSettings
from data_pipelines.worlds.base import World
from data_pipelines.worlds.color_shapes import ColorShapes
from data_pipelines.writer import write_episodes
from tests.helpers import assert_refused, snapshot
from trainers import tgqn

SIZES = {"episodes": 12, "length": 3, "views": 5, "image_size": 16}
FLAGS = [f"--{name}={value}" for name, value in SIZES.items()]
SHARD = "train-00001.tfrecord"


@pytest.fixture(autouse=True)
def four_episodes_a_shard(monkeypatch):
    monkeypatch.setattr(World, "shard_bytes", 50_000)


@pytest.fixture
def data(tmp_path):
    generate.main([*FLAGS, f"--output={tmp_path / 'data'}"])
    return tmp_path / "data"


def contents(folder):
    return {path.name: digest for path, digest in snapshot(folder).items()}


def test_shards_hold_the_worlds_episodes_in_the_documented_format(data):
    manifest = json.loads((data / "manifest.json").read_text())
    assert (manifest["format"], manifest["version"]) == ("snp-tf episodes", 2)
    assert [shard["episodes"] for shard in manifest["shards"]] == [4, 4, 2, 2]
    # A set can be finished only while its source stays the same.
    assert manifest["source"] == SIZES | {"world": "color_shapes", "held_out": 0, "seed": 0}
    record = next(tf.data.TFRecordDataset(data / SHARD).as_numpy_iterator())
    features = tf.train.Example.FromString(record).features.feature
    expected = ColorShapes(16).episode(np.random.default_rng([0, 0, 4]), 3, 5)
    decoded = list(stored_episodes(open_set(data), "train"))[4]
    for name, field in manifest["fields"].items():
        raw = zlib.decompress(features[name].bytes_list.value[0])
        array = np.frombuffer(raw, field["dtype"]).reshape(field["shape"])
        np.testing.assert_array_equal(array, expected[name])
        np.testing.assert_array_equal(decoded[name], expected[name])


def test_episodes_depend_on_neither_workers_nor_set_size_and_splits_share_none(data, tmp_path):
    generate.main([*FLAGS, "--episodes=30", "--workers=1", f"--output={tmp_path / 'more'}"])
    (few_train, few_test), (train, test) = (
        [[e["x"].numpy().tobytes() for e in stored_episodes(open_set(folder), split)]
         for split in ("train", "test")]
        for folder in (data, tmp_path / "more")
    )  # fmt: skip
    assert (few_train, few_test) == (train[:10], test[:2])
    assert len({*train, *test}) == 30


def test_an_unfinished_set_is_refused_and_can_be_finished(data, tmp_path):
    partial = GeneratedSet(tmp_path / "partial", WorldSettings(**SIZES))
    partial.path(partial.manifest.shards[1])
    assert_refused(describe.main, [f"--data={partial.folder}"], "unfinished", tmp_path)
    generate.main([*FLAGS, f"--output={partial.folder}"])
    assert contents(tmp_path / "partial") == contents(data)


def test_machines_share_a_set_by_ranges_of_shards(data, tmp_path, capsys):
    flags = [*FLAGS, f"--output={tmp_path / 'shared'}"]
    assert_refused(generate.main, [*flags, "--part=0/3"], "part must be I/N", tmp_path)
    generate.main([*flags, "--part=2/3"])
    assert set(contents(tmp_path / "shared")) == {SHARD, "unfinished.json"}
    assert "lacks 3 of 4 shards" in capsys.readouterr().out
    for part in ("3/3", "1/3"):
        generate.main([*flags, f"--part={part}"])
    assert contents(tmp_path / "shared") == contents(data)


def test_a_follower_does_not_wait_for_ever(data, tmp_path, monkeypatch):
    monkeypatch.setattr(generation, "_PATIENCE_SECONDS", 0.2)
    alone = GeneratedSet(tmp_path / "alone", WorldSettings(**SIZES))
    alone.follows = True
    assert alone.path(alone.manifest.shards[1]).read_bytes() == (data / SHARD).read_bytes()


def test_other_episodes_are_never_overwritten(data):
    flags = [*FLAGS, f"--output={data}", "--seed=1"]
    assert_refused(generate.main, flags, "seed=0 (not 1)", data)
    (data / "manifest.json").unlink()
    assert_refused(generate.main, flags, "holds shards but no manifest.json", data)


def test_describe_counts_draws_and_ignores_stray_files(data, capsys):
    (data / f"._{SHARD}").write_bytes(b"from macOS")
    describe.main([f"--data={data}"])
    printed = capsys.readouterr().out
    assert "10 training and 2 held-out episodes" in printed
    assert "y: [3, 5, 16, 16, 3] uint8" in printed
    first = next(iter(stored_episodes(open_set(data), "train")))["y"]
    sheet = np.array(Image.open(data / "contact_sheet.png"))
    np.testing.assert_array_equal(sheet[17:33, 34:50], first[2, 1])


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[-20] ^= 1
    path.write_bytes(content)


def rewrite(path, change):
    changed = change(list(tf.data.TFRecordDataset(path).as_numpy_iterator()))
    with tf.io.TFRecordWriter(str(path)) as writer:
        for record in changed:
            writer.write(record)


def swap_for_another_size(path):
    other = path.parent.parent / "other"
    generate.main([*FLAGS, "--image_size=8", "--episodes=5", f"--output={other}"])
    shutil.copy(other / "train-00000.tfrecord", path)


DAMAGE = {
    "missing": (lambda path: path.unlink(), "is missing"),
    "emptied": (lambda path: path.write_bytes(b""), "is damaged"),
    "flipped": (flip_a_bit, "is damaged"),
    "cut": (lambda path: path.write_bytes(path.read_bytes()[:-30]), "is damaged"),
    "cut_between_records": (lambda path: rewrite(path, lambda all: all[:3]), "is damaged"),
    "foreign": (swap_for_another_size, "does not hold the manifest's shapes"),
}


@pytest.mark.parametrize(("damage", "verdict"), DAMAGE.values(), ids=DAMAGE)
def test_a_bad_shard_is_named_before_anything_is_written(data, tmp_path, damage, verdict):
    damage(data / SHARD)
    assert_refused(describe.main, [f"--data={data}"], f"{SHARD} {verdict}", tmp_path)
    flags = ["--preset=smoke", f"--data={data}", f"--workdir={tmp_path / 'run'}"]
    assert_refused(tgqn.main, flags, f"{SHARD} {verdict}", tmp_path)


def test_describe_decodes_every_record(data):
    rewrite(data / SHARD, lambda all: [*all[:3], b"intact, but no episode"])
    assert_refused(describe.main, [f"--data={data}"], SHARD, data)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"version": 2', '"version": 3', "Upgrade snp-tf"),
        ("snp-tf episodes", "something else", "its format is not"),
        ('"shards"', '"parts"', "'shards' is missing"),
        (SHARD, f"../{SHARD}", "plain name"),
        (SHARD, "train-00000.tfrecord", "listed twice"),
        ("uint8", "int64", "uint8 or float32"),
        ("}", "", "manifest.json: Expecting"),
    ],
)
def test_a_bad_manifest_is_refused(data, old, new, cause):
    path = data / "manifest.json"
    path.write_text(path.read_text().replace(old, new))
    assert_refused(describe.main, [f"--data={data}"], cause, data)


def test_a_manifest_that_has_lost_a_shards_entry_is_refused(data, tmp_path):
    manifest = json.loads((data / "manifest.json").read_text())
    del manifest["shards"][1]
    (data / "manifest.json").write_text(json.dumps(manifest))
    cause = f"{SHARD} is not in manifest.json"
    assert_refused(describe.main, [f"--data={data}"], cause, tmp_path)
    assert_refused(to_npz.main, [f"--data={data}", f"--output={tmp_path / 'npz'}"], cause, tmp_path)


def peak_memory_of(work):
    """In bytes, above what the process held before."""
    # Linux resets its record of the peak.
    Path("/proc/self/clear_refs").write_text("5")

    def peak():
        return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])

    before = peak()
    work()
    return peak() - before


@pytest.mark.parametrize("room", [2**7, 2**18], ids=["small episodes", "large episodes"])
def test_a_record_that_inflates_hugely_is_refused_without_inflating_it(room, tmp_path):
    with write_episodes(folder := tmp_path / "set") as writer:
        writer.add([[[0.0]]], np.zeros((1, 1, room)))
    # After a full flush, deflate's blocks stand alone, so one block can be repeated.
    stream, zeros = zlib.compressobj(), bytes(2**22)
    first, more = (stream.compress(zeros) + stream.flush(zlib.Z_FULL_FLUSH) for _ in range(2))

    def swell(stored):
        example = tf.train.Example.FromString(stored[0])
        example.features.feature["y"].bytes_list.value[0] = first + 199 * more
        return [example.SerializeToString()]

    rewrite(folder / "train-00000.tfrecord", swell)
    cause = "does not hold the manifest's shapes"
    refuse = functools.partial(assert_refused, describe.main, [f"--data={folder}"], cause, folder)
    assert peak_memory_of(refuse) < 200e6


def test_training_does_not_inflate_a_record_that_is_too_long_for_its_shapes():
    record = records.encode({"y": np.random.default_rng(0).random(10**4)})
    with pytest.raises(tf.errors.InvalidArgumentError, match="sizes"):
        records.decode(tf.constant(record), {"y": Field((8,), "float32")})


def test_describe_replaces_no_picture_of_the_users(data, tmp_path, capsys):
    flags = [f"--data={data}", f"--sheet={tmp_path / 'sheet.png'}"]
    describe.main(flags)
    describe.main(flags)
    for path in (tmp_path / "sheet.png", data / "contact_sheet.png"):
        path.write_bytes(b"the user's own")
    assert_refused(describe.main, flags, "exists already", tmp_path)
    before = snapshot(tmp_path)
    describe.main([f"--data={data}"])
    assert snapshot(tmp_path) == before
    assert "Did not draw contact_sheet.png" in capsys.readouterr().out


def test_commands_leave_a_users_files_as_they_are(tmp_path):
    (folder := tmp_path / "mine").mkdir()
    for name in ("paper.draft", "notes.txt"):
        (folder / name).write_text(name)
    before, flags = snapshot(folder), [*FLAGS, f"--output={folder}"]
    generate.main(flags)
    assert before.items() < snapshot(folder).items()
    (folder / "unfinished.json").write_text('{"to do": []}')
    assert_refused(generate.main, flags, "unfinished.json", folder)
    assert_refused(to_npz.main, [f"--data={folder}", f"--output={folder}"], "not empty", folder)
