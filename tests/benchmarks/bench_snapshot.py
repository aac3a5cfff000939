"""A snapshot with one file changed, beside `git status` on the same repository."""

import itertools
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from statemachines.workspace.snapshot import Snapshots
from tests.benchmarks.harness import Row, interleave, timed

IN_A_NEW_PROCESS = """
import sys, time
from pathlib import Path
from statemachines.workspace.snapshot import Snapshots
began = time.perf_counter()
Snapshots(Path(sys.argv[1])).take(Path(sys.argv[2]), ["results/junit.xml"])
print(time.perf_counter() - began)
"""


def measure(quick):
    rows = []
    for count in (50, 20_000) if quick else (50, 20_000, 200_000):
        with tempfile.TemporaryDirectory() as folder:
            rows += compare(Path(folder), count, rounds=5 if quick else 11)
    return rows


def git(root, *arguments):
    settings = ["-c", "user.name=bench", "-c", "user.email=bench@example.invalid", "-c", "gc.auto=0"]
    subprocess.run(["git", *settings, *arguments], cwd=root, check=True, stdout=subprocess.DEVNULL)


def make_repository(root, count):
    files = [root / f"package{n // 1000}" / f"part{n // 50}" / f"module{n}.py" for n in range(count)]
    for n, file in enumerate(files):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"value = {n}\n" * 100)
    time.sleep(1.1)  # git reads again, every time, a file that is no older than its index
    git(root, "init", "-q")
    git(root, "add", ".")
    git(root, "commit", "-qm", "Start")
    return files


def compare(root, count, rounds):
    edited, edits = make_repository(root, count)[count // 2], itertools.count()
    state = root / ".git" / "statemachines"
    first = timed(Snapshots(state).take, root)()
    stored_at_first = stored(state)

    edited.write_text("value = None\n")
    Snapshots(state).take(root)
    first_change = stored(state) - stored_at_first

    def after_an_edit(contender):
        def run():
            edited.write_text(f"value = {next(edits)}\n")
            return contender()

        return run

    def new_process():
        return float(subprocess.check_output([sys.executable, "-c", IN_A_NEW_PROCESS, state, root]))

    contenders = {
        "git": timed(git, root, "status", "--porcelain=v2"),
        "a running process": timed(Snapshots(state).take, root),
        "a new process": new_process,
    }
    seconds = interleave({name: after_an_edit(run) for name, run in contenders.items()}, rounds)
    floor = seconds.pop("git")
    later_change = (stored(state) - stored_at_first - first_change) / (2 * rounds)
    kept = Row(
        f"Kept for a change to one of {count:,} files",
        max(first_change, later_change) / 1000,
        f"the first snapshot took {first:.2f} s and kept {stored_at_first / 10**6:.1f} MB",
        at_most=100 if count == 20_000 else None,
        unit=" kB",
    )
    speeds = [
        Row(
            f"Snapshot of {count:,} files in {name}, against `git status`",
            ours / floor,
            f"{ours * 1000:.1f} ms against {floor * 1000:.1f} ms",
            at_most=1.5 if count == 20_000 else None,
        )
        for name, ours in seconds.items()
    ]
    return [*speeds, kept]


def stored(state):
    return sum(file.stat().st_size for part in ("snapshots", "content") for file in (state / part).iterdir())
