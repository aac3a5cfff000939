"""Reserving dispatches."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from attrs import evolve

from statemachines.deferring import deferred
from statemachines.evidence.scope import covers
from statemachines.kernel import codec, documents
from statemachines.kernel.errors import Blank, InvalidInput, Reason, Refused, require
from statemachines.kernel.ledger import Ledger
from statemachines.operations.context import Context
from statemachines.operations.declaration import Document, Progress
from statemachines.operations.tasks import describing
from statemachines.operations.tasks.contracts import refuse_unmeasurable
from statemachines.operations.tasks.gathering import facts_of, ignored_among
from statemachines.operations.tasks.lookout import Lookout
from statemachines.operations.tasks.opened import EVIDENCE, OpenedTask, nonce, now_ms, reference
from statemachines.operations.tasks.opening import commit, open_task
from statemachines.operations.tasks.prompts import launch_of
from statemachines.operations.tasks.repairs import files_to_repair
from statemachines.operations.tasks.views import DispatchView, TaskView
from statemachines.tasks import events
from statemachines.tasks.advice import task_command
from statemachines.tasks.commands import dispatching
from statemachines.tasks.documents.requests import Request, WorkPacket
from statemachines.tasks.documents.roles import role_for
from statemachines.tasks.facts import Evidence, Facts
from statemachines.tasks.machines.dispatch import DISPATCH, Dispatch
from statemachines.tasks.model import Widening
from statemachines.tasks.task import checking
from statemachines.tasks.vocabulary import Kind, Purpose
from statemachines.workspace.paths import paths_from, resolved

if TYPE_CHECKING:
    from statemachines.operations.tasks import baselines, reading
else:
    globals().update(deferred(__package__, "baselines reading"))


class Options(NamedTuple):
    """What makes a request, for a caller who writes none out."""

    kind: Kind | None
    purpose: Purpose | None
    write: Sequence[str]
    cite: Sequence[str]


def reserve(
    context: Context,
    id: str,
    request: Request | Document | None,
    options: Options,
    cwd: Path | None,
    on_progress: Progress | None,
) -> DispatchView:
    if request is not None and any(options):
        raise InvalidInput.of("--request: cannot be combined with --kind, --purpose, --write or --cite")
    asked = None if request is None else documents.load(Request, request, "request")
    _, opened = open_task(context, id, Lookout())
    dispatch = reserve_opened(context, opened, asked or _request_from(opened, options, cwd), None, on_progress)
    return describing.dispatch_view(opened, context.journal.get(DISPATCH, dispatch))


def _request_from(opened: OpenedTask, options: Options, cwd: Path | None) -> Request:
    request, write = (
        usual_request(opened, options.kind, options.purpose or Purpose.DELIVERY),
        opened.as_typed_in(cwd, options.write),
    )
    if write and request.work_packet:
        request = evolve(request, work_packet=evolve(request.work_packet, files=write))
    elif write:
        request = evolve(request, write_paths=write)
    return evolve(
        request, evidence=tuple(reference(opened.workspace.root, file) for file in paths_from(cwd, options.cite))
    )


def dispatch_prompt(context: Context, id: str, dispatch: str) -> str:
    return launch_of(context, open_task(context, id)[1], dispatch).prompt


def reserve_opened(
    context: Context, opened: OpenedTask, request: Request, facts: Facts | None, on_progress: Progress | None
) -> str:
    command = reservation(opened, request, facts)
    if request.kind is Kind.IMPLEMENTATION and any(
        opened.task.contract.settings_of(check).command for check in opened.task.contract.required_checks
    ):
        rehearse_but_for_baselines(context, command)
        paths = resolved(opened.checkout, request.write_paths)
        later = baselines.before_a_writer(context.journal, opened, paths, on_progress)
        command = command if later.task == opened.task else reservation(later, request)
    return commit(context, command)


def rehearse_but_for_baselines(context: Context, command: Callable[[Ledger], object]) -> None:
    """No check is run for a reservation that would be refused anyway."""
    try:
        context.rehearse(command)
    except Refused as refusal:
        require(reason for reason in refusal.reasons if reason.code not in checking.BASELINE_CODES)


def reservation(opened: OpenedTask, request: Request, facts: Facts | None = None) -> Callable[[Ledger], str]:
    """Gathers the facts, and gives the command to run on them."""
    refuse_unmeasurable(request.limits, "request")
    task = opened.task
    cited = opened.adopt([request.evidence] if isinstance(request.evidence, Evidence) else request.evidence or ())
    paths = resolved(opened.checkout, request.write_paths)
    seen = facts or facts_of(opened, cited=cited, snapshot=opened.snapshot(paths))
    packet = request.work_packet
    files = resolved(opened.checkout, packet.files if packet else ())
    seen = evolve(seen, ignored_paths=ignored_among(opened, (*paths, *files)) if seen.snapshot else ())
    repair = request.purpose is Purpose.REPAIR
    unmet = list(_repair_bounded(opened, paths, files)) if repair else []
    id = f"{task.id}-{len(task.attempts) + 1}-{nonce()}"
    new = Dispatch(
        id=id,
        task=task.id,
        kind=request.kind,
        purpose=request.purpose,
        agent=request.agent or role_for(request.kind, request.purpose, task.contract.risk),
        reason=request.reason,
        write_paths=files if repair and request.kind is Kind.IMPLEMENTATION else paths,
        checks=packet.checks if packet else task.contract.required_checks,
        cited=cited,
        handoff_path=f"{EVIDENCE}/handoffs/{id}.md",
        checkout_id=opened.checkout_ids[0],
        contract_hash=task.contract.hash,
        snapshot=seen.snapshot,
    )
    opened.keep_untracked()
    (opened.home / new.handoff_path).parent.mkdir(parents=True, exist_ok=True)
    return lambda ledger: dispatching.reserve(
        ledger,
        new,
        seen,
        key=request.request_key,
        request=codec.digest(documents.dump(request)) if request.request_key else "",
        limits=request.limits,
        now_ms=now_ms(),
        ignores_case=opened.ignores_case,
        former_checkout_id=opened.checkout_ids[1],
        unmet=unmet,
    )


def usual_request(opened: OpenedTask, kind: Kind | None, purpose: Purpose) -> Request:
    task = opened.task
    kind = kind or (Kind.ANALYSIS if purpose is Purpose.QA else task.work_kind)
    if purpose is Purpose.REPAIR:
        files = files_to_repair(opened) if kind is Kind.IMPLEMENTATION else task.contract.intake.analysis_artifacts
        return Request(kind=kind, purpose=purpose, work_packet=WorkPacket(files, task.contract.required_checks))
    return Request(kind=kind, purpose=purpose, write_paths=task.write_paths if kind is Kind.IMPLEMENTATION else ())


def widen(context: Context, id: str, write: Sequence[str], cwd: Path | None, on_progress: Progress | None) -> TaskView:
    _, opened = open_task(context, id)
    commit(context, widening(opened, write, cwd, "they were asked for"))
    if any(baseline.is_usable for baseline in opened.task.baselines):  # the paths may bring earlier edits
        later = opened.again()
        baselines.of_the_last_commit(context.journal, later, later.task.write_paths, on_progress)
    return reading.view_of(context, id)


def widening(opened: OpenedTask, write: Sequence[str], cwd: Path | None, reason: str) -> Callable[[Ledger], None]:
    """Gathers the facts, and gives the command to run on them. Paths that the task has already change nothing."""
    task = opened.task
    paths = resolved(opened.checkout, opened.as_typed_in(cwd, write))
    facts = Facts(None, ignored_paths=ignored_among(opened, paths))
    event = events.Widen(facts, Widening(tuple(path for path in paths if path not in task.write_paths), reason))
    return lambda ledger: dispatching.widen(ledger, task.id, event)


def _repair_bounded(opened: OpenedTask, write_paths: tuple[str, ...], files: tuple[str, ...]) -> Iterator[Reason]:
    """A repair lists exact files in its `workPacket`, and may write no others."""
    named = task_command(opened.task.id, "reserve", "--purpose", "repair", "--write", Blank("PATH"))
    way = "name the files in workPacket.files, or run:", named
    if not files:
        yield Reason.mended_by("repair-unbounded", "the repair has no workPacket with files", named)
        return
    for file in files:
        path = opened.checkout / file
        if os.path.isdir(path) or (re.search("[*?]", file) and not os.path.exists(path)):
            yield Reason.mended_by("repair-unbounded", f"{file} is not one exact file", *way)
    for owned in write_paths:
        if not any(covers(owned, file) for file in files):
            yield Reason.mended_by("repair-unbounded", f"{owned} is not among the work packet's files", *way)
