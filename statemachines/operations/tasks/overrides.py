"""What only an operator may do: settle what a runtime could not, and change what an agent must not."""

from collections.abc import Sequence
from pathlib import Path

from attrs import astuple, evolve

from statemachines.evidence import custody, tolerance
from statemachines.evidence.wording import listing
from statemachines.kernel import documents
from statemachines.kernel.errors import Command, InvalidInput, Reason, Refused, require
from statemachines.kernel.ledger import Ledger
from statemachines.operations.context import Context
from statemachines.operations.declaration import Document, Progress
from statemachines.operations.tasks import baselines, describing, jobs, reservations, tallies, tolerating
from statemachines.operations.tasks.endings import settlement
from statemachines.operations.tasks.jobs import collect
from statemachines.operations.tasks.opened import OpenedTask, named_by_content, now_ms, task_folder
from statemachines.operations.tasks.opening import commit, dispatch_of, open_task
from statemachines.operations.tasks.reading import view_of
from statemachines.operations.tasks.views import DispatchView, TaskView
from statemachines.tasks import advice, events
from statemachines.tasks.commands import dispatching, limits, stepping
from statemachines.tasks.commands.limits import Room
from statemachines.tasks.documents.requests import DispatchExtension, Reconciliation, ReviewExtension
from statemachines.tasks.facts import Evidence
from statemachines.tasks.machines import budget, dispatch
from statemachines.tasks.machines.budget import BUDGET, Metric
from statemachines.tasks.task.table import TASK
from statemachines.workspace.settings import PROJECT, setting


def make_room(
    context: Context, id: str, room: Room, write: Sequence[str], cancel: Sequence[str], reason: str, cwd: Path | None
) -> TaskView:
    if not any(room):
        raise InvalidInput.of("give --workers, --reviews or --lift", fix=advice.task_command(id, "inspect"))
    opened, words = _still_open(context, id), _in_their_words(id, reason)
    widen = reservations.widening(opened, write, cwd, reason)

    def at_once(ledger: Ledger) -> None:
        unlaunched = [each for each in cancel if ledger.get(dispatch.DISPATCH, each).state is dispatch.RESERVED]
        dispatching.cancel(ledger, unlaunched, "it was never launched")
        limits.make_room(ledger, id, room, reason, words[0], now_ms())
        widen(ledger)

    commit(context, at_once, opened, words)
    return view_of(context, id)


def extend(
    context: Context, id: str, request: object, to: int | None, reason: str | None, *, reviews: bool
) -> TaskView:
    """By a request that cites a file, or to a limit with the operator's words as the reference."""
    kind, (_, opened) = budget.ExtendReviews if reviews else budget.ExtendDispatches, open_task(context, id)
    files, unmet = [], []
    if request is None and to is not None and reason is not None:
        files, now = [_in_their_words(id, reason)], context.journal.get(BUDGET, id).data
        event = kind(now.review_limit if reviews else now.limit, to, reason, files[0][0])
    elif request is not None and to is None and reason is None:
        event = kind(
            *astuple(
                documents.load(ReviewExtension if reviews else DispatchExtension, request, "request"), recurse=False
            )
        )
        event = evolve(event, reference=opened.adopt([event.reference])[0])
        unmet = [evolve(fault, code="bad-extension") for fault in _reference_intact(opened, event.reference)]
    else:
        raise InvalidInput.of("give --to and --reason, or --request")
    commit(context, lambda ledger: stepping.extend(ledger, id, event, unmet), opened, *files)
    return view_of(context, id)


def lift(context: Context, id: str, ceiling: Metric, reason: str) -> TaskView:
    event = budget.Lift(ceiling, reason)
    commit(context, lambda ledger: stepping.extend(ledger, id, event))
    return view_of(context, id)


def dispatch_reconcile(context: Context, id: str, dispatch_id: str, request: Reconciliation | Document) -> DispatchView:
    asked = documents.load(Reconciliation, request, "request")
    _, opened = open_task(context, id)
    dispatch_of(context, id, dispatch_id)
    (reference,) = opened.adopt([asked.reference])
    require(_reference_intact(opened, reference))
    kind = dispatch.ReconcileFailed if asked.status == "failed" else dispatch.ReconcileCancelled
    commit(context, settlement(opened, dispatch_id, kind(asked.reason, reference)))
    return describing.dispatch_view(opened, dispatch_of(context, id, dispatch_id))


