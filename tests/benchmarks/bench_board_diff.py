"""A task's page in Chromium, from asking for it until its diff is drawn: 20,000 changed lines against 20."""

import shutil
import tempfile
import time
from itertools import count
from pathlib import Path

from tests.benchmarks.harness import Row, interleave
from tests.board.running import launched
from tests.tasks.team import Team

SMALL, LARGE = (1, 20), {"in one file": (1, 20_000), "in 200 files": (200, 100)}
DRAWN = "() => new Promise(drawn => requestAnimationFrame(() => setTimeout(drawn)))"


def measure(quick):
    from playwright.sync_api import sync_playwright

    shapes = {"small": SMALL, **LARGE}
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        (root := Path(folder, "project")).mkdir()
        team, ids = Team(root), count()
        for name, shape in shapes.items():
            write(team, name, *shape, "first")

        def task_with_a_change(name):
            """Each is new to the board, so no page is served from what an earlier one worked out."""
            team.git("add", ".")
            team.git("commit", "-qm", "Go on")
            team.init(id := f"t{next(ids)}", requiredChecks=["none"])
            worker = team.reserve(id, paths=[name])
            team.claim(worker)
            write(team, name, *shapes[name], id)
            team.run(worker)
            team.tasks.cancel(id, "Only its change is wanted")
            return id

        team.settings()
        rounds = 3 if quick else 9
        tasks = {name: [task_with_a_change(name) for _ in range(rounds + 1)] for name in shapes}
        with team.project, launched(root, "board", "--port", 0, config=folder) as board:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()

            def opening(name):
                def contender():
                    address = (
                        f"http://127.0.0.1:{board.port}{board.target('/show', machine='task', id=tasks[name].pop())}"
                    )
                    started = time.perf_counter()
                    page.goto(address)
                    page.evaluate(DRAWN)
                    seconds = time.perf_counter() - started
                    assert page.locator("#change tr.added").count() >= 10
                    return seconds

                return contender

            contenders = {name: opening(name) for name in shapes}
            interleave(contenders, 1)  # the browser's and the templates' first use
            seconds = interleave(contenders, rounds)
    return [
        Row(
            f"Board: a diff of 20,000 lines {name}, in a browser",
            seconds[name] / seconds["small"],
            f"{seconds[name] * 1000:,.0f} ms; {seconds['small'] * 1000:,.0f} ms for 20 lines",
            at_most=3,
        )
        for name in LARGE
    ]


def write(team, folder, files, changed_lines, version):
    """One line in two differs from one version to the next, and each of those is a line removed and a line added."""
    for number in range(files):
        lines = (f"value_{number}_{line} = {version if line % 2 else 'kept'!r}\n" for line in range(changed_lines))
        team.write(f"{folder}/{number}.py", "".join(lines))
