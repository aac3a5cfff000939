"""Holds a reason to its word: the commands that it names, run on a copy of the journal, get past it."""

import json
import os
import re
from contextlib import chdir, contextmanager, redirect_stdout
from io import BytesIO, StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from statemachines import Journal, Project, Refused
from statemachines.adapter.fronts import caller_of
from statemachines.cli.main import run
from statemachines.kernel.documents import dump
from statemachines.operations.declaration import Caller

WORDS = {"TEXT": "as the user said", "ROLE": "E1"}
STOPPED = {"writer": "stopped", "workspace": "unchanged", "evidence": "looked"}


def only_shows(command):
    """The way on is then a document that only a controller could write, or another cycle's or thread's work."""
    return command.argv[2] in ("status", "show") or "--help" in command.argv


def follow(project, reason, attempt, answers):
    """`attempt` is the function of a ledger that met `reason`. A command gets past it, or leads to the next."""
    named = re.findall(r"\bstatemachines [a-z].*", reason.fix)
    assert named == [str(command) for command in reason.commands], f"{reason} lacks a command that its fix names"
    steps = []
    for command in reason.commands:
        assert (command.by == "person") == (caller_of(command.argv[1:]) is Caller.PERSON), command
        steps.append(command)
        with copy_of(project) as (copy, folder):
            for step in steps:
                head = copy.journal.head()
                with redirect_stdout(StringIO()):
                    exit_code = run(list(filled(step, copy, folder, answers)))
                assert exit_code == 0 if only_shows(step) else copy.journal.head() > head, f"{step} is refused"
            if only_shows(command) or (reason.code, reason.message) not in still_unmet(copy, attempt):
                steps = []
    assert not steps, f"{steps[-1]} does not get past it"


@contextmanager
def copy_of(project):
    project.journal.export(exported := BytesIO())
    with TemporaryDirectory() as folder, patch.dict(os.environ, STATEMACHINES_STORE=f"{folder}/copy.db"):
        Journal.restore(f"{folder}/copy.db", BytesIO(exported.getvalue()))
        with chdir(project.workspace.root), Project.open() as copy:
            yield copy, Path(folder)


def filled(command, project, folder, answers):
    _, group, verb, *options = command.argv
    yield from (group, verb)
    for option, word in zip(["", *options], options, strict=False):
        if word not in command.fill:
            yield word
        elif word != "FILE":
            yield WORDS[word]
        else:
            known = answers(project, options[1]) if group == "cycle" else {"--request": STOPPED}
            (folder / "answer.json").write_text(json.dumps(dump(known.get(f"{verb} {option}") or known[option])))
            yield str(folder / "answer.json")


def still_unmet(project, attempt):
    try:
        project.journal.atomically(attempt)
    except Refused as refusal:
        return [(reason.code, reason.message) for reason in refusal.reasons]
    return []
