"""Runs that meet kills, signals, bad numbers, bad disks and each other."""

import json
import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import pytest
import tensorflow as tf

import snp_tf
from benchmarks import kills
from data_pipelines import generate
from data_pipelines.writer import write_episodes
from export import saved_model, writer
from snp_tf.saving.runs import Run
from snp_tf.saving.weights import named_weights
from snp_tf.support import locks
from snp_tf.support.errors import UserError
from snp_tf.support.storage import LOCK, Location
from tests.helpers import assert_close, assert_refused, logged, snapshot
from trainers import snp
from trainers.training import signals
from trainers.training.learner import Learner

pytestmark = pytest.mark.slow

STEPS = 60
FLAGS = ["--preset=smoke", f"--steps={STEPS}", "--length=4", "--checkpoint_every=20"]
FLAGS += ["--log_every=3", "--width=32"]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken") / "run"
    kills.finish("trainers.snp", [*FLAGS, f"--workdir={folder}"], folder.with_name("log"))
    return folder


@pytest.fixture
def run(unbroken, tmp_path):
    return shutil.copytree(unbroken, tmp_path / "run")


def weights(folder):
    model = Run(folder).load_model()[1]
    return np.concatenate([np.ravel(w) for _, w in sorted(named_weights(model).items())])


def wait_for(path, *processes):
    while not path.exists():
        assert all(process.is_alive() for process in processes)
        time.sleep(0.002)


def ended(process):
    process.join(120)
    process.kill()
    return process.exitcode


@pytest.mark.parametrize("command", ["training", "generation", "export"])
def test_kills_lose_nothing(command, unbroken, tmp_path):
    more = {"training": ["trainers.snp"], "generation": [], "export": [unbroken]}[command]
    assert not getattr(kills, command)(tmp_path, kills.Options(kills=2), *more).differences


def test_signals_save_and_a_second_trainer_is_refused(unbroken, tmp_path):
    folder, log = tmp_path / "run", tmp_path / "log"
    flags = [*FLAGS, f"--workdir={folder}"]
    first = kills.start("trainers.snp", flags, log)
    wait_for(folder / "metrics.jsonl", first)
    os.kill(first.pid, signal.SIGSTOP)
    assert_refused(snp.main, flags, "Another trainer is using", folder)
    for number in (signal.SIGTERM, signal.SIGCONT):
        os.kill(first.pid, number)
    assert ended(first) == 143
    (stopped := Run(folder)).load_model()
    assert 0 < stopped.step < STEPS
    assert f"SIGTERM, and saved at step {stopped.step}." in log.read_text()
    snp.main([f"--workdir={folder}"])
    assert kills.run_content(folder) == kills.run_content(unbroken)


def test_the_first_ctrl_c_waits_and_the_second_does_not():
    before = signal.getsignal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt), signals.deferred() as received:
        for _ in range(2):
            signal.raise_signal(signal.SIGINT)
    assert received == [0, signal.SIGINT]
    assert signal.getsignal(signal.SIGINT) is before


