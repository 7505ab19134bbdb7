"""Files and folders appear whole, and nothing of a user's is deleted or replaced on the way."""

import os
from pathlib import Path

import pytest

from snp_tf.support import files, locks
from snp_tf.support.errors import UserError
from snp_tf.support.formats import Format
from snp_tf.support.storage import Location
from tests.helpers import snapshot


def fill(folder):
    with files.new_folder(folder) as draft:
        (draft / "config.json").write_text("ours")
        (draft / "weights").mkdir()
        (draft / "weights/a").write_text("ours too")


def listed(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*"))


FILLED = ["config.json", "weights", "weights/a"]


def test_only_the_products_own_drafts_are_cleared_away(tmp_path):
    for name in ("paper.draft", "thesis.draft/ch1.txt", ".draft/a", ".notes.0123abcd.draft"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    before = snapshot(tmp_path)
    killed = files.replacing(Location(tmp_path) / "shard")
    killed.__enter__().write_bytes(b"half")
    assert snapshot(tmp_path) != before
    files.remove_drafts(Location(tmp_path))
    assert snapshot(tmp_path) == before


def test_a_users_hidden_draft_beside_a_new_folder_stays(tmp_path):
    (tmp_path / ".out.draft").mkdir()
    (tmp_path / ".out.draft/content").write_text("mine")
    fill(tmp_path / "out")
    assert (tmp_path / ".out.draft/content").read_text() == "mine"
    assert sorted(os.listdir(tmp_path)) == [".out.draft", "out"]


def test_an_empty_working_directory_is_filled_and_not_replaced(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fill(".")
    assert listed(Path()) == listed(tmp_path) == FILLED


def test_the_holder_of_a_folders_lock_can_fill_it(tmp_path):
    with locks.exclusive(Location(tmp_path), ""):
        fill(tmp_path)
    assert set(FILLED) < set(listed(tmp_path))


@pytest.mark.parametrize("name", ["absent", "."])
def test_a_failure_leaves_nothing_and_a_second_writer_is_refused(tmp_path, name):
    with pytest.raises(UserError, match="Another command is writing"):  # noqa: SIM117
        with files.new_folder(tmp_path / name) as draft:
            (draft / "half").touch()
            fill(tmp_path / name)
    assert listed(tmp_path) == []


def test_a_file_that_appears_during_the_work_stays(tmp_path):
    with pytest.raises(UserError, match="has appeared"), files.new_folder(tmp_path) as draft:
        (draft / "config.json").write_text("ours")
        (tmp_path / "config.json").write_text("mine")
    assert (tmp_path / "config.json").read_text() == "mine"


def test_no_folder_is_deleted_while_its_lock_is_open(tmp_path, monkeypatch):
    """NFS and Windows would refuse."""
    deleted = []

    def watched(delete):
        def unless_locked(folder):
            if list(Path(folder).glob("*.lock")):
                locks.exclusive(Location(folder), "It is still locked.").__enter__()
            deleted.append(Path(folder).parent)
            delete(folder)

        return unless_locked

    monkeypatch.setattr(Location, "remove", watched(Location.remove))
    monkeypatch.setattr(os, "rmdir", watched(os.rmdir))
    fill(tmp_path / "out")
    assert tmp_path in deleted
    assert os.listdir(tmp_path) == ["out"]


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    fill("~/x")
    assert os.listdir() == ["home"]
    assert listed(tmp_path / "home/x") == FILLED
    assert Path(Location(Location("./~") / "x")).resolve() == tmp_path / "~/x"


def test_a_store_that_tensorflow_lacks_is_named():
    with pytest.raises(UserError, match=r"TensorFlow has no s3://. Use a local folder or gs://"):
        fill("s3://bucket/run")


def test_a_new_file_replaces_no_other(tmp_path):
    for _ in range(2):
        files.write_new(tmp_path / "pictures/a.png", b"first")
    with pytest.raises(UserError, match=r"a.png exists already"):
        files.write_new(tmp_path / "pictures/a.png", b"other")
    assert (tmp_path / "pictures/a.png").read_bytes() == b"first"


@pytest.mark.parametrize("content", [b"", b"\xff", b"[1]", b'{"a": 1}', b'{"format": "other"}'])
def test_a_document_replaces_only_one_of_its_format(tmp_path, content):
    kind, path = Format("scores", 1), tmp_path / "scores.json"
    for score in (1, 2):
        kind.write(path, {"score": score})
    with kind.reading(path) as document:
        assert document == {"score": 2}
    path.write_bytes(content)
    with pytest.raises(UserError, match=r"scores.json exists already"):
        kind.write(path, {})
    assert path.read_bytes() == content
