"""All there is to see of one instance."""

from typing import Any, NamedTuple

from attrs import frozen

from statemachines.cer.machines.batch import BATCH, batch_key
from statemachines.cer.status import CycleView
from statemachines.evidence.tally import Names
from statemachines.kernel import codec
from statemachines.kernel.errors import Failure, Reason, as_failure
from statemachines.kernel.storing import values
from statemachines.kernel.table import state_name
from statemachines.operations.accounts import Account, Made, Step
from statemachines.operations.tasks import changes, describing
from statemachines.operations.tasks.opened import OpenedTask
from statemachines.operations.tasks.views import CriterionView, DispatchView, TaskView, Telemetry
from statemachines.operations.watching import cards, diffs, recorded, runs, verdicts
from statemachines.operations.watching.cards import AnyMachine, Card
from statemachines.operations.watching.diffs import DiffPage, Spot
from statemachines.operations.watching.glance import Glance
from statemachines.operations.watching.index import Key
from statemachines.operations.watching.recorded import Excerpt
from statemachines.operations.watching.runs import Balance, Run, Span
from statemachines.operations.watching.trails import Trail
from statemachines.operations.watching.verdicts import Judgement
from statemachines.tasks.facts import Evidence
from statemachines.tasks.machines.dispatch import CLAIMED, DISPATCH, Dispatch
from statemachines.tasks.machines.job import JOB
from statemachines.tasks.machines.run import RUN
from statemachines.tasks.machines.run import Run as DrivenRun
from statemachines.tasks.model import Task
from statemachines.tasks.task.table import TASK

_RESULT_BYTES = 2**16


class Wanted(NamedTuple):
    """How much of the long lists to read."""

    spot: Spot = Spot()
    all_files: bool = False
    runs: int = 12
    step: int = 0
    """The batch of a cycle's plan whose diff is shown. By default, the last that has one."""


@frozen
class DispatchDetail:
    view: DispatchView
    record: Dispatch
    span: Span


class Writing(NamedTuple):
    file: Evidence
    excerpt: Excerpt | None
    """None if the file is not as it was recorded."""


class ManualGate(NamedTuple):
    id: str
    description: str
    decision: str | None
    """The Product Owner's, on the work as it stands."""


@frozen(kw_only=True)
class TaskDetail:
    card: Card
    view: TaskView
    record: Task
    diff: DiffPage | None
    diff_faults: tuple[Reason, ...]
    results: tuple[Writing, ...]
    account: Writing | None
    """What the last worker said of the work."""
    judgements: tuple[Judgement, ...]
    balances: tuple[Balance, ...]
    criteria: tuple[CriterionView, ...]
    measured: dict[str, str]
    """What was measured for each criterion, even where a person has the last word."""
    manual_gates: tuple[ManualGate, ...]
    decision_is_current: bool
    telemetry: Telemetry
    dispatches: tuple[DispatchDetail, ...]
    runs: tuple[Run, ...]
    run_count: int
    driven: DrivenRun | None
    """Its agents, branch and commit, if `task run` drives it."""


@frozen
class CycleDetail:
    card: Card
    view: CycleView
    batch_ids: dict[str, str]
    """For each batch that its recipient has taken, the id of that instance."""
    results: dict[str, Any]
    """What each batch's recipient reported."""
    account: Account | None
    shown: Step | None
    """The one whose diff this is."""
    diff: DiffPage | None
    diff_faults: tuple[Reason, ...]


@frozen
class InstanceDetail:
    state: str
    data: Any
    task: str | None = None
    """The one that a dispatch or a job belongs to."""
    misfit: tuple[Reason, ...] = ()


def instance_detail(glance: Glance, key: Key, definition: AnyMachine | None, stored_state: str) -> InstanceDetail:
    """As `machine show` gives it. Without a definition that fits, it is as it was last stored."""
    if definition is None:
        return InstanceDetail(stored_state, glance.view.stored(*key))
    try:
        state, data = glance.get(definition, key[1])
    except Failure as failure:
        return InstanceDetail(stored_state, glance.view.stored(*key), misfit=failure.reasons)
    plain = codec.loads(values.encode(definition.data_type, data, loose=True)[0])
    return InstanceDetail(state_name(state), plain, data.task if key[0] in (DISPATCH.name, JOB.name) else None)


