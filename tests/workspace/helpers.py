import os
import subprocess
import time
from contextlib import contextmanager

import psutil
import pytest
from attrs import frozen

from statemachines import Lifecycle, Project, on


@frozen
class Note:
    pass


NOTE = Lifecycle("note", Note, initial="open", final=["filed"], transitions=[on(Note, "open", "filed")])


def write_note(path, id):
    with Project.open(path) as project:
        project.ensure().create(NOTE, id, Note())


def notes(path):
    with Project.open(path) as project:
        return sorted(project.journal.ids(NOTE))


def git(root, *arguments):
    command = ["git", "-c", "protocol.file.allow=always", *arguments]
    return subprocess.run(command, cwd=root, check=True, capture_output=True).stdout.decode(errors="replace")


def put(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def commit(root, files=None):
    put(root, files or {})
    if not (root / ".git").exists():
        git(root, "init", "-q")
    git(root, "add", "-A")
    git(root, "commit", "-qm", "Change", "--allow-empty")
    return root


def edit_in_disguise(path, content):
    """Write `content`, keeping the file's size, inode and mtime."""
    before = path.stat()
    assert len(content) == before.st_size
    path.write_text(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def next_second():
    """Wait until the files written so far are old enough for a snapshot to trust their status."""
    time.sleep(1.01 - (time.time() + 0.04) % 1 + 0.04)


def contents(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return value


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@contextmanager
def failing_call(number, fail):
    """Run `fail` just before the `number`th call that changes the disk. Gives the list of the calls so far."""
    calls = []

    def counted(real):
        def call(*arguments, **options):
            calls.append(real.__name__)
            if len(calls) == number:
                fail()
            return real(*arguments, **options)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in ("fsync", "replace", "link", "unlink", "mkdir"):
            patch.setattr(os, name, counted(getattr(os, name)))
        yield calls
