"""Holds each reason that a scenario meets to its word: each of its commands gets past it.

The test's folder is copied when the reason is given. After the test it is put back, a command is run, any worker that
this reserves is played, and the call is made again. A process tries each kind of reason once.
"""

import json
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from statemachines import Project, Refused
from statemachines.cli.main import caller_of
from tests.tasks.team import GOOD, TESTS

ABOUT_THE_CALL = {}
"""The call itself is at fault, so it stays refused. Its command is the thing to do instead, and must be accepted."""

FIRST_BY_HAND = {}
"""The fix first asks in words for something that no command does."""

tried = set()


class Case(NamedTuple):
    reason: object
    service: str
    verb: str
    arguments: tuple
    options: dict
    copy: Path


class Remedies:
    def __init__(self, root, copies, cli):
        self.root, self.copies, self.cli, self.cases = root, copies, cli, []

    def watch(self, scenario):
        scenario.tasks = Watched(self, "tasks", scenario.tasks)
        scenario.dispatches = Watched(self, "dispatches", scenario.dispatches)
        return scenario

    def note(self, reasons, service, verb, arguments, options):
        copy = None
        for reason in reasons:
            assert_well_formed(reason)
            kind = reason.code, verb, *map(shape, reason.commands)
            if reason.commands and (kind not in tried or os.environ.get("STATEMACHINES_TEST_EVERY_REMEDY")):
                tried.add(kind)
                copy = copy or self._copy()
                self.cases.append(Case(reason, service, verb, arguments, options, copy))

    def try_all(self):
        faults = [
            f"after {case.verb}, {case.reason.code} ({case.reason.message}): `{command}` {fault}"
            for case in self.cases
            for command in case.reason.commands
            if (fault := self._try(case, command))
        ]
        assert not faults, "\n".join(faults)

    def _copy(self):
        return shutil.copytree(self.root.parent, self.copies / str(len(self.cases)), symlinks=True)

    def _try(self, case, command):
        os.chdir(self.copies)
        shutil.rmtree(self.root.parent)
        shutil.copytree(case.copy, self.root.parent, symlinks=True)
        os.chdir(self.root)
        with Project.open(self.root) as project:
            reserved = set(reservations(project))
            ran = self.cli("--json", *(word for given in command.argv[1:] for word in fill(project, command, given)))
            if case.reason.code in ABOUT_THE_CALL and ran.exit_code == 0:
                return None
            for _ in range(4):
                if is_gone(project, case):
                    return None
                for dispatch in set(reservations(project)) - reserved:
                    play(project, dispatch)
                    if is_gone(project, case):
                        return None
                    with suppress(Refused):
                        project.tasks.advance(project.dispatches.show(dispatch).task)
        return f"leaves it, and exits {ran.exit_code}: {ran.codes if ran.exit_code else ''}"


class Watched:
    """A service that reports each refusal, and each view that waits for a person."""

    def __init__(self, remedies, name, service):
        self._remedies, self._name, self._service = remedies, name, service

    def __getattr__(self, verb):
        def call(*arguments, **options):
            try:
                result = getattr(self._service, verb)(*arguments, **options)
            except Refused as refusal:
                self._remedies.note(refusal.reasons, self._name, verb, arguments, options)
                raise
            if waiting := getattr(result, "waiting", ()):
                self._remedies.note(waiting, "tasks", "inspect", (result.id,), {})
            return result

        return call


def assert_well_formed(reason):
    """The fix names just the commands that the reason carries, and each says truly who may run it."""
    assert re.findall(r"(?<![.\w/-])statemachines [a-z].*", reason.fix) == [*map(str, reason.commands)], reason
    for command in reason.commands:
        assert (command.by == "person") == (caller_of(command.argv[1:]).name in ("HOST", "PERSON")), reason
        assert set(command.fill) == {"FILE", "PATH", "COMMAND", "TEXT"} & set(command.argv), reason


def shape(command):
    return *command.argv[1:3], *(word for word in command.argv if word.startswith("--"))


def is_gone(project, case):
    try:
        result = getattr(getattr(project, case.service), case.verb)(*case.arguments, **case.options)
        reasons = getattr(result, "waiting", ())
    except Refused as refusal:
        reasons = refusal.reasons
    return not any((reason.code, reason.message) == (case.reason.code, case.reason.message) for reason in reasons)


def reservations(project):
    dispatches = (d for task in project.tasks.list() for d in project.tasks.dispatch_status(task.id))
    return [dispatch.id for dispatch in dispatches if dispatch.state == "RESERVED"]


def fill(project, command, word):
    if word not in command.fill:
        return [word]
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
        earlier = {"supersedes": [receipt.id for receipt in view.receipts], "supersessionReason": "I looked again"}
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
