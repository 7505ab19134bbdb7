"""Generating, storing and verifying episodes."""

import json
import shutil
import zlib

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from data_pipelines import describe, generate
from data_pipelines.episodes import generation
from data_pipelines.episodes.episode_set import open_set
from data_pipelines.episodes.generation import GeneratedSet
from data_pipelines.episodes.reader import stored_episodes
from data_pipelines.worlds import WorldSettings
from data_pipelines.worlds.base import World
from data_pipelines.worlds.color_shapes import ColorShapes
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
    alone = GeneratedSet(tmp_path / "alone", WorldSettings(**SIZES), follows=True)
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
    records = change(list(tf.data.TFRecordDataset(path).as_numpy_iterator()))
    with tf.io.TFRecordWriter(str(path)) as writer:
        for record in records:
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
    rewrite(data / SHARD, lambda records: [*records[:3], b"intact, but no episode"])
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
