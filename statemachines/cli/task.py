"""`statemachines task`: one command for each method of `Project.tasks`."""

import os
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from statemachines.cli import task_text as text
from statemachines.cli.output import DOCUMENT, Command, Group, operator_only, show, show_unmet
from statemachines.kernel.errors import InvalidInput, Refused

if TYPE_CHECKING:
    from statemachines.services.task_verbs.views import JobView, TaskView
    from statemachines.services.tasks import Tasks

Callback = Callable[..., None]

reason_option = click.option("--reason", required=True, metavar="TEXT", help="Why, for the history.")
dispatch_option = click.option("--dispatch", required=True, metavar="ID", help="The dispatch.")
job_option = click.option("--job", required=True, metavar="ID", help="The job, as `verify` printed it.")
parent_option = click.option("--parent", metavar="TASK", help="Draw on this task's budget, and hold it open.")
checkout_option = click.option("--checkout", metavar="PATH", help="The worktree to work in. Default: this one.")


@click.group(cls=Group)
def task() -> None:
    """Take a task from INIT to DONE.

    A bug fix is: start, worker, advance, reviewer, advance. The other verbs are the steps that those two compose.
    Verbs marked (operator) refuse to run in an agent's session.
    """


def verb(
    name: str, *, operator: bool = False, needs_id: bool = True, **settings: Any
) -> Callable[[Callback], click.Command]:
    """A command on the project's tasks. Its function takes the service first."""

    def register(function: Callback) -> click.Command:
        @wraps(function)
        def run(**options: Any) -> None:
            from statemachines.services.project import Project

            if operator:
                operator_only(f"task {name}")
            with Project.open() as project:
                try:
                    function(project.tasks, **options)
                except Refused as refusal:
                    refusal.add_note(f"Cannot {name} {options.get('id') or 'the task'}")
                    raise

        with_id = click.option("--id", required=True, metavar="TASK", help="The task.")(run) if needs_id else run
        command: click.Command = task.command(name, **settings)(with_id)
        return command

    return register


class SeveralPaths(Command):
    """Lets `--write` take several paths in a row, as a shell's wildcard gives them."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spread: list[str] = []
        for word in args:
            follows_a_path = len(spread) > 1 and spread[-2] == "--write" and not word.startswith("-")
            spread += ["--write", word] if follows_a_path else [word]
        try:
            return super().parse_args(ctx, spread)
        except click.MissingParameter:  # the last word was the objective
            return super().parse_args(ctx, args)


def show_task(view: "TaskView") -> None:
    show(view, lambda: text.task(view))


def show_job(view: "JobView") -> None:
    if view.reasons:
        show_unmet(view, text.job(view), view.reasons)
    show(view, text.job(view))


def from_here(paths: tuple[str, ...], checkout: str | None = None) -> list[str]:
    """Paths on the command line start at the current folder, unless they are for another checkout."""
    return [path if checkout or not path.strip() else os.path.join(os.getcwd(), path) for path in paths]


@verb("start", needs_id=False, cls=SeveralPaths)
@click.argument("objective")
@click.option("--write", multiple=True, required=True, metavar="PATH...", help="Files or folders that may change.")
@click.option("--check", multiple=True, metavar="NAME", help="A check that must pass, besides the project's.")
@click.option("--fast", is_flag=True, help="It is a ready, local fix: a lighter role and a smaller budget.")
@click.option("--id", metavar="TASK", help="Default: made from the objective.")
@parent_option
@checkout_option
def start(tasks: "Tasks", objective: str, write: tuple[str, ...], check: tuple[str, ...], **options: Any) -> None:
    """Create a task, run its checks on the starting source, and reserve its first worker.

    \b
    statemachines task start "Fix the rounding in totals" --write src/ --fast
    """
    with text.progress() as on_progress:
        paths = from_here(write, options["checkout"])
        view = tasks.start(objective, paths, checks=check, on_progress=on_progress, **options)
    show_task(view)


@verb("advance")
def advance(tasks: "Tasks", id: str) -> None:
    """Take every step that needs no judgement.

    Runs the checks, records stages, reserves a review or a repair, reports and closes. Stops when a worker or a
    person is needed.
    """
    with text.progress() as on_progress:
        view = tasks.advance(id, on_progress)
    show_task(view)


@verb("inspect")
def inspect(tasks: "Tasks", id: str) -> None:
    """Show the state, the budget, each gate and the next commands."""
    show_task(tasks.inspect(id))


@verb("list", needs_id=False)
@click.option("--state", type=click.Choice(["INIT", "WORK", "REVIEW", "DONE", "CANCELLED"]), help="Only these.")
def list_tasks(tasks: "Tasks", state: str | None) -> None:
    """List the project's tasks."""
    found = tasks.list(state)
    show({"tasks": found}, lambda: text.summaries(found))


