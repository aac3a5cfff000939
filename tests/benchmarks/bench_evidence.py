"""What baselines cost: runs of the suite over a series of tasks, and the comparison of many results."""

import subprocess
import sys
import tempfile
from pathlib import Path

from statemachines.evidence.comparison import Before, compare
from statemachines.tasks.task import TASK
from statemachines.workspace import results
from statemachines.workspace.trials import Trials
from tests.benchmarks.harness import Row, interleave, timed
from tests.evidence.shop import FIXED, Shop

TESTS_PER_FILE = 500
MANY = f"import pytest\n\n\n@pytest.mark.parametrize('n', range({TESTS_PER_FILE}))\ndef test_n(n):\n    assert n\n"


def measure(quick):
    return [_series(5 if quick else 20), _comparison(5_000 if quick else 50_000)]


def _shop(folder, files):
    root = Path(folder, "shop")
    subprocess.run(["git", "init", "-q", root], check=True)
    for key, value in (("user.name", "bench"), ("user.email", "bench@example.invalid")):
        subprocess.run(["git", "-C", root, "config", key, value], check=True)
    return Shop(root, {"shop.py": FIXED} | files)


def _series(tasks):
    with tempfile.TemporaryDirectory() as folder:
        shop = _shop(folder, {})
        shop.checks.run()
        for number in range(tasks):
            assert shop.drive(shop.start(id=f"t{number}"), {f"note{number}.txt": "x"}) == "DONE"
            if number % 2:
                shop.commit()
        detail = f"{tasks} tasks after one run on the first source; every second one is committed"
        return Row("Runs of the suite for each task in a series", (shop.runs - 1) / tasks, detail, at_most=1, unit="")


def _comparison(count):
    with tempfile.TemporaryDirectory() as folder:
        shop = _shop(folder, {f"test_{number}.py": MANY for number in range(count // TESTS_PER_FILE)})
        shop.work(shop.start(), {"test_0.py": MANY.replace("test_n", "test_renamed")})
        shop.tasks.verify("t", "tests", timeout_ms=3_000_000)
        task = shop.project.journal.get(TASK, "t").data
        trials = Trials(shop.project.workspace, shop.root)

        def read_and_compare():
            results._read.cache_clear()
            start, now = map(trials.observed, task.trials)
            assert len(compare(now, Before(start)).lost) == TESTS_PER_FILE

        collect = [sys.executable, "-m", "pytest", "-q", "--collect-only", "--noconftest"]
        contenders = {
            "ours": timed(read_and_compare),
            "pytest": timed(subprocess.run, collect, cwd=shop.root, stdout=subprocess.DEVNULL, check=True),
        }
        seconds = interleave(contenders, 5)
        detail = f"{seconds['ours'] * 1000:.0f} ms against {seconds['pytest']:.2f} s"
        work = f"Reading and comparing two runs of {count:,} tests, against pytest's collecting them"
        return Row(work, seconds["ours"] / seconds["pytest"], detail, at_most=0.1)
