import hashlib
import itertools
import os
import py_compile
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from statemachines.workspace import jobs, paths
from statemachines.workspace.root import Workspace
from tests.workspace.helpers import alive, commit, edit_in_disguise, eventually, put

PATIENT_MS = 120_000
# Leaves a child, a child that ignores SIGTERM, and an orphan in a session of its own.
TREE = """
import os, signal, time
def stay():
    os.write(1, b"%d\\n" % os.getpid())
    time.sleep(300)
    os._exit(0)
os.write(1, b"%d\\n" % os.getppid())
if not os.fork():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    stay()
if not os.fork():
    os.setsid()
    os._exit(0) if os.fork() else stay()
stay()
"""


@pytest.fixture
def root(tmp_path):
    return commit(tmp_path / "a project", {"app.py": "value = 1\n"})


@pytest.fixture
def start(root):
    folders, numbers = [], itertools.count()

    def start(*command, timeout_ms=PATIENT_MS, **options):
        folders.append(folder := root / ".statemachines" / "evidence" / str(next(numbers)))
        with jobs.prepare(folder, jobs.JobSpec(command, root, timeout_ms, **options), Workspace(root)) as job:
            job.start()
        return folder

    yield start
    for folder in folders:
        jobs.stop(folder)


def python(script):
    return sys.executable, "-S", "-c", script


def pids_of_tree(folder):
    """The supervisor's, then those of the three processes."""
    eventually(lambda: len(jobs.log_tail(folder, 9).split()) == 4)
    return [int(pid) for pid in jobs.log_tail(folder, 9).split()]


def test_a_command_runs_in_the_checkout_with_no_shell_and_no_input(root, start):
    script = 'pwd; cat; echo "$0"; echo oops > /dev/stderr; exit 3'
    folder = start("sh", "-c", script, "$HOME; *")
    result = jobs.wait(folder)
    assert (result.ending, result.exit_code) == ("exited", 3)
    assert result.log.read_text() == f"{root}\n$HOME; *\noops\n"
    assert result.log_sha256 == hashlib.sha256(result.log.read_bytes()).hexdigest()
    assert result.snapshot_after == Workspace(root).snapshots.take(root)
    assert jobs.log_tail(folder, 2) == "$HOME; *\noops"
    assert jobs.poll(folder) == jobs.stop(folder) == result


def test_a_long_log_is_whole(start):
    result = jobs.wait(start("head", "-c", "5000000", "/dev/zero"))
    assert result.log_sha256 == hashlib.sha256(bytes(5_000_000)).hexdigest()
    assert result.log.stat().st_size == 5_000_000


def test_a_command_that_prints_without_end_is_stopped_at_the_limit(start):
    assert jobs.wait(start("head", "-c", "100000", "/dev/zero", max_log_bytes=100_000)).ending == "exited"
    result = jobs.wait(start("yes", max_log_bytes=100_000))
    assert (result.ending, result.detail) == ("stopped", "its output passed the limit of 100,000 bytes")
    assert result.log.stat().st_size < 5_000_000


def test_a_job_lasts_while_a_descendant_runs_and_the_snapshot_follows_it(root, start):
    before = Workspace(root).snapshots.take(root)
    script = "(until [ -e .git/go ]; do sleep 0.02; done; echo 2 > app.py; touch out) >/dev/null 2>&1 & echo left"
    folder, heard = start("sh", "-c", script, exclude=("out",)), []
    eventually(lambda: jobs.log_tail(folder, 1))
    assert jobs.wait(folder, 50) is None

    def release(seconds, line):
        heard.append(line)
        put(root, {".git/go": ""})

    result = jobs.wait(folder, on_progress=release)
    assert (result.ending, result.exit_code, heard[0]) == ("exited", 0, "left")
    assert Workspace(root).snapshots.changed(before, result.snapshot_after) == ("app.py",)


def test_the_timeout_ends_the_whole_tree_after_the_caller_has_gone(root):
    caller = """
import os, sys
from pathlib import Path
from statemachines.workspace import jobs, root
spec = jobs.JobSpec((sys.executable, "-S", "-c", sys.argv[1]), Path(), 2000)
with jobs.prepare(Path(".statemachines/job"), spec, root.Workspace(Path())) as job:
    job.start()
    os.killpg(0, 9)
"""
    subprocess.run([sys.executable, "-c", caller, TREE], cwd=root, start_new_session=True, capture_output=True)
    folder = root / ".statemachines/job"
    _, *pids = pids_of_tree(folder)
    eventually(lambda: not any(map(alive, pids)))
    assert jobs.wait(folder).ending == "timed-out"


def test_a_command_that_measures_and_leaves_a_process_running_times_out(start):
    result = jobs.wait(start("sh", "-c", "sleep 300 & echo $!", timeout_ms=1000, measurements={"m": Path("m.json")}))
    assert (result.ending, result.exit_code) == ("timed-out", 0)
    assert "processes that it started" in result.detail
    assert not alive(int(result.log.read_text()))