def flip(path):
    content = bytearray(path.read_bytes())
    content[len(content) * 4 // 5] ^= 1
    path.write_bytes(content)


DAMAGE = {
    "flipped": flip,
    "cut": lambda path: os.truncate(path, path.stat().st_size // 20),
    "emptied": lambda path: os.truncate(path, 0),
    "missing": os.unlink,
}


@pytest.mark.parametrize("part", ["index", "data-00000-of-00001"])
@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_checkpoint_gives_way_to_the_one_before(run, part, damage, capsys):
    damage(run / f"checkpoints/ckpt-60.{part}")
    run = run.rename(run.with_name("not a pattern [1]"))
    (opened := Run(run)).load_model()
    assert opened.step == 40
    assert "ckpt-60 is incomplete or damaged. Using ckpt-40." in capsys.readouterr().err
    for step in (20, 40):
        damage(run / f"checkpoints/ckpt-{step}.{part}")
    assert_refused(snp.main, [f"--workdir={run}", "--steps=99"], "ckpt-60 is missing or", run)


def test_training_mends_a_damaged_checkpoint(unbroken, run):
    flip(run / "checkpoints/ckpt-60.data-00000-of-00001")
    snp.main([f"--workdir={run}"])
    assert kills.run_content(run) == kills.run_content(unbroken)


def test_the_best_checkpoint_outlasts_worse_ones(unbroken, run):
    snp.main([f"--workdir={run}", "--steps=64", "--learning_rate=0.1", "--checkpoint_every=1"])
    kept = sorted(path.stem for path in (run / "checkpoints").glob("*.index"))
    assert kept == ["ckpt-62", "ckpt-63", "ckpt-64"]
    np.testing.assert_array_equal(weights(run / "best"), weights(unbroken / "best"))
    assert_refused(snp.main, [f"--workdir={run / 'best'}"], "--start_from", run / "checkpoints")


def test_batches_that_are_not_finite_are_skipped_until_they_persist(tmp_path, capsys):
    def store(name, overflowing):
        with write_episodes(tmp_path / name) as episodes:
            for index in range(4):
                x = np.random.default_rng(index).random((2, 60, 1))
                episodes.add(x, x * (1e30 if index in overflowing else 1), split="train")
        return [f"--data={tmp_path / name}", f"--workdir={tmp_path / 'run'}", "--batch_size=1"]

    # Scaling would bring the large values back into range.
    flags = ["--preset=smoke", "--nostandardise", "--regime=1,1", "--steps=6"]
    snp.main([*flags, *store("some", {2})])
    rows = logged(tmp_path / "run")
    assert [row["step"] for row in rows] == [1, 2, 3, 4, 5, 6]
    assert rows[-1]["skipped"] == capsys.readouterr().err.count("Skipped a batch") > 0
    assert np.isfinite(weights(tmp_path / "run")).all()
    flags = ["--steps=9", *store("all", range(4))]
    assert_refused(snp.main, flags, "not finite in 10 batches", tmp_path / "run/checkpoints")


def test_a_full_disk_names_the_checkpoint_and_keeps_the_last(unbroken, run, tmp_path):
    process = kills.start("trainers.snp", [f"--workdir={run}", "--steps=61"], tmp_path / "log")
    room = (run / "checkpoints/ckpt-60.data-00000-of-00001").stat().st_size // 2
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (room, room))
    assert ended(process) == 1
    last_line = (tmp_path / "log").read_text().splitlines()[-1]
    assert last_line == f"Error: Cannot use {run}/checkpoints/ckpt-61: File too large."
    assert [*snapshot(run / "checkpoints").values()] == [
        *snapshot(unbroken / "checkpoints").values()
    ]


def test_a_full_disk_names_the_file_that_did_not_fit():
    with pytest.raises(UserError, match="Cannot use /dev/full: No space left on device"):
        Location("/dev/full").write_bytes(b"a line", "ab")


def test_a_read_only_folder_is_named(run):
    for path in [run, *run.rglob("*")]:
        path.chmod(0o555)
    before = snapshot(run)
    # Root may write anywhere, until it gives that up.
    modest = ["setpriv", "--bounding-set=-dac_override"] * (os.geteuid() == 0)
    command = [*modest, sys.executable, "-m", "trainers.snp", f"--workdir={run}", "--steps=61"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stderr == f"Error: Cannot use {run}: Permission denied.\n"
    assert snapshot(run) == before


def test_a_shard_that_is_emptied_during_training_is_named(run, monkeypatch):
    shard, restore = run / "data/train-00000.tfrecord", Learner.restore
    monkeypatch.setattr(Learner, "restore", lambda *a: os.truncate(shard, 0) or restore(*a))
    flags = [f"--workdir={run}", "--steps=61"]
    assert_refused(snp.main, flags, f"{shard} is damaged", run / "checkpoints")


def test_a_new_run_starts_from_anothers_weights_and_can_be_profiled(unbroken, tmp_path):
    new, source = [f"--workdir={tmp_path / 'new'}", "--episodes=9"], f"--start_from={unbroken}"
    assert_refused(snp.main, [*new, source, "--width=4"], "do not fit this model", tmp_path)
    snp.main([*new, source, "--steps=2", "--learning_rate=0", "--profile=2-5"])
    np.testing.assert_array_equal(weights(tmp_path / "new"), weights(unbroken))
    assert [row["step"] for row in logged(tmp_path / "new")] == [2]
    [profile] = tmp_path.glob("new/tensorboard/plugins/profile/*/*.xplane.pb")
    assert b"MatMul" in profile.read_bytes()
    assert_refused(snp.main, [*new, "--start_from=gp_a"], "Choose a new --workdir", tmp_path)


def test_everything_can_live_outside_the_local_file_system(unbroken, monkeypatch):
    """ram:// is reached only through tf.io.gfile, as an object store is."""
    monkeypatch.setattr(locks, "_BEAT_SECONDS", 0.05)
    world = ["--world=gp", "--episodes=24", "--length=4"]
    generate.main([*world, "--output=ram://bucket/data"])
    for steps in (40, STEPS):
        snp.main(
            [*FLAGS, f"--steps={steps}", "--data=ram://bucket/data", "--workdir=ram://bucket/r"]
        )
    np.testing.assert_array_equal(weights("ram://bucket/r"), weights(unbroken))
    saved_model.main(["--workdir=ram://bucket/r", "--output=ram://bucket/export"])
    started = writer.load("ram://bucket/export").signatures["start"](seed=tf.constant([[1, 0]]))
    np.testing.assert_array_equal(started["state"], snp_tf.load(unbroken).start(1))
    assert not os.path.exists("ram:")


def test_a_store_without_locks_refuses_a_live_holder_and_forgets_a_dead_one(monkeypatch):
    monkeypatch.setattr(locks, "_BEAT_SECONDS", 0.2)
    folder = Location("ram://held")
    (folder / LOCK).write_bytes(b"of a trainer that was killed")
    with locks.exclusive(folder, ""), pytest.raises(UserError, match="taken"):
        locks.exclusive(folder, "taken").__enter__()
    assert not folder.names()


def start_workers(flags, tmp_path):
    with socket.socket() as one, socket.socket() as other:
        for port in (one, other):
            port.bind(("127.0.0.1", 0))
        cluster = {"worker": [f"127.0.0.1:{port.getsockname()[1]}" for port in (one, other)]}
    return [
        kills.start(
            "trainers.snp",
            flags,
            tmp_path / f"log{index}",
            TF_CONFIG=json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}}),
        )
        for index in range(2)
    ]


