"""`start`: an intake, a task and its first dispatch, from a few words."""

import os
import re
import unicodedata
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from attrs import evolve

from statemachines.evidence.checks import TESTS
from statemachines.kernel import documents
from statemachines.kernel.errors import Refused, require
from statemachines.kernel.ledger import Ledger
from statemachines.operations.context import Context
from statemachines.operations.declaration import Document, Progress
from statemachines.operations.tasks import advancing, contracts
from statemachines.operations.tasks.opened import now_ms
from statemachines.operations.tasks.opening import commit
from statemachines.operations.tasks.reservations import rehearse_but_for_baselines, reservation, resolved
from statemachines.operations.tasks.views import TaskView
from statemachines.tasks.commands import stepping
from statemachines.tasks.documents.requests import Request
from statemachines.tasks.facts import Facts
from statemachines.tasks.machines.run import RUN
from statemachines.tasks.task import checking
from statemachines.tasks.task.reserving import outside_source
from statemachines.tasks.task.table import TASK
from statemachines.tasks.workflow.situation import Action, NextStep


class Wish(NamedTuple):
    objective: str
    write: tuple[str, ...]
    checks: tuple[str, ...]
    fast: bool
    parent: str | None
    checkout: str | os.PathLike[str] | None
    max_cost_usd: float | None = None


def start(context: Context, id: str | None, wish: Wish, on_progress: Progress | None) -> TaskView:
    objective, required = wish.objective, wish.checks
    request = documents.load(Request, {"kind": "implementation", "writePaths": wish.write}, "request")
    where = contracts.checkout_at(context, wish.checkout)
    request = evolve(request, write_paths=resolved(where, request.write_paths))
    require(outside_source(request.write_paths, str(where)))  # before anything is set up
    context.ensure()
    if not required and TESTS in context.workspace.settings().checks:
        required = (TESTS,)
    intake = {
        "schemaVersion": 1,
        "objective": objective,
        "mode": "implement",
        **({"limits": {"maxCostUsd": wish.max_cost_usd}} if wish.max_cost_usd else {}),
        **({"readiness": "ready", "scope": "local", "target": "fix"} if wish.fast else {}),
        **(
            {"requiredChecks": required}
            if required
            else {"acceptance": [{"id": "objective", "description": objective}]}
        ),
    }
    while True:
        try:
            return _create_and_reserve(
                context, id or _unused_id(context, objective), intake, request, wish, on_progress
            )
        except Refused as refusal:
            if id or refusal.codes != ("already-exists",):  # else another caller took the id that we chose
                raise


def _create_and_reserve(
    context: Context, id: str, intake: Document, request: Request, wish: Wish, on_progress: Progress | None
) -> TaskView:
    opened, *files = contracts.draft(context, id, intake, wish.parent, wish.checkout, request.write_paths)
    facts = Facts(opened.task.baseline)
    reserve = reservation(opened, request, facts)

    def create(ledger: Ledger) -> None:
        stepping.create(ledger, opened.task, wish.parent, now_ms())

    def both(ledger: Ledger) -> str:
        create(ledger)
        return reserve(ledger)

    if checking.awaiting_baseline(opened.task, request.write_paths):
        rehearse_but_for_baselines(context, both)
        commit(context, create, opened, *files)
        return advancing.advance(context, id, on_progress)
    return advancing.stopped_at(context, id, facts, NextStep(Action.LAUNCH, commit(context, both, opened, *files)), [])


def _unused_id(context: Context, objective: str) -> str:
    return next(id for id in ids_for(objective) if not any(context.journal.find(each, id) for each in (TASK, RUN)))


def ids_for(objective: str) -> Iterator[str]:
    plain = unicodedata.normalize("NFKD", objective).encode("ascii", "ignore").decode().lower()
    stem = "-".join(re.findall("[a-z0-9]{1,12}", plain)[:4]) or "task"
    return (stem if number == 1 else f"{stem}-{number}" for number in count(1))