def cycle_detail(glance: Glance, id: str, wanted: Wanted) -> CycleDetail:
    view = cards.cycle_view(glance, id)
    keys = {sent.batch_id: batch_key(sent.thread_id, sent.batch_id) for sent in view.batches}
    taken = {batch: found.data for batch, key in keys.items() if (found := glance.find(BATCH, key))}
    results = {id: batch.result for id, batch in taken.items() if batch.result is not None}
    account, diff, diff_faults = glance.account_of(view), None, tuple[Reason, ...]()
    changed = {step.number: step for step in (account.steps if account else ()) if step.made}
    shown = changed.get(wanted.step) or changed.get(max(changed, default=0))
    try:
        diff = diffs.page_of(shown.made, (), wanted.spot, whole=wanted.all_files) if shown and shown.made else None
    except (Failure, OSError) as error:
        diff_faults = as_failure(error).reasons
    card, batch_ids = cards.cycle_card(glance, view, account), {batch: keys[batch] for batch in taken}
    return CycleDetail(card, view, batch_ids, results, account, shown, diff, diff_faults)


def task_detail(
    glance: Glance, id: str, trail: Trail, telemetry: Telemetry, wanted: Wanted, gains: dict[object, Names | None]
) -> TaskDetail:
    state, opened = glance.open(id)
    task, facts = opened.task, cards.facts_for(state, opened)
    view = describing.task_view(glance, state, opened, facts)
    subject = task.work.subject if task.work and state in TASK.final else task.subject(facts)
    judgements = verdicts.judgements(opened, subject)
    dispatches = tuple(_dispatch(glance, dispatch) for dispatch in view.dispatches)
    diff, diff_faults = None, tuple[Reason, ...]()
    try:
        change = changes.change_of(state, opened, None if state in TASK.final else facts.snapshot)
        on_these_lines = (finding for each in judgements if each.current for finding in each.findings)
        is_as_judged = change.after == facts.snapshot
        made = Made(changes.changes_of(opened), change, changes.unignored(opened, change))
        diff = diffs.page_of(made, on_these_lines if is_as_judged else (), wanted.spot, whole=wanted.all_files)
    except (Failure, OSError) as error:
        diff_faults = as_failure(error).reasons
    return TaskDetail(
        card=cards.task_card(glance, opened, view),
        view=view,
        record=task,
        diff=diff,
        diff_faults=diff_faults,
        results=tuple(
            Writing(file, recorded.head(opened, file, _RESULT_BYTES)) for file in recorded.results_of(opened)
        ),
        account=_account(opened, dispatches),
        judgements=tuple(judgements),
        balances=tuple(runs.balances(opened, view, gains)),
        criteria=tuple(describing.criteria_views(state, task, facts)),
        measured={criterion.id: result.detail for criterion, result in task.criteria(facts.snapshot)},
        manual_gates=_manual_gates(task, subject),
        decision_is_current=task.acceptance is not None and task.acceptance.subject == subject,
        telemetry=telemetry,
        dispatches=dispatches,
        runs=tuple(runs.latest(glance, opened, view, trail, wanted.runs)),
        run_count=len(trail.jobs),
        driven=found.data if (found := glance.find(RUN, id)) else None,
    )


def _dispatch(glance: Glance, view: DispatchView) -> DispatchDetail:
    history = glance.view.history(DISPATCH, view.id)
    claimed = next((entry.at for entry in history if entry.state == CLAIMED), None)
    span = Span.of(history, claimed, ended=view.state in DISPATCH.final)
    return DispatchDetail(view, glance.get(DISPATCH, view.id).data, span)


def _account(opened: OpenedTask, dispatches: tuple[DispatchDetail, ...]) -> Writing | None:
    work = (each.record for each in reversed(dispatches) if opened.task.is_work(each.record.kind, each.record.purpose))
    file = next((dispatch.handoff.file for dispatch in work if dispatch.handoff), None)
    return Writing(file, verdicts.words_in(opened, file)) if file else None


def _manual_gates(task: Task, subject: str) -> tuple[ManualGate, ...]:
    intake, given = task.contract.intake, task.acceptance
    described = {gate["id"]: gate.get("description") for gate in intake.manual_gates if isinstance(gate, dict)}
    described |= {criterion.id: criterion.description for criterion in intake.acceptance if criterion.manual}
    decided = {g.id: g.decision for g in given.decision.manual_gates} if given and given.subject == subject else {}
    return tuple(ManualGate(id, str(described.get(id) or ""), decided.get(id)) for id in intake.gates_for_owner)
