"""`statemachines dispatch`: for orchestrators that launch workers themselves."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from statemachines.cli import task_text
from statemachines.cli.output import DOCUMENT, Group, operator_only, show

if TYPE_CHECKING:
    from statemachines.operations.dispatches import Dispatches
    from statemachines.operations.tasks.views import DispatchView

dispatch_option = click.option("--dispatch", "id", required=True, metavar="ID", help="The dispatch.")
reason_option = click.option("--reason", required=True, metavar="TEXT", help="Why, for the history.")
USAGE = "Any of durationMs, toolCalls, tokens, costUsd, model and effort."


@click.group(cls=Group)
def dispatch() -> None:
    """Report on workers that you launch yourself: claim, run the worker, complete.

    Each verb is safe to repeat, exits 0 once the outcome is recorded (even FAILED), and refuses to run in an
    agent's session.
    """


def report(call: "Callable[[Dispatches], DispatchView]") -> None:
    from statemachines.operations.project import Project

    operator_only("dispatch")
    with Project.open() as project:
        view = call(project.dispatches)
    show(view, task_text.dispatch(view))


@dispatch.command()
@dispatch_option
@click.option("--session", required=True, metavar="S", help="Your session.")
@click.option("--tool-use", required=True, metavar="T", help="This invocation, within that session.")
def claim(id: str, session: str, tool_use: str) -> None:
    """Claim a dispatch, just before launching its worker."""
    report(lambda dispatches: dispatches.claim(id, session, tool_use))


@dispatch.command()
@dispatch_option
@click.option("--agent-id", required=True, metavar="A", help="Who did the work. A reviewer must be someone else.")
@click.option("--usage", type=DOCUMENT, help=USAGE)
def complete(id: str, agent_id: str, usage: Any) -> None:
    """The worker has ended. Its handoff decides between COMPLETED and FAILED."""
    report(lambda dispatches: dispatches.complete(id, agent_id, usage))


@dispatch.command()
@dispatch_option
@reason_option
@click.option("--usage", type=DOCUMENT, help=USAGE)
def fail(id: str, reason: str, usage: Any) -> None:
    """The launch or the worker failed."""
    report(lambda dispatches: dispatches.fail(id, reason, usage))


@dispatch.command()
@dispatch_option
@reason_option
def cancel(id: str, reason: str) -> None:
    """Give up a dispatch that was never claimed."""
    report(lambda dispatches: dispatches.cancel(id, reason))


@dispatch.command()
@dispatch_option
@click.option("--usage", required=True, type=DOCUMENT, help="durationMs or costUsd, or both.")
def measure(id: str, usage: Any) -> None:
    """Supply the time or cost of a settled attempt, where it is unknown."""
    report(lambda dispatches: dispatches.measure(id, usage))
