"""Holds each reason that a scenario meets to its word: each of its commands gets past it.

The test's folder is copied when the reason is given, and put back after the test. We then run the command, play any
worker that it launches, and make the call again. A later reason is tried once the first command of each
reason before it has been run, as by a reader who works down the list.

A process tries each kind of reason once. With STATEMACHINES_TEST_EVERY_REMEDY set, each test does.
"""

import json
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple

from statemachines import Project, Refused
from statemachines.adapter.fronts import caller_of
from tests.tasks.team import GOOD, TESTS

# Where the call itself is at fault it stays refused. The command is what to do instead, and must be accepted.
ABOUT_THE_CALL = {
    "already-claimed",
    "already-measured",
    "bad-extension",
    "bad-write-path",
    "check-command-pinned",
    "mode-forbids",
    "not-found",
    "qa-needs-repair",
    "receipt-invalid",
    "repair-needs-feedback",
    "repair-unbounded",
}
# These name one dispatch or document, which nothing can mend.
NAME_WHAT_IS_PAST = {"record", "claim", "complete", "identify", "fail", "reject", "dispatch_reconcile"}
# Between the command and the cure lies something that no command does.
FIRST_BY_HAND = {
    ("artifact-missing", "advance"),  # someone produces the file
    ("external-review-unmet", "export-external"),  # the reviewer answers
    ("nothing-changed", "verify"),  # someone mends the environment
    ("path-overlap", "show"),  # the batch ends
    ("reader-writer-overlap", "show"),
    ("too-many-workers", "show"),
}

tried = set()


class Call(NamedTuple):
    service: str
    verb: str
    arguments: tuple
    options: dict

    def still_meets(self, project, reason):
        try:
            result = getattr(getattr(project, self.service), self.verb)(*self.arguments, **self.options)
            reasons = getattr(result, "waiting", ())
        except Refused as refusal:
            reasons = refusal.reasons
        return (reason.code, reason.message) in [(given.code, given.message) for given in reasons]


class Remedies:
    def __init__(self, root, copies, cli, follows):
        self.root, self.copies, self.cli, self.follows, self.cases = root, copies, cli, follows, []
        self.tried = set() if os.environ.get("STATEMACHINES_TEST_EVERY_REMEDY") else tried

    def watch(self, scenario, follow=True):
        """Without `follow`, only the form of its reasons is checked."""
        self.follows &= follow
        scenario.tasks = Watched(self, "tasks", scenario.tasks)
        scenario.dispatches = Watched(self, "dispatches", scenario.dispatches)
        return scenario

    def note(self, call, reasons):
        for reason in reasons:
            assert_well_formed(reason)
        copy, before = None, []
        for reason in reasons if self.follows else ():
            kind = reason.code, bool(before), is_at_fault(call, reason), *map(shape, reason.commands)
            commands = [each for each in reason.commands if (reason.code, *each.argv[2:3]) not in FIRST_BY_HAND]
            if commands and kind not in self.tried:
                self.tried.add(kind)
                copy = copy or shutil.copytree(self.root.parent, self.copies / str(len(self.cases)), symlinks=True)
                self.cases += [(copy, call, [*before, (reason, command)]) for command in commands]
            if not commands or is_at_fault(call, reason):
                break  # it stays, and the rest may wait behind it
            before.append((reason, commands[0]))

    def try_all(self):
        for copy, call, steps in self.cases:
            os.chdir(self.copies)
            self.root.parent.rename(mkdtemp(dir=self.copies))  # not removed, since a check's supervisor may linger
            shutil.copytree(copy, self.root.parent, symlinks=True, dirs_exist_ok=True)
            os.chdir(self.root)
            with Project.open(self.root) as project:
                for position, (reason, command) in enumerate(steps):
                    if position == 0 or call.still_meets(project, reason):
                        is_past = self._gets_past(project, call, reason, command)
                        assert is_past, f"`{command}` leaves {call.verb} with {reason}"

    def _gets_past(self, project, call, reason, command):
        ran = self.cli("--json", *(word for given in command.argv[1:] for word in fill(project, command, given)))
        if is_at_fault(call, reason) and (ran.exit_code == 0 or "job" in ran.json):
            return True
        if [asked["code"] for asked in ran.json.get("waiting", ())] == ["bad-write-path"]:  # a new task asks this first
            ran = self.cli("--json", "task", "reserve", "--id", ran.json["id"], "--write", "src")
        launch = ran.json.get("launch") or {}
        dispatch = ran.json["id"] if ran.json.get("state") == "RESERVED" else launch.get("dispatch")
        while call.still_meets(project, reason):
            if dispatch is None:
                return False
            task = play(project, dispatch)
            if not call.still_meets(project, reason):
                break
            dispatch = (self.cli("--json", "task", "advance", "--id", task).json.get("launch") or {}).get("dispatch")
        return True