@verb("init")
@click.option("--intake", required=True, metavar="FILE", help="The intake, which is pinned by its hash.")
@parent_option
@checkout_option
def init(tasks: "Tasks", id: str, intake: str, parent: str | None, checkout: str | None) -> None:
    """Create a task from an intake.

    \b
    {"schemaVersion": 1, "objective": "Fix the rounding", "mode": "implement", "requiredChecks": ["tests"]}
    """
    pinnable = intake != "-" and os.path.isfile(intake) and not intake.startswith("/dev/")
    given = Path(intake) if pinnable else DOCUMENT.convert(intake, None, None)
    if isinstance(given, str):
        raise InvalidInput.of("intake: must be an object, not text")
    show_task(tasks.init(id, given, parent=parent, checkout=checkout))


@verb("reserve", cls=SeveralPaths)
@click.option("--request", type=DOCUMENT, help="The request. Without one, the options below make it.")
@click.option("--kind", type=click.Choice(["implementation", "analysis", "review"]), help="Default: the task's work.")
@click.option("--purpose", type=click.Choice(["delivery", "repair", "qa"]), help="Default: delivery.")
@click.option("--write", multiple=True, metavar="PATH...", help="Default: the paths that the task has had.")
@click.option("--cite", multiple=True, metavar="FILE", help="New evidence for the worker to read.")
def reserve(
    tasks: "Tasks", id: str, request: Any, kind: Any, purpose: Any, write: tuple[str, ...], cite: tuple[str, ...]
) -> None:
    """Spend a slot on a dispatch.

    \b
    {"requestKey": "fix-1", "kind": "implementation", "writePaths": ["src/"], "reason": "One local fix"}
    """
    if click.get_current_context().get_parameter_source("request") is click.core.ParameterSource.DEFAULT:
        request = tasks.usual_request(
            id, kind, purpose or "delivery", write=write, start=Path.cwd(), cite=from_here(cite)
        )
    elif kind or purpose or write or cite:
        raise InvalidInput.of("--request: cannot be combined with --kind, --purpose, --write or --cite")
    with text.progress() as on_progress:
        view = tasks.reserve(id, request, on_progress)
    show(view, text.dispatch(view))


@verb("dispatch-prompt")
@dispatch_option
def dispatch_prompt(tasks: "Tasks", id: str, dispatch: str) -> None:
    """Print what to tell a dispatch's worker."""
    prompt = tasks.dispatch_prompt(id, dispatch)
    show({"prompt": prompt}, prompt.rstrip())


@verb("verify")
@click.option("--name", required=True, metavar="CHECK", help="The check.")
@click.option("--timeout-ms", type=int, metavar="N", help="100 to 7,200,000. Default: the check's own, or 300,000.")
@click.option("--background", is_flag=True, help="Return at once; follow it with job-status or job-wait.")
@click.option("--request-key", metavar="KEY", help="A repeat with this key gives the same job.")
@click.argument("command", nargs=-1, metavar="[-- COMMAND ARGS]")
def verify(tasks: "Tasks", id: str, name: str, command: tuple[str, ...], **options: Any) -> None:
    """Run a check in the task's checkout, with no shell, and record the result."""
    with text.progress() as on_progress:
        view = tasks.verify(id, name, command, on_progress=on_progress, **options)
    show_job(view)


@verb("job-status")
@job_option
def job_status(tasks: "Tasks", id: str, job: str) -> None:
    """Show how a check's job stands."""
    show_job(tasks.job_status(id, job))


@verb("job-wait")
@job_option
@click.option("--timeout-ms", type=click.IntRange(0), metavar="N", help="Stop waiting after this; the job goes on.")
def job_wait(tasks: "Tasks", id: str, job: str, timeout_ms: int | None) -> None:
    """Wait for a check's job to end."""
    with text.progress() as on_progress:
        view = tasks.job_wait(id, job, timeout_ms, on_progress)
    show_job(view)


@verb("record")
@click.option(
    "--stage", required=True, type=click.Choice(["implementation", "analysis", "review", "report", "acceptance"])
)
@click.option("--dispatch", metavar="ID", help="Build the payload from what the journal knows of this dispatch.")
@click.option("--evidence", type=DOCUMENT, help="The payload, written out.")
def record(tasks: "Tasks", id: str, stage: Any, dispatch: str | None, evidence: Any) -> None:
    """Record a stage. Acceptance is for an operator."""
    if stage == "acceptance":
        operator_only("task record --stage acceptance")
    show_task(tasks.record(id, stage, evidence, dispatch=dispatch))


