"""What the supervisor adds to a check, and its memory under a check that prints without end."""

import itertools
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from statemachines.workspace import jobs
from statemachines.workspace.root import Workspace
from tests.benchmarks.harness import Row, interleave, timed

# The supervisor's peak resident memory outlasts the `exec` of the command that it runs afterwards.
PEAK_KB = """
import os, pathlib, resource
pathlib.Path("draft").write_text(str(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss))
os.rename("draft", "peak")
"""


def measure(quick):
    with tempfile.TemporaryDirectory() as folder:
        root, numbers = Path(folder), itertools.count()
        subprocess.run(["git", "init", "-q", root], check=True)
        (root / "module.py").write_text("value = 1\n")

        def supervised(command, afterwards=()):
            job_folder = root / ".statemachines" / "evidence" / str(next(numbers))
            spec = jobs.JobSpec(command, root, 600_000, afterwards=afterwards)
            with jobs.prepare(job_folder, spec, Workspace(root)) as job:
                job.start()
            result = jobs.wait(job_folder)
            assert result.exit_code == 0, result
            return result

        rows = []
        for command in [("true",), ("sleep", "0.3")]:
            contenders = {"job": timed(supervised, command), "bare": timed(subprocess.run, command)}
            seconds = interleave(contenders, 5 if quick else 21)
            added = (seconds["job"] - seconds["bare"]) * 1000
            rows.append(
                Row(f"Time added to the check `{' '.join(command)}`", added, "with the snapshot after it", unit=" ms")
            )

        size = 10**9
        result = supervised(("head", "-c", str(size), "/dev/zero"), (sys.executable, "-S", "-c", PEAK_KB))
        assert result.log.stat().st_size == size
        while not (root / "peak").exists():
            time.sleep(0.01)
        peak = int((root / "peak").read_text()) / (2**20 if sys.platform == "darwin" else 2**10)
        detail = f"in {result.duration_ms / 1000:.1f} s"
        return [
            *rows,
            Row("Memory of the supervisor of a check that prints 1 GB", peak, detail, at_most=150, unit=" MB"),
        ]
