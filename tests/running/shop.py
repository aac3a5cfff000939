"""A repository whose total skips the first price, with two scripted commands as its agents."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil

from statemachines import Project
from statemachines.tasks.machines.dispatch import CLAIMED, DISPATCH
from statemachines.tasks.machines.job import JOB, JobState

OBJECTIVE = "Count the first price"
BROKEN, WRONG, RIGHT = (f"def total(prices):\n    return sum({it})\n" for it in ("prices[1:]", "[]", "prices"))
POLISHED = f'"""Totals."""\n{RIGHT}'
FINDING = {"severity": "HIGH", "status": "OPEN", "description": "It needs a docstring", "file": "total.py"}
FIX, PASS = f"write({RIGHT!r})", "verdict()"
THE_LONG_WAY = {
    "worker": [f"write({WRONG!r})", FIX, f"write({POLISHED!r})"],
    "reviewer": [f"verdict('CHANGES_REQUIRED', findings=[{FINDING}])", PASS],
}
CHECK = [sys.executable, "-BS", "-c", "from total import total; assert total([1, 2]) == 3"]
INTAKE = {"schemaVersion": 1, "objective": OBJECTIVE, "mode": "implement", "requiredChecks": ["tests"]}
AGENTS = ["--worker", "worker", "--reviewer", "reviewer"]


class Shop:
    def __init__(self, root):
        self.root, self.folder = root, root.parent
        (root / "total.py").write_text(BROKEN)
        self.git("add", ".")
        self.git("commit", "-qm", "Begin")
        self.project = Project.open(root)
        self.project.ensure()
        script = [sys.executable, "-IS", str(Path(__file__).with_name("agent.py")), str(self.folder)]
        agents = {role: {"command": [*script, role]} for role in ("worker", "reviewer")}
        self.configure(checks={"tests": {"command": CHECK}}, agents=agents)
        self.script(worker=[FIX], reviewer=[PASS])

    def git(self, *words, cwd=None):
        done = subprocess.run(["git", *words], cwd=cwd or self.root, check=True, capture_output=True, text=True)
        return done.stdout.strip()

    def configure(self, **settings):
        file = self.root / ".statemachines/project.json"
        file.write_text(json.dumps(json.loads(file.read_text()) | settings))

    def script(self, **moves):
        for role, lines in moves.items():
            (self.folder / f"{role}.json").write_text(json.dumps(lines))

    def calls(self, role):
        log = self.folder / f"{role}.calls"
        return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []

    def run(self, objective=OBJECTIVE, **options):
        return self.project.tasks.run(objective, **{"id": "fix", "worker": "worker", "reviewer": "reviewer"} | options)

    def launch(self, *words, **options):
        command = [
            sys.executable,
            "-m",
            "statemachines",
            "task",
            "run",
            *(words or (OBJECTIVE, "--id", "fix", *AGENTS)),
        ]
        return subprocess.Popen(command, **{"cwd": self.root, "stdout": subprocess.PIPE, "text": True} | options)

    def hanging(self):
        """The processes of the agent that hangs, once it does."""
        until((self.folder / "hanging").exists)
        return [psutil.Process(int(pid)) for pid in (self.folder / "hanging").read_text().split()]

    def states(self):
        return [dispatch.state for dispatch in self.project.tasks.dispatch_status("fix")]


def until(condition):
    for _ in range(6000):
        if condition():
            return
        time.sleep(0.01)
    raise AssertionError("it never happened")


def have_ended(processes):
    return not any(process.is_running() and process.status() != psutil.STATUS_ZOMBIE for process in processes)


def killed_at_each_commit(project, when, *words):
    """Run the task `fix` to its end, in processes that each die one commit further on. Gives how many did."""
    mortal = Path(__file__).parents[1] / "codex/mortal.py"
    for kills in range(60):
        # A worker or a job that was recorded and never started takes two commits to be recorded again.
        is_pending = project.journal.ids(DISPATCH, CLAIMED) or project.journal.ids(JOB, JobState.RUNNING)
        nth = 2 if when == "before" else 3 if is_pending else 1
        command = [sys.executable, "-P", mortal, when, str(nth), "task", "run", "--id", "fix", *words]
        ran = subprocess.run(command, cwd=project.workspace.root, capture_output=True, text=True)
        if ran.returncode != -signal.SIGKILL:
            assert ran.returncode == 0, ran.stdout + ran.stderr
            return kills
    raise AssertionError("it makes no progress")