def recover(context: Context, id: str, reason: str) -> TaskView:
    words = _in_their_words(id, reason)
    _, opened = open_task(context, id)

    kinds = {
        a.id: dispatch.ReconcileFailed if a.started else dispatch.ReconcileCancelled for a in opened.task.in_flight
    }
    settlements = {each: settlement(opened, each, kind(reason, words[0])) for each, kind in kinds.items()}

    def settle_all(ledger: Ledger) -> None:
        for attempt in ledger.get(TASK, id).data.in_flight:
            if attempt.id in settlements:
                settlements[attempt.id](ledger)

    commit(context, settle_all, opened, words)
    collect(context.journal, opened, stop=True)
    return view_of(context, id)


def tolerate(context: Context, id: str, reason: str, named: Sequence[str], on_progress: Progress | None) -> TaskView:
    journal, opened = context.journal, _still_open(context, id)
    if not opened.task.has_had_a_writer:
        opened = baselines.before_a_writer(journal, opened, opened.task.write_paths or (".",), on_progress)
    waivers = tolerating.waivers(opened, reason, named)

    def grant(ledger: Ledger) -> None:
        stepping.send(ledger, id, events.Tolerate(waivers))
        for waiver in waivers:
            if lasting := tuple(test for test in waiver.tests if test not in tallies.FOR_ONE_TASK):
                tolerance.grant(ledger, opened.project_id, tolerance.Grant(waiver.check, lasting, reason, id))

    if waivers:
        commit(context, grant)
        jobs.recount(journal, opened.again())
    steps = tuple(f"tolerated in {waiver.check}: {listing(waiver.tests)}" for waiver in waivers)
    return view_of(context, id)._replace(steps=steps or ("tolerated nothing: no failure from the start is left",))


def skip_baseline(context: Context, id: str, reason: str) -> TaskView:
    journal, opened = context.journal, _still_open(context, id)
    befores = {check: tallies.before_of(opened, check) for check in opened.task.contract.required_checks}
    lacking = tuple(check for check, before in befores.items() if before is None or before.start is None)
    commit(context, lambda ledger: stepping.send(ledger, id, events.SkipBaseline(lacking, reason)))
    if any(baseline.is_running for baseline in opened.task.baselines):
        jobs.collect(journal, opened, stop=True)
    jobs.recount(journal, opened.again())
    return view_of(context, id)


def adopt_settings(context: Context, id: str) -> TaskView:
    _, opened = open_task(context, id)
    opened.at_home.policy()
    names = [*opened.task.contract.check_settings, *opened.at_home.settings().checks]
    gone = [setting(PROJECT, key) for key in ("requiredChecks", *(f"checks.{name}" for name in names))]

    def adopt(ledger: Ledger) -> None:
        for checkout, now in opened.settings.items():
            keys = tuple({**custody.custody_of(ledger, checkout).trusted, **now, **dict.fromkeys(gone)})
            custody.tell(ledger, checkout, custody.Adopt(keys, now))

    commit(context, adopt)
    return view_of(context, id)


def _still_open(context: Context, id: str) -> OpenedTask:
    state, opened = open_task(context, id)
    if state in TASK.final:
        raise Refused(stepping.ended(id, state))
    return opened


def waive_merge(context: Context, id: str, child: str, reason: str) -> TaskView:
    event = events.WaiveMerge(child, reason)
    commit(context, lambda ledger: stepping.send(ledger, id, event))
    return view_of(context, id)


def _in_their_words(id: str, reason: str) -> tuple[Evidence, bytes]:
    return named_by_content(f"{task_folder(id)}/operator", ".txt", reason + "\n")


def _reference_intact(opened: OpenedTask, reference: Evidence) -> list[Reason]:
    """A file that is cited as evidence exists, and has the hash that is given for it."""
    if opened.sha256(reference.path) == reference.sha256:
        return []
    way = "take a new reference:", Command.of("task", "ref", "--file", reference.path)
    return [Reason.mended_by("evidence-altered", f"{reference.path} is missing or does not have the hash given", *way)]