@verb("report")
@click.option("--outcome", required=True, type=click.Choice(["success", "partial", "blocked", "failed"]))
@click.option("--summary", required=True, metavar="TEXT", help="What happened, in a sentence or two.")
def report(tasks: "Tasks", id: str, outcome: str, summary: str) -> None:
    """Write a Markdown report. Success needs current work and a PASS review."""
    file = tasks.report(id, outcome, summary)
    show(file, file.path)


@verb("check")
@click.option("--target", type=click.Choice(["done"]), default="done")
def check(tasks: "Tasks", id: str, target: str) -> None:
    """Give every reason that `close` would give, and change nothing."""
    tasks.check(id)
    show({"id": id, "target": target, "reasons": []}, f"{id} can be closed.")


@verb("close")
def close(tasks: "Tasks", id: str) -> None:
    """Check every gate afresh, and move to DONE."""
    show_task(tasks.close(id))


@verb("diff")
@click.option("--file", multiple=True, metavar="PATH", help="Only this file or folder.")
@click.option("--page", type=int, default=1, metavar="N", help="A long diff comes in pages.")
def diff(tasks: "Tasks", id: str, file: tuple[str, ...], page: int) -> None:
    """Show the task's change: what would ship."""
    found = tasks.diff(id, file, page, start=Path.cwd())
    show(found, lambda: text.diff(found))


@verb("acceptance-status")
def acceptance_status(tasks: "Tasks", id: str) -> None:
    """Show each criterion as PASS, FAIL or UNVERIFIED."""
    criteria = tasks.acceptance_status(id)
    show({"criteria": criteria}, text.columns(criteria) or "The task has required checks only.")


@verb("dispatch-status")
def dispatch_status(tasks: "Tasks", id: str) -> None:
    """Show the task's dispatches."""
    dispatches = tasks.dispatch_status(id)
    show({"id": id, "dispatches": dispatches}, text.dispatches(dispatches) or "Nothing has been reserved.")


@verb("telemetry")
def telemetry(tasks: "Tasks", id: str) -> None:
    """Show the workers' time, tool calls, tokens and cost, keeping unknown apart from zero."""
    totals = tasks.telemetry(id)
    show(totals, text.telemetry(totals))


@verb("ref", needs_id=False)
@click.option("--file", required=True, metavar="PATH", help="A file in the project.")
def ref(tasks: "Tasks", file: str) -> None:
    """Print a file's {path, sha256} reference."""
    found = tasks.ref(*from_here((file,)))
    show(found, text.as_json(found))


@verb("checkpoint")
@reason_option
def checkpoint(tasks: "Tasks", id: str, reason: str) -> None:
    """Note where work stands."""
    show_task(tasks.checkpoint(id, reason))


@verb("resume")
def resume(tasks: "Tasks", id: str) -> None:
    """Show the last checkpoint and what is in flight."""
    show_task(tasks.resume(id))


@verb("bind")
@click.option("--session", required=True, metavar="ID", help="The agent's session.")
def bind(tasks: "Tasks", id: str, session: str) -> None:
    """Hold a session to this task."""
    tasks.bind(id, session)
    show({"id": id, "session": session}, f"Session {session} is bound to {id}.")


@verb("refresh-inputs")
@reason_option
def refresh_inputs(tasks: "Tasks", id: str, reason: str) -> None:
    """Pin the changed intake and sources. Recorded stages become void."""
    show_task(tasks.refresh_inputs(id, reason))


@verb("reclassify")
@click.option("--classification", required=True, type=DOCUMENT, help="The new risk or signals, a reason and evidence.")
def reclassify(tasks: "Tasks", id: str, classification: Any) -> None:
    """Change the task's risk. Recorded stages become void.

    \b
    {"risk": "CONTROLLED", "reason": "It touches saved games", "evidence": "src/store.py writes this field"}
    """
    show_task(tasks.reclassify(id, classification))


@verb("design-compare")
@click.option("--baseline", required=True, metavar="PATH", help="The pinned source that the plan revises.")
@click.option("--file", required=True, metavar="PATH", help="The plan, one of the analysis artifacts.")
def design_compare(tasks: "Tasks", id: str, baseline: str, file: str) -> None:
    """Compare a plan with the source that it revises, for the reviewer."""
    receipt = tasks.design_compare(
        id, *(os.path.abspath(path) if os.path.exists(path) else path for path in (baseline, file))
    )
    show(receipt, text.as_json(receipt))


@verb("export-external")
@click.option("--out", metavar="FILE", help="Default: a new file under .statemachines/evidence/external/.")
def export_external(tasks: "Tasks", id: str, out: str | None) -> None:
    """Write a packet for an external reviewer, with a receipt to fill in."""
    packet = tasks.export_external(id, out and os.path.abspath(out))
    show(packet, "\n".join([packet.path, *packet.notes]))


