"""`task commit` and `verify` from a cold process, beside git's own commands. The check itself takes no time."""

import tempfile
from pathlib import Path

from tests.benchmarks.bench_commands import STATEMACHINES, seconds
from tests.benchmarks.harness import Row, interleave
from tests.proofs.conftest import Author


def measure(quick):
    for count in (50,) if quick else (50, 20_000):
        with tempfile.TemporaryDirectory() as folder:
            yield from rows(Path(folder), count)


def rows(root, count):
    author = Author(root, {f"d{n % 200}/f{n}.txt": f"line {n}\n" * 100 for n in range(count)})
    author.settings(checks={"tests": {"command": ["true"]}})
    author.finish()

    def undone(*command):
        took = seconds(command, root)
        author.git("reset", "-q", "HEAD~")
        return took

    times = interleave(
        {
            "git": lambda: undone("git", "commit", "-qm", "By hand", "src"),
            "ours": lambda: undone(STATEMACHINES, "task", "commit", "--id", "t"),
        },
        5,
    )
    detail = f"{times['ours'] * 1000:.0f} ms against {times['git'] * 1000:.0f} ms"
    yield Row(f"`task commit` among {count:,} files, against `git commit`", times["ours"] / times["git"], detail)
    author.tasks.commit("t")
    verify = [STATEMACHINES, "verify"]
    times = interleave(
        {"plain": lambda: seconds(verify, root), "rerun": lambda: seconds([*verify, "--rerun"], root)}, 3
    )
    yield Row(f"`verify` among {count:,} files", times["plain"], f"{times['rerun']:.1f} s with `--rerun`", unit=" s")
    author.project.close()