class Watched:
    """A service that reports each refusal, and each view that waits for a person."""

    def __init__(self, remedies, name, service):
        self._remedies, self._name, self._service = remedies, name, service

    def __getattr__(self, verb):
        def call(*arguments, **options):
            try:
                result = getattr(self._service, verb)(*arguments, **options)
            except Refused as refusal:
                self._remedies.note(Call(self._name, verb, arguments, options), refusal.reasons)
                raise
            if waiting := getattr(result, "waiting", ()):
                self._remedies.note(Call("tasks", "inspect", (result.id,), {}), waiting)
            return result

        return call


def assert_well_formed(reason):
    """The fix names just the commands that the reason carries, and each says truly who may run it."""
    assert re.findall(r"(?<![.\w/-])statemachines [a-z].*", reason.fix) == [*map(str, reason.commands)], reason
    for command in reason.commands:
        assert (command.by == "person") == (caller_of(command.argv[1:]).name in ("HOST", "PERSON")), reason
        assert set(command.fill) == {"FILE", "PATH", "COMMAND", "TEXT"} & set(command.argv), reason


def is_at_fault(call, reason):
    return reason.code in ABOUT_THE_CALL or call.verb in NAME_WHAT_IS_PAST


def shape(command):
    return *command.argv[1:3], *(word for word in command.argv if word.startswith("--"))


def fill(project, command, word):
    if word not in command.fill:
        return [word]
    if word == "TEXT":
        return ["I tried it, and it works"]
    if word == "COMMAND":
        return TESTS
    if command.argv[command.argv.index(word) - 1] == "--write":
        return ["src/app.py"]
    file = Path(".statemachines/evidence/remedy.json")
    file.write_text(json.dumps(document_for(project, command.argv[2], command.argv[4])))
    return [file]


def document_for(project, verb, id):
    if verb == "measure":
        return {"costUsd": 0}
    view = project.tasks.inspect(id)
    approval = {"snapshot": view.snapshot, "verdict": "PASS", "findings": []}
    if verb == "record":
        return approval | {"dispatchId": view.dispatches[-1].id, "criteriaMet": True}
    if verb == "import-external":
        signed = {"id": "new", "actor": "Ann", "reviewedAt": "today", "source": "mail"}
        about = {"schemaVersion": 1, "taskId": id, "contractHash": view.contract_hash}
        earlier = {
            "supersedes": [receipt.id for receipt in view.external_reviews],
            "supersessionReason": "I looked again",
        }
        return approval | signed | about | earlier
    return {"benchmark": "fast enough"}


def play(project, id):
    """A worker who does well: it gives the right answer or the audit, or approves."""
    view = project.dispatches.show(id)
    task, handoff = project.tasks.inspect(view.task), "Status: COMPLETE\n"
    prompt = project.tasks.dispatch_prompt(view.task, id)
    with suppress(Refused):
        project.dispatches.claim(id, "remedy", id)
        if view.kind == "review":
            block = json.loads(re.search(r"```nccgs-review\n(.*?)```", prompt, re.DOTALL)[1])
            block |= {"verdict": "PASS", "criteriaMet": True, "flags": {flag.id: "It is sound" for flag in task.flags}}
            handoff += f"```nccgs-review\n{json.dumps(block)}\n```\n"
        elif view.kind == "analysis":
            Path(task.checkout, "out.md").write_text(f"Risks, by {id}")
        else:
            Path(task.checkout, "src/app.py").write_text(f"{GOOD}# {id}\n")
        Path(view.handoff).write_text(handoff)
        project.dispatches.complete(id, id, {"effort": "high", "costUsd": 0, "durationMs": 0})
    return view.task