def test_stop_ends_the_whole_tree(start):
    folder = start(*python(TREE))
    _, *pids = pids_of_tree(folder)
    assert jobs.stop(folder).ending == "stopped"
    assert not any(map(alive, pids))


def test_a_killed_supervisor_is_a_lost_job_whose_tree_is_ended_and_no_other(start):
    folder, other = start(*python(TREE)), start(*python(TREE))
    (supervisor, *pids), bystanders = pids_of_tree(folder), pids_of_tree(other)
    os.kill(supervisor, signal.SIGKILL)
    result = jobs.wait(folder)
    assert (result.ending, result.exit_code, result.snapshot_after) == ("lost", None, None)
    assert not any(map(alive, pids))
    assert all(map(alive, bystanders))


def test_a_lost_command_is_ended_even_if_it_cleared_its_environment(start):
    folder = start("env", "-i", "/bin/sh", "-c", "echo $PPID $$; exec sleep 300")
    supervisor, pid = map(int, eventually(lambda: jobs.log_tail(folder, 1)).split())
    os.kill(supervisor, signal.SIGKILL)
    assert jobs.wait(folder).ending == "lost"
    assert not alive(pid)


def test_another_host_calls_a_job_lost_only_when_it_is_long_overdue(start, monkeypatch):
    folder = start(*python(TREE))
    pids_of_tree(folder)
    (folder / "lock").unlink()
    (folder / "lock").touch()  # as on storage that does not carry locks
    monkeypatch.setattr(paths, "host_name", lambda: "another host")
    assert jobs.poll(folder) is None
    assert jobs.stop(folder).ending == "stopped"
    (folder / "result.json").unlink()
    assert jobs.poll(folder) is None
    tomorrow = time.time() + 86_400
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    assert jobs.poll(folder).ending == "lost"


def test_a_job_whose_records_are_damaged_or_gone_is_lost(start):
    jobs.wait(folder := start("true"))
    put(folder, {"result.json": "{"})
    assert jobs.poll(folder).ending == "lost"
    shutil.rmtree(folder)
    assert jobs.stop(folder).ending == "lost"


@pytest.mark.parametrize(
    ("program", "detail"),
    [
        ("no-such-program", "not found"),
        ("pytest -q", "no shell"),
        ("./app.py", "Permission denied"),
        ("", "cannot run"),
    ],
)
def test_a_program_that_cannot_run_is_not_started(start, program, detail):
    result = jobs.wait(start(program))
    assert (result.ending, result.exit_code) == ("not-started", None)
    assert detail in result.detail


def test_a_prepared_job_reads_as_running_and_never_runs_unless_started(root, tmp_path):
    with jobs.prepare(tmp_path / "job", jobs.JobSpec(("touch", "ran"), root, PATIENT_MS), Workspace(root)):
        assert jobs.poll(tmp_path / "job") is None
    assert jobs.wait(tmp_path / "job").ending == "not-started"
    assert not (root / "ran").exists()


def test_the_command_for_afterwards_finds_the_result(root, start):
    start("true", afterwards=("sh", "-c", "test -e .statemachines/evidence/0/result.json && touch found"))
    assert eventually((root / "found").exists)


def test_only_measurements_that_this_run_wrote_are_captured(root, start, tmp_path):
    scripts = {
        "new": "echo 1 > new",
        "identical": "echo 1 > identical",
        "replaced": "echo 1 > draft; mv draft replaced",
        "left": "true",
        "missing": "true",
        "chmod": "chmod 600 chmod",
        "outside": f"echo 1 > '{tmp_path}/secret'; ln -s '{tmp_path}/secret' outside",
        "linked": "ln -s left linked",
        "moved/old": "mv folder moved",
        "pipe": "mkfifo pipe",
    }
    put(root, dict.fromkeys(["folder/old", "left", "chmod"], "1\n"))
    time.sleep(0.05)
    put(root, dict.fromkeys(["identical", "replaced"], "1\n"))
    folder = start("sh", "-ec", "\n".join(scripts.values()), measurements={name: root / name for name in scripts})
    result = jobs.wait(folder)
    put(root, {"new": "later"})
    assert result.exit_code == 0
    captured = {name: path.read_text() for name, path in result.captured.items()}
    assert captured == dict.fromkeys(["new", "identical", "replaced"], "1\n")


@pytest.mark.parametrize("mirrored", [False, True])
def test_bytecode_of_older_source_is_not_run_and_current_bytecode_is_kept(root, start, tmp_path, monkeypatch, mirrored):
    prefix = str(tmp_path / "bytecode") if mirrored else None
    monkeypatch.setattr(sys, "pycache_prefix", prefix)
    monkeypatch.setenv("PYTHONPYCACHEPREFIX", prefix or "")
    put(root, {"other.py": ""})
    time.sleep(0.05)
    _, current = (py_compile.compile(root / name) for name in ("app.py", "other.py"))
    edit_in_disguise(root / "app.py", "value = 2\n")
    assert jobs.wait(start(*python("import app; print(app.value)"))).log.read_text() == "2\n"
    assert os.path.exists(current)
