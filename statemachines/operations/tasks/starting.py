"""`start`: an intake, a task and its first dispatch, from a few words."""

import os
import re
import unicodedata
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from attrs import evolve

from statemachines.evidence import holds
from statemachines.evidence.checks import TESTS
from statemachines.evidence.wording import listing
from statemachines.kernel import documents
from statemachines.kernel.errors import InvalidInput, Reason, Refused, require
from statemachines.kernel.ledger import Ledger
from statemachines.operations.context import Context
from statemachines.operations.declaration import Document, Progress
from statemachines.operations.tasks import advancing, changes, contracts
from statemachines.operations.tasks.gathering import ignored_among
from statemachines.operations.tasks.opened import OpenedTask, now_ms
from statemachines.operations.tasks.opening import commit, open_task
from statemachines.operations.tasks.reservations import rehearse_but_for_baselines, reservation
from statemachines.operations.tasks.views import TaskView
from statemachines.tasks.commands import stepping
from statemachines.tasks.documents.requests import Request
from statemachines.tasks.facts import Evidence, Facts
from statemachines.tasks.machines.run import RUN
from statemachines.tasks.model import Task
from statemachines.tasks.task import checking, gates
from statemachines.tasks.task.reserving import outside_source, write_paths_ship
from statemachines.tasks.task.table import TASK
from statemachines.tasks.workflow.situation import Action, NextStep
from statemachines.workspace.paths import resolved


class Wish(NamedTuple):
    objective: str
    write: tuple[str, ...]
    checks: tuple[str, ...]
    fast: bool
    parent: str | None
    checkout: str | os.PathLike[str] | None
    from_diff: bool = False
    max_cost_usd: float | None = None


def start(context: Context, id: str | None, wish: Wish, on_progress: Progress | None) -> TaskView:
    if not (wish.write or wish.from_diff):
        raise InvalidInput.of("write: name the paths that may change, or take the uncommitted edits with --from-diff")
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
    if wish.from_diff:
        return _create_from_edits(context, changes.with_its_edits(opened), files, wish, on_progress)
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
    launch = NextStep(Action.LAUNCH, commit(context, both, opened, *files))
    return advancing.stopped_at(context, *open_task(context, id), facts, launch)


def _create_from_edits(
    context: Context, opened: OpenedTask, files: list[tuple[Evidence, bytes]], wish: Wish, on_progress: Progress | None
) -> TaskView:
    task = opened.task

    def create(ledger: Ledger) -> None:
        stepping.create(ledger, task, wish.parent, now_ms())
        require(holds.in_the_way(ledger, opened.checkout_ids[0], holds.Read(holds.Hold("", task.id))))
        require(gates.unmet([write_paths_ship], task, Facts(None, ignored_paths=ignored)))
        if not task.given:
            raise Refused(_no_edits(task))

    ignored = ignored_among(opened, task.write_paths) if wish.write else ()
    commit(context, create, opened, *files)
    view = advancing.advance(context, task.id, on_progress)
    if not wish.write and task.outset and (secret := opened.changed(task.outset.committed, task.baseline)):
        note = f"left out what looks like a credential, or what git is told to pass over: {listing(secret)}"
        return view._replace(steps=(note, *view.steps))
    return view


def _no_edits(task: Task) -> Reason:
    """With `--from-diff`, there are uncommitted edits that no finished task has already reviewed."""
    if task.place.base_commit is None:
        return Reason("nothing-changed", "there is no commit to compare the source with", "commit its starting state")
    where = f" in {listing(task.write_paths)}" if task.write_paths else ""
    message = f"no uncommitted edit{where} is left to review"
    return Reason("nothing-changed", message, "make the change first, or start without --from-diff")


def _unused_id(context: Context, objective: str) -> str:
    return next(id for id in ids_for(objective) if not is_taken(context, id))


def is_taken(context: Context, id: str) -> bool:
    """A run has its id before its task begins."""
    return context.journal.find(TASK, id) is not None or context.journal.find(RUN, id) is not None


def ids_for(objective: str) -> Iterator[str]:
    plain = unicodedata.normalize("NFKD", objective).encode("ascii", "ignore").decode().lower()
    stem = "-".join(re.findall("[a-z0-9]{1,12}", plain)[:4]) or "task"
    return (stem if number == 1 else f"{stem}-{number}" for number in count(1))