@verb("import-external", operator=True)
@click.option("--file", required=True, type=DOCUMENT, help="The receipt.")
def import_external(tasks: "Tasks", id: str, file: Any) -> None:
    """(operator) Take in an external reviewer's receipt."""
    show_task(tasks.import_external(id, file))


@verb("accept", operator=True)
@click.option("--statement", required=True, metavar="TEXT", help="The Product Owner's own words.")
def accept(tasks: "Tasks", id: str, statement: str) -> None:
    """(operator) As Product Owner, accept the work and each manual gate."""
    show_task(tasks.accept(id, statement))


@verb("tolerate", operator=True)
@reason_option
@click.option("--test", multiple=True, metavar="NAME", help="Only this test. Default: all that failed at the start.")
def tolerate(tasks: "Tasks", id: str, reason: str, test: tuple[str, ...]) -> None:
    """(operator) Accept the failures that were there at the start, or the loss of those tests."""
    with text.progress() as on_progress:
        view = tasks.tolerate(id, reason, test, on_progress)
    show_task(view)


@verb("skip-baseline", operator=True)
@reason_option
def skip_baseline(tasks: "Tasks", id: str, reason: str) -> None:
    """(operator) Go on without a baseline for the checks that cannot run on the starting source."""
    show_task(tasks.skip_baseline(id, reason))


@verb("adopt-settings", operator=True)
def adopt_settings(tasks: "Tasks", id: str) -> None:
    """(operator) Accept the settings and the policy as they now stand, for the open tasks in this checkout."""
    show_task(tasks.adopt_settings(id))


@verb("recover", operator=True)
@reason_option
def recover(tasks: "Tasks", id: str, reason: str) -> None:
    """(operator) Settle all that is in flight, once its workers have stopped."""
    show_task(tasks.recover(id, reason))


@verb("dispatch-reconcile", operator=True)
@dispatch_option
@click.option("--request", required=True, type=DOCUMENT, help="status (failed or cancelled), reason and reference.")
def dispatch_reconcile(tasks: "Tasks", id: str, dispatch: str, request: Any) -> None:
    """(operator) Settle one dispatch, citing evidence that its worker has stopped."""
    view = tasks.dispatch_reconcile(id, dispatch, request)
    show(view, text.dispatch(view))


def extension(name: str, key: str, summary: str) -> None:
    @verb(name, operator=True, help=f"(operator) {summary}")
    @click.option("--to", type=click.IntRange(1, 100_000), metavar="N", help="The new limit.")
    @click.option("--reason", metavar="TEXT", help="With --to: why. Your words become the reference.")
    @click.option("--request", type=DOCUMENT, help=f"Or in full: previousLimit, {key}, reason and reference.")
    def extend(tasks: "Tasks", id: str, to: int | None, reason: str | None, request: Any) -> None:
        reviews = key == "maxReviews"
        if request is not None and to is None and reason is None:
            show_task((tasks.extend_review if reviews else tasks.extend_dispatch)(id, request))
        elif request is None and to is not None and reason is not None:
            show_task(tasks.extend_to(id, to, reason, reviews=reviews))
        else:
            raise click.UsageError("give --to and --reason, or --request")


extension("extend-dispatch", "maxDispatches", "Raise the limit on dispatches.")
extension("extend-review", "maxReviews", "Raise the limit on review rounds.")


@verb("lift", operator=True)
@click.option("--ceiling", required=True, type=click.Choice(["durationMs", "costUsd"]))
@reason_option
def lift(tasks: "Tasks", id: str, ceiling: str, reason: str) -> None:
    """(operator) Remove the ceiling on time or cost."""
    show_task(tasks.lift(id, ceiling, reason))


@verb("waive-merge", operator=True)
@click.option("--child", required=True, metavar="TASK", help="The child that ran in another worktree.")
@reason_option
def waive_merge(tasks: "Tasks", id: str, child: str, reason: str) -> None:
    """(operator) Let the task close without a child's files exactly as it left them."""
    show_task(tasks.waive_merge(id, child, reason))


@verb("unbind", operator=True)
@click.option("--session", metavar="ID", help="Default: every session that is bound to the task.")
def unbind(tasks: "Tasks", id: str, session: str | None) -> None:
    """(operator) Free the task's sessions."""
    freed = tasks.unbind(id, session)
    show({"id": id, "sessions": freed}, f"Freed {', '.join(freed)}." if freed else f"No session is bound to {id}.")


@verb("cancel", operator=True)
@reason_option
def cancel(tasks: "Tasks", id: str, reason: str) -> None:
    """(operator) End the task without finishing it."""
    show_task(tasks.cancel(id, reason))
