"""Everyday commands from a cold process: beside the libraries' import time, and on a large journal beside a new one."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from attrs import evolve

from statemachines.tasks import events
from statemachines.tasks.commands import stepping
from statemachines.tasks.task.table import TASK
from tests.benchmarks.harness import Row, interleave
from tests.tasks.team import GOOD, Team

STATEMACHINES = str(Path(sys.executable).with_name("statemachines"))
IMPORTS = [sys.executable, "-c", "import transitions, attrs, cattrs, orjson, click, sqlite3"]
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
# A child's peak memory starts at its parent's, so a small process stands between.
PEAK_KB = (
    "import os, sys; pid = os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]); print(os.wait4(pid, 0)[2].ru_maxrss)"
)


def seconds(command, cwd):
    started = time.perf_counter()
    subprocess.run(command, cwd=cwd, env=ENVIRONMENT, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - started


def peak_kb(command, cwd):
    output = subprocess.check_output([sys.executable, "-S", "-c", PEAK_KB, *command], cwd=cwd, env=ENVIRONMENT)
    return int(output.split()[-1])


def project(root):
    root.mkdir()
    team = Team(root)
    team.init(limits={"maxDispatches": 1000})
    team.to_review()
    return team


def fill(team, tasks, total_events):
    journal = team.project.journal
    model = journal.get(TASK, team.init("model").id).data
    for number in range(tasks):
        with journal.transaction() as tx:
            stepping.create(tx, evolve(model, id=f"old-{number}"))
            for note in range(total_events // tasks - 2):
                tx.send(TASK, f"old-{number}", events.Checkpoint(f"step {note}"))


def everyday(team, gauge):
    """Each figure is for one command; what sets it up and undoes it is not counted."""
    numbers = iter(range(10**6))
    request = team.write(".statemachines/evidence/requests/r.json", json.dumps({"kind": "analysis"}))

    def run(*words):
        return gauge([STATEMACHINES, *map(str, words)], team.root)

    def fresh():
        id = f"n{time.time_ns()}-{next(numbers)}"
        team.init(id)
        return id

    def reserve():
        figure = run("task", "reserve", "--id", id := fresh(), "--request", request)
        team.tasks.recover(id, "measured")
        return figure

    def start():
        figure = run("task", "start", "Fix it", "--write", "src", "--id", id := f"s{time.time_ns()}")
        team.tasks.recover(id, "measured")
        return figure

    def complete():
        return run("dispatch", "complete", "--dispatch", team.claim(team.reserve(fresh())).id, "--agent-id", "a")

    def advance(checked):
        team.implement(id := fresh(), source=f"{GOOD}# {id}\n")
        if checked:
            team.tasks.verify(id, "tests")
        figure = run("task", "advance", "--id", id)
        assert team.tasks.inspect(id).dispatches[-1].kind == "review"
        team.tasks.recover(id, "measured")
        return figure

    def advance_in_vain():
        team.implement(id := fresh(), source=(team.root / "src/app.py").read_text())
        figure = run("task", "advance", "--id", id)
        team.tasks.recover(id, "measured")
        return figure

    return {
        "task inspect": lambda: run("task", "inspect", "--id", "t"),
        "task reserve": reserve,
        "task start": start,
        "task advance": lambda: advance(checked=True),  # it records the work, and reserves a review
        "task advance (with a check to run)": lambda: advance(checked=False),
        "task advance (with nothing to do)": advance_in_vain,
        "dispatch complete": complete,
        "journal log": lambda: run("journal", "log"),
    }


def measure(quick):
    rounds, tasks, total_events = (3, 100, 2_000) if quick else (21, 10_000, 1_000_000)
    with tempfile.TemporaryDirectory() as folder:
        new, old = project(Path(folder, "new")), project(Path(folder, "old"))
        contenders = everyday(new, seconds) | {
            "imports": lambda: seconds(IMPORTS, folder),
            "--help": lambda: seconds([STATEMACHINES, "--help"], folder),
        }
        cold = interleave(contenders, rounds)
        rows = [
            Row(
                f"`{name}` from a cold process, against importing the libraries",
                cold[name] / cold["imports"],
                f"{1e3 * cold[name]:.0f} ms against {1e3 * cold['imports']:.0f} ms",
                at_most={"task inspect": 1.8, "task reserve": 1.8, "task advance": 2.5, "--help": 1}.get(name),
            )
            for name in cold
            if name != "imports"
        ]
        fill(old, tasks, total_events)
        for what, gauge, times in (("time", seconds, rounds), ("memory", peak_kb, 3)):
            both = {(name, team is old): run for team in (new, old) for name, run in everyday(team, gauge).items()}
            figures = interleave(both, times)
            ratios = {name: figures[name, True] / figures[name, False] for name, _ in figures}
            worst = max(ratios, key=ratios.get)
            work = f"Everyday commands' {what} with {total_events:,} events and {tasks:,} tasks, against a new journal"
            rows.append(Row(work, ratios[worst], f"the worst of {len(ratios)}: `{worst}`", at_most=1.2))
    return rows
