"""A small real project, and scripted workers who act on it through the public API."""

import itertools
import json
import subprocess
import sys
from contextlib import contextmanager

import pytest

from statemachines import InvalidInput, Project, Refused

GOOD, BAD = "answer = 42\n", "answer = 41\n"
HIGH = {"severity": "HIGH", "status": "OPEN", "description": "The answer is not explained"}


def python(code):
    return [sys.executable, "-S", "-c", code]


TESTS = python("exec(open('src/app.py').read()); assert answer == 42")


class Team:
    def __init__(self, root, git=True):
        self.root = root
        self.numbers = itertools.count(1)
        self.write("src/app.py", BAD)
        self.write("docs/design.md", "# Design\n")
        if git:
            self.git("init", "-q", "-b", "main")
            self.git("add", ".")
            self.git("commit", "-qm", "Begin")
        self.project = Project.open(root)
        self.project.ensure()
        self.settings(checks={"tests": {"command": TESTS}})
        self.tasks, self.dispatches = self.project.tasks, self.project.dispatches

    def git(self, *words, cwd=None):
        subprocess.run(["git", *map(str, words)], cwd=cwd or self.root, check=True, capture_output=True)

    def write(self, path, content):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        return file

    def settings(self, **settings):
        self.write(".statemachines/project.json", settings)

    def policy(self, **policy):
        self.write(".statemachines/execution.json", {"schemaVersion": 1, **policy})

    def cite(self, text="approved"):
        file = self.tasks.ref(self.write(f".statemachines/evidence/requests/{next(self.numbers)}.txt", text))
        return {"path": file.path, "sha256": file.sha256}

    def intake(self, id="t", **changes):
        intake = {"schemaVersion": 1, "objective": "Answer correctly", "mode": "implement", "requiredChecks": ["tests"]}
        return self.write(f".statemachines/evidence/intake/{id}.json", intake | changes)

    def init(self, id="t", parent=None, checkout=None, fast=False, **changes):
        light = {"readiness": "ready", "scope": "local", "target": "fix"} if fast else {}
        return self.tasks.init(id, self.intake(id, **light | changes), parent=parent, checkout=checkout)

    def init_audit(self, id="t", mode="audit", **changes):
        criteria = [{"id": "A", "description": "Risks are listed"}]
        return self.init(id, mode=mode, requiredChecks=[], acceptance=criteria, analysisArtifacts=["out.md"], **changes)

    def reserve(self, id="t", kind="implementation", paths=("src",), **request):
        owned = list(paths) if kind == "implementation" else []
        return self.tasks.reserve(id, {"kind": kind, "writePaths": owned, **request}).id

    def reserve_repair(self, id="t", files=("src/app.py",)):
        return self.reserve(id, paths=files, purpose="repair", workPacket={"files": list(files), "checks": ["tests"]})

    def claim(self, dispatch):
        return self.dispatches.claim(dispatch, "session", f"call-{dispatch}")

    def run(self, dispatch, edits=None, handoff="Status: COMPLETE\n", agent=None, **ending):
        """A worker claims the dispatch, edits, hands off and ends."""
        claimed = self.claim(dispatch)
        for path, content in (edits or {}).items():
            self.write(path, content)
        if handoff is not None:
            self.write(claimed.handoff, handoff)
        return self.dispatches.complete(dispatch, agent or f"agent-{dispatch}", **ending)

    def implement(self, id="t", source=GOOD, **options):
        return self.run(self.reserve(id), {"src/app.py": source}, **options).id

    def block(self, id="t", verdict="PASS", **changes):
        view = self.tasks.inspect(id)
        about = {"schemaVersion": 1, "taskId": id, "contractHash": view.contract_hash, "snapshot": view.snapshot}
        said = {"verdict": verdict, "criteriaMet": verdict == "PASS", "findings": [], "conditions": []}
        said["flags"] = {flag.id: "The objective calls for it" for flag in view.flags}
        return f"```nccgs-review\n{json.dumps(about | said | changes)}\n```\n"

    def review(self, id="t", verdict="PASS", dispatch=None, agent=None, **changes):
        """A completed review that is not recorded yet."""
        handoff = f"Status: COMPLETE\n{self.block(id, verdict, **changes)}"
        return self.run(dispatch or self.reserve(id, "review"), handoff=handoff, agent=agent).id

    def to_review(self, id="t", **options):
        worker = self.implement(id, **options)
        self.tasks.verify(id, "tests")
        self.tasks.record(id, "implementation", dispatch=worker)
        return worker

    def judge(self, id="t", verdict="PASS", **changes):
        return self.tasks.record(id, "review", dispatch=self.review(id, verdict, **changes))

    def to_closable(self, id="t"):
        self.to_review(id)
        self.judge(id)
        self.tasks.report(id, "success", "Fixed")

    def spend(self, count, id="t", kind="implementation", **request):
        for _ in range(count):
            self.dispatches.cancel(self.reserve(id, kind, **request), "not needed")

    @contextmanager
    def refused(self, *codes, saying="", error=Refused):
        """The block is refused for at least these reasons, each with a way forward, and changes nothing."""
        before = self._everything()
        with pytest.raises(error) as caught:
            yield
        assert set(codes) <= set(caught.value.codes), caught.value
        assert saying in str(caught.value)
        assert error is InvalidInput or all(reason.fix for reason in caught.value.reasons)
        assert self._everything() == before

    def invalid(self, saying):
        return self.refused("invalid-input", saying=saying, error=InvalidInput)

    def _everything(self):
        captured = self.root / ".statemachines/evidence/tasks"
        return self.project.journal.head(), {*captured.glob("*/*.*"), *captured.glob("*/*/*")}
