"""`advance`: takes the steps that the workflow gives, by composing the other verbs."""

from collections.abc import Collection

from attrs import evolve

from statemachines.kernel.errors import Refused
from statemachines.operations.cancellation import stop_if_cancelled
from statemachines.operations.context import Context
from statemachines.operations.declaration import Progress
from statemachines.operations.tasks import baselines, reservations, stages, verifying
from statemachines.operations.tasks.describing import step_of
from statemachines.operations.tasks.endings import settlement
from statemachines.operations.tasks.gathering import facts_of
from statemachines.operations.tasks.lookout import Lookout
from statemachines.operations.tasks.opened import OpenedTask
from statemachines.operations.tasks.opening import commit, open_task
from statemachines.operations.tasks.prompts import launch_of
from statemachines.operations.tasks.reading import view_of_opened
from statemachines.operations.tasks.views import TaskView
from statemachines.tasks.facts import Facts
from statemachines.tasks.machines.dispatch import Cancel
from statemachines.tasks.model import TaskState
from statemachines.tasks.runs import Stand
from statemachines.tasks.task.table import TASK
from statemachines.tasks.vocabulary import Kind, Outcome, Purpose
from statemachines.tasks.workflow.situation import STOPS, Action, NextStep

CLOSING = (Action.RECORD_REVIEW, Action.REPORT, Action.CLOSE)
"""The steps that run nothing and spend nothing."""


def advance(
    context: Context, id: str, on_progress: Progress | None, only: Collection[Action] = tuple(Action)
) -> TaskView:
    taken: list[NextStep] = []
    done: list[str] = []
    lookout = Lookout()
    while True:
        stop_if_cancelled()
        state, opened = open_task(context, id, lookout)
        facts = facts_of(opened)
        may_run = state not in TASK.final and Action.BASELINE in only
        if may_run and baselines.catch_up(context.journal, opened, facts, on_progress):
            continue
        step = step_of(context.journal, state, opened, facts, taken)
        if step.action not in only:
            return view_of_opened(context, state, opened, facts, step)._replace(steps=tuple(done))
        if step.action is Action.REFUSE:
            raise Refused(*step.reasons)
        if step.action in STOPS:
            return stopped_at(context, state, opened, facts, step)._replace(steps=tuple(done))
        try:
            done.append(_take(context, step, state, opened, facts, on_progress) + _why_again(step, taken))
        except Refused as refusal:
            if context.journal.get(TASK, id) == (state, opened.task) or step.action is Action.BASELINE:
                raise Refused(*refusal.reasons, *(() if step.action is Action.BASELINE else step.reasons)) from None
            continue  # another caller moved the task meanwhile
        taken.append(step)


def _take(
    context: Context, step: NextStep, state: TaskState, opened: OpenedTask, facts: Facts, on_progress: Progress | None
) -> str:
    task = opened.task
    match step.action:
        case Action.BASELINE:
            later = baselines.before_a_writer(context.journal, opened, task.write_paths, on_progress).task
            ran = (f"{b.check} {b.trial or b.obstacle}" for b in later.baselines if b.stand is Stand.START)
            return f"took the baseline: {'; '.join(ran)}"
        case Action.VERIFY:
            started = verifying.start_job(context, opened, verifying.Asked(step.target), facts)
            job = verifying.see_through(context, task.id, started, on_progress)
            return f"ran {job.name}: {job.status}"
        case Action.AWAIT_JOB:
            job = verifying.job_wait(context, task.id, step.target, None, on_progress)
            return f"ran {job.name}: {job.status}"
        case Action.WITHDRAW:
            is_review = (attempt := task.attempt(step.target)) and attempt.kind is Kind.REVIEW
            why = "the work has changed" if is_review else "nothing is left to repair"
            commit(context, settlement(opened, step.target, Cancel(f"not launched: {why}")))
            return f"withdrew {step.target}, since {why}"
        case Action.RECORD_WORK if not step.target:
            stages.record_edits(context, opened, facts)
            return "recorded the edits"
        case Action.RECORD_WORK | Action.RECORD_REVIEW:
            stage = Kind.REVIEW if step.action is Action.RECORD_REVIEW else task.work_kind
            stages.record_dispatch(context, opened, stage, step.target, facts.snapshot)
            attempt = task.attempt(step.target)
            return f"recorded the {stage}" + (f": {attempt.verdict}" if attempt and attempt.verdict else "")
        case Action.COMPARE:
            stages.design_compare(context, task.id, task.contract.intake.revises or "", step.target)
            return f"compared {step.target} with {task.contract.intake.revises}"
        case Action.REPORT:
            written = task.report if task.report and task.report.outcome is Outcome.SUCCESS else None
            summary = written.summary if written else task.contract.intake.objective
            file = stages.write_report(context, state, opened, facts, Outcome.SUCCESS, summary)
            return f"wrote {opened.shown(file.path)}"
        case Action.CLOSE:
            stages.close_opened(context, opened, facts)
            return "closed the task"
    return _reserve_next(context, step, opened, facts, on_progress)


def _why_again(step: NextStep, taken: list[NextStep]) -> str:
    repeats = step.action is Action.VERIFY and any(step[:2] == earlier[:2] for earlier in taken[-1:])
    return " (run again, to be sure)" if repeats else ""


def _reserve_next(
    context: Context, step: NextStep, opened: OpenedTask, facts: Facts, on_progress: Progress | None
) -> str:
    kind = Kind.REVIEW if step.action is Action.REVIEW else None
    request = reservations.usual_request(
        opened, kind, Purpose.REPAIR if step.action is Action.REPAIR else Purpose.DELIVERY
    )
    # Two callers who advance at once ask with one key, and get one dispatch.
    keyed = evolve(request, request_key=f"advance-{len(opened.task.attempts) + 1}")
    reservations.reserve_opened(context, opened, keyed, facts, on_progress)
    return f"reserved a {kind or ('worker' if request.purpose is Purpose.DELIVERY else request.purpose)}"


def stopped_at(context: Context, state: TaskState, opened: OpenedTask, facts: Facts, step: NextStep) -> TaskView:
    launch = launch_of(context, opened, step.target, facts) if step.action is Action.LAUNCH else None
    return view_of_opened(context, state, opened, facts, step)._replace(launch=launch)
