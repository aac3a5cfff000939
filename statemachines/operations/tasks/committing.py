"""What a DONE task has to say in its commit's proof."""

from collections.abc import Iterator

from attrs import evolve

from statemachines.evidence import tolerance
from statemachines.evidence.checks import DEFAULT_TIMEOUT_MS
from statemachines.evidence.comparison import name_of
from statemachines.evidence.proof import Excused, Reviewer
from statemachines.kernel.errors import Blank, Command, Reason, Refused, require
from statemachines.operations.context import Context
from statemachines.operations.declaration import Progress
from statemachines.operations.proofs import committing
from statemachines.operations.proofs.pull_requests import Remark
from statemachines.operations.proofs.rerunning import Check
from statemachines.operations.proofs.views import Committed
from statemachines.operations.tasks import changes, confining, describing, tallies
from statemachines.operations.tasks.opened import OpenedTask
from statemachines.operations.tasks.opening import open_task
from statemachines.tasks import advice
from statemachines.tasks.documents.intake import Mode
from statemachines.tasks.machines.dispatch import DISPATCH
from statemachines.tasks.model import Task, TaskState
from statemachines.tasks.runs import CheckRun, Waiver
from statemachines.tasks.task.recording import last_approval


def commit(
    context: Context, id: str, message: str | None, on_progress: Progress | None, trust_hooks: bool = False
) -> Committed:
    state, opened = open_task(context, id)
    task = opened.task
    require(_has_a_reviewed_change(state, task))
    change = changes.change_of(state, opened)
    runs = [
        run for name in task.contract.required_checks if (run := task.deciding_run(name, change.after)) and run.passed
    ]
    tolerated = tuple(excused for run in runs for excused in _tolerated(opened, run))
    withheld = {*change.hidden, *changes.unignored(opened, change), *changes.the_users_own(opened, change)}
    finished = committing.Finished(
        "task",
        id,
        task.contract.intake.objective,
        opened.checkout,
        change,
        tuple(_check(task, run, tolerated) for run in runs),
        tuple(_reviewers(opened)),
        tolerated,
        tuple(_remarks(task)),
        task.place.base_commit,
        task.not_source,
        task.write_paths,
        withheld,
        confining.sandbox_of(opened),
        trust_hooks,
    )
    try:
        return committing.commit(opened.workspace.snapshots, finished, message, on_progress)
    except Refused as refusal:
        files = [path for path in changes.files_in(opened, change) if path not in withheld]
        reasons = [_with_its_command(task, files, reason) for reason in refusal.reasons]
        raise Refused(*(_or_trust(id, r) if finished.sandbox and not trust_hooks else r for r in reasons)) from None


def _or_trust(id: str, reason: Reason) -> Reason:
    if reason.code not in ("hook-failed", "message-rejected"):
        return reason
    command = advice.operator_command(id, "commit", "--trust-hooks")
    why = "it ran in the worker's sandbox; if it needs more rights, and you trust the change,"
    other = Reason.mended_by(reason.code, reason.message, why, command)
    return evolve(reason, fix=f"{reason.fix}\n{other.fix}", commands=(*reason.commands, command))


def _with_its_command(task: Task, files: list[str], reason: Reason) -> Reason:
    paths = advice.writing(files)
    review_again = Command.of("task", "start", *paths, "--from-diff", "--", task.contract.intake.objective)
    commands = dict.fromkeys(("hook-changed-content", "head-conflicts", "content-gone"), review_again)
    commands["message-rejected"] = advice.task_command(task.id, "commit", "--message", Blank("TEXT"))
    if reason.code not in commands:
        return reason
    return Reason.mended_by(reason.code, reason.message, f"{reason.fix}:", commands[reason.code])


def _has_a_reviewed_change(state: TaskState, task: Task) -> Iterator[Reason]:
    """Only a task that is DONE, and that changes code, is committed."""
    if state is not TaskState.DONE:
        fix = "start a new task" if state is TaskState.CANCELLED else advice.advance(task.id)
        yield Reason.mended_by("wrong-state", f"{task.id} is {state}, and only a DONE task is committed", fix)
    elif task.mode is not Mode.IMPLEMENT:
        yield Reason("nothing-to-commit", f"an {task.mode} changes no source", "commit its artifacts by hand")


def _check(task: Task, run: CheckRun, tolerated: tuple[Excused, ...]) -> Check:
    job, trial = run.job, run.trial
    settings = evolve(task.contract.settings_of(job.check), command=job.command)
    if job.timeout_ms > (settings.timeout_ms or DEFAULT_TIMEOUT_MS):
        settings = evolve(settings, timeout_ms=job.timeout_ms)
    may_fail = {each.test for each in tolerated if each.check == job.check}
    return Check(job.check, settings, trial.passes if trial and trial.results else None, may_fail)


def _tolerated(opened: OpenedTask, run: CheckRun) -> Iterator[Excused]:
    """A tally names only the first few. The run passed, so any other test that failed in it was tolerated too."""
    if not (run.tally and run.tally.tolerated and run.trial):
        return
    check, named = run.job.check, run.tally.tolerated
    grants: tuple[tolerance.Grant | Waiver, ...] = (
        *tolerance.tolerated(opened.reader, opened.project_id).grants,
        *opened.task.waivers,
    )
    reasons = {test: grant.reason for grant in grants if grant.check == check for test in grant.tests}
    tests = [*named.first]
    if named.count > len(tests):
        observed = tallies.trials_of(opened).observed(run.trial)
        tests += [*map(name_of, observed.failing), *opened.task.waived(check)] if observed else reasons
    yield from (Excused(check, test, reasons.get(test, "tolerated at the time")) for test in dict.fromkeys(tests))


def _reviewers(opened: OpenedTask) -> Iterator[Reviewer]:
    """A review that follows an approval is of the difference, so it rests on that approval."""
    task, subject = opened.task, opened.task.work and opened.task.work.subject
    dispatches = {attempt.id: opened.reader.get(DISPATCH, attempt.id).data for attempt in task.attempts}
    approval, flags = task.review and task.attempt(task.review.dispatch), len(task.flags) or None
    while approval:
        by, earlier = dispatches[approval.id], approval.subject != subject or None
        yield Reviewer(by.agent, by.agent_id, by.usage.model, flags, earlier)
        approval, flags = last_approval(task, [*dispatches.values()][: [*dispatches].index(by.id)]), None
    yield from (Reviewer("external", each.actor) for each in task.current_receipts(subject or "") if each.passes)
    if task.acceptance and task.acceptance.subject == subject:
        yield Reviewer("product-owner")


def _remarks(task: Task) -> Iterator[Remark]:
    yield from (Remark(f"{flag.subject} {flag.meaning}", flag.answer or "") for flag in describing.flag_views(task))
    for finding in task.review.assessment.findings if task.review and task.review.assessment else ():
        if finding.status != "RESOLVED":
            yield Remark(f"{finding.severity} finding, {finding.status}", finding.description)