def test_two_workers_give_one_workers_updates_through_a_kill_and_a_signal(unbroken, tmp_path):
    folder = tmp_path / "run"
    flags = [*FLAGS, f"--workdir={folder}", "--checkpoint_every=5"]
    workers = start_workers(flags, tmp_path)
    wait_for(folder / "checkpoints/checkpoint", *workers)
    workers[1].kill()
    assert ended(workers[0]) == 1
    assert "Another worker has stopped" in (tmp_path / "log0").read_text()

    workers = start_workers(flags, tmp_path)
    wait_for(folder / "checkpoints/ckpt-30.index", *workers)
    workers[1].terminate()
    assert [ended(worker) for worker in workers] == [143, 143]
    assert "from step 0" not in (tmp_path / "log1").read_text()

    snp.main([f"--workdir={folder}"])
    assert_close(weights(folder), weights(unbroken), 1e-4)
    for key in ("step", "loss", "gradient_norm"):
        assert_close(*([row[key] for row in logged(run)] for run in (folder, unbroken)), 1e-4)


@pytest.mark.parametrize("config", ["{", '{"cluster": {"ps": ["a:1"]}, "task": {"type": "ps"}}'])
def test_a_bad_tf_config_is_refused(config, tmp_path, monkeypatch):
    monkeypatch.setenv("TF_CONFIG", config)
    assert_refused(snp.main, [*FLAGS, f"--workdir={tmp_path}"], "Cannot read TF_CONFIG", tmp_path)
