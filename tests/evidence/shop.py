"""A small project with real pytest tests, and the launcher, workers and reviewers of its tasks."""

import json
import re
import subprocess
import sys

from statemachines import Project, Refused

BUGGY = "def total(prices):\n    return sum(prices[1:])\n"
FIXED = "def total(prices):\n    return sum(prices)\n"
EMPTY = "from shop import total\n\n\ndef test_empty():\n    assert total([]) == 0\n"
TWO = "\n\ndef test_two():\n    assert total([1, 2]) == 3\n"
RED = "def test_old():\n    assert False\n"
PYTEST = [sys.executable, "-m", "pytest", "-q"]
# Each run of the suite, in any checkout, leaves a mark outside it.
COUNTING = "import os\n\nwith open(os.environ['RUNS'], 'a') as runs:\n    runs.write('.')\n"


class Shop:
    def __init__(self, root, files):
        self.root, self.launched, self.prompt = root, [], ""
        self.counter = root.parent / "runs"
        self.counter.write_text("")
        self.write({"shop.py": BUGGY, "test_shop.py": EMPTY + TWO, "conftest.py": COUNTING} | files)
        self.write({".git/info/exclude": "__pycache__/\n"})
        self.project = Project.open(root)
        self.project.ensure()
        self.tasks, self.dispatches, self.checks = self.project.tasks, self.project.dispatches, self.project.checks
        variables = {"RUNS": str(self.counter), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        self.write(
            {".statemachines/project.json": json.dumps({"checks": {"tests": {"command": PYTEST, "env": variables}}})}
        )
        self.commit()

    @property
    def runs(self):
        return len(self.counter.read_text())

    def write(self, files, root=None):
        for name, content in files.items():
            path = (root or self.root) / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink() if content is None else path.write_text(content)

    def git(self, *words, cwd=None):
        return subprocess.run(
            ["git", *map(str, words)], cwd=cwd or self.root, check=True, capture_output=True, text=True
        ).stdout

    def commit(self, files=None, root=None):
        self.write(files or {}, root)
        self.git("add", "-A", cwd=root)
        self.git("commit", "-qm", "Change", "--allow-empty", cwd=root)

    def edit_settings(self, **changes):
        path = self.root / ".statemachines/project.json"
        settings = json.loads(path.read_text())
        checks = settings["checks"] | changes.pop("checks", {})
        path.write_text(json.dumps(settings | changes | {"checks": checks}))

    def start(self, *paths, id="t", **options):
        self.launched.clear()
        return self.tasks.start("Count the first price", paths or ["."], id=id, **options)

    def claim(self, view):
        self.launched.append("review" if "review" in view.launch.agent else "work")
        self.prompt = view.launch.prompt
        return self.dispatches.claim(view.launch.dispatch, "session", view.launch.dispatch)

    def work(self, view, edit=None, handoff=""):
        claimed = self.claim(view)
        edit() if callable(edit) else self.write(edit or {})
        self.write({claimed.handoff: f"Status: COMPLETE\n{handoff}"})
        self.dispatches.complete(claimed.id, f"agent-{claimed.id}")

    def review(self, view, answer=None, **said):
        """Approves anything. Without an `answer` it leaves the flags as the prompt has them."""
        block = json.loads(re.search(r"```nccgs-review\n(.*?)```", view.launch.prompt, re.DOTALL)[1])
        answers = {"flags": {flag.id: answer for flag in view.flags}} if answer else {}
        block |= {"verdict": "PASS", "criteriaMet": True, **answers, **said}
        self.work(view, handoff=f"```nccgs-review\n{json.dumps(block)}\n```\n")

    def step(self, view, edit=None):
        self.work(view, edit)
        return self.tasks.advance(view.id)

    def drive(self, view, *edits, answer=None):
        """Launch whatever is asked for, each worker with the next edit. Gives DONE, or the codes that stopped it."""
        remaining = iter(edits)
        while view.launch:
            self.review(view, answer) if "review" in view.launch.agent else self.work(view, next(remaining, None))
            try:
                view = self.tasks.advance(view.id)
            except Refused as refusal:
                return set(refusal.codes)
        return "DONE" if view.state == "DONE" else {reason.code for reason in view.waiting}


def flagged(view):
    return [(flag.kind, flag.subject) for flag in view.flags]
