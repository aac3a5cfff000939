"""Paths as typed, and evidence on disk."""

import errno
import hashlib
import os

import pytest

from statemachines import InvalidInput
from statemachines.workspace import evidence, paths
from tests.workspace.helpers import contents, failing_call, put


@pytest.fixture
def root(tmp_path):
    root = put(tmp_path / "root", {"src/café.py": "text"})
    put(tmp_path, {"root-secret": "secret"})
    for name, target in {"in": "src", "out": tmp_path, "loop": "loop"}.items():
        (root / name).symlink_to(target)
    os.mkfifo(root / "pipe")
    return root


@pytest.mark.parametrize("typed", ["src/café.py", ".\\src\\café.py", "new/../src//café.py", "in/café.py"])
def test_a_path_is_the_same_however_it_is_typed(root, typed):
    assert paths.inside(root, typed) == paths.inside(root, str(root / typed)) == "src/café.py"
    assert evidence.read(root, typed) == b"text"
    assert evidence.sha256_of(root, typed) == hashlib.sha256(b"text").hexdigest()


@pytest.mark.parametrize("typed", ["../root-secret", "..\\root-secret", "out/root-secret", "/", "C:\\x", "a\0b"])
def test_nothing_outside_is_reached(root, typed):
    assert paths.inside(root, typed) is evidence.read(root, typed) is evidence.sha256_of(root, typed) is None


@pytest.mark.parametrize("name", ["missing", "src", "pipe", "loop", "src/café.py/x", "x" * 300])
def test_only_regular_files_are_evidence(root, name):
    assert evidence.read(root, name) is evidence.sha256_of(root, name) is None


def test_a_checkout_is_one_place_by_any_route(root):
    assert paths.inside(root / "in", str(root / "src")) == "."
    assert paths.checkout_id(root / "in") == paths.checkout_id(root / "src") != paths.checkout_id(root)


def test_letter_case_is_judged_by_the_file_system(root):
    (root / "1").mkdir()
    assert paths.ignores_case(root / "1") == paths.ignores_case(root) == (root / "SRC").exists()


def test_a_name_that_the_system_cannot_encode_is_no_path(root):
    assert paths.inside(root, "src/\ud800") is None


def test_reading_stops_at_the_limit(root):
    assert evidence.read(root, "src/café.py", limit=4) == b"text"
    with pytest.raises(InvalidInput, match="limit of 3 bytes"):
        evidence.read(root, "src/café.py", limit=3)


@pytest.mark.parametrize("hard_links", [True, False])
def test_a_file_is_kept_when_it_may_not_be_overwritten(tmp_path, monkeypatch, hard_links):
    def unsupported(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    if not hard_links:
        monkeypatch.setattr(os, "link", unsupported)
    evidence.write(path := tmp_path / "a" / "b", "first", overwrite=False)
    with pytest.raises(FileExistsError, match="a/b"):
        evidence.write(path, "second", overwrite=False)
    assert contents(tmp_path) == {path: b"first"}


@pytest.mark.parametrize("call", [1, 2])
def test_a_full_disk_leaves_the_old_file_and_no_draft(tmp_path, call):
    def full():
        raise OSError(errno.ENOSPC, "No space left on device")

    evidence.write(path := tmp_path / "file", "old")
    with failing_call(call, full), pytest.raises(OSError, match="No space"):
        evidence.write(path, "new")
    assert contents(tmp_path) == {path: b"old"}
