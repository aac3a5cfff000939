"""What a one-line fix costs in the real Claude Code: the model's requests, and their size."""

import subprocess
import sys
import tempfile
from pathlib import Path

from tests.benchmarks.harness import Row
from tests.claude import obedient, shop
from tests.claude.client import BIN, Session

FIRST_RELEASE_KB = 721


def sizes(from_diff=False, guarded=True):
    with tempfile.TemporaryDirectory() as folder:
        shop.make(root := Path(folder, "shop"))
        if guarded:
            install = [sys.executable, "-m", "statemachines", "claude", "install"]
            subprocess.run(install, cwd=root, env={"PATH": str(BIN), "HOME": folder}, check=True, capture_output=True)
        session = Session(root, Path(folder, "home"))
        script = obedient.one_line_fix(session, from_diff) if guarded else obedient.mend()
        return session.run(script, obedient.worker, permissions=["--permission-mode", "acceptEdits"]).sizes


def measure(quick):
    bare, delegated, direct = sizes(guarded=False), sizes(), sizes(from_diff=True)
    work = "A one-line fix in Claude Code"
    yield Row(f"{work}, to DONE", len(delegated), f"{len(bare)} with no task", at_most=10, unit=" requests")
    without = f"{sum(bare) / 1000:.0f} kB with no task"
    yield Row("The size of those requests", sum(delegated) / 1000, without, at_most=FIRST_RELEASE_KB / 2, unit=" kB")
    size = f"{sum(direct) / 1000:.0f} kB"
    yield Row(f"{work}, with `--from-diff`, the edit included", len(direct), size, at_most=8, unit=" requests")
