"""`statemachines codex`."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

import click

from statemachines import Project, Reason
from statemachines.adapter.fronts import DOCUMENT, Group, format_reasons, say, show, show_unmet, wants_json
from statemachines_codex import install as installer
from statemachines_codex.advice import RUN_PLAN
from statemachines_codex.context import Progress
from statemachines_codex.controller import Controller
from statemachines_codex.server import Codex
from statemachines_codex.status import PlanStatus

F = TypeVar("F", bound=Callable[..., None])


def _with_codex(command: F) -> F:
    for option in (
        click.option("--silence", type=float, metavar="SECONDS", help="Give up on a silent turn after this (900)."),
        click.option("--timeout", type=float, metavar="SECONDS", help="Wait this long for Codex to answer (30)."),
        click.option("--codex", "program", metavar="PROGRAM", help="Run this, and not the codex on PATH."),
    ):
        command = option(command)
    return command


@click.group(cls=Group)
def codex() -> None:
    """Drive a CER cycle on Codex threads."""


@codex.command()
@click.argument("plan", type=DOCUMENT)
@click.option("--keep-open", is_flag=True, help="Do not close the cycle, so that batches can be added to the plan.")
@_with_codex
def run(plan: Any, keep_open: bool, **options: Any) -> None:
    """Take PLAN to CLOSED, or resume it. Ctrl-C stops the writer."""
    _conduct(lambda controller: controller.run(plan, close=not keep_open), options)


@codex.command()
def status() -> None:
    """Show where the plan stands, from the journal alone."""
    with Project.open() as project:
        _show(Controller(project).status())


@codex.command()
@click.argument("words", metavar="[ANSWER]...", nargs=-1)
@click.option("--answer", "answers", metavar="TEXT", multiple=True, help="Answer the next open question.")
@click.option("--waive", is_flag=True, help="Accept the batch in hand, with its faults.")
@click.option("--allow-create", is_flag=True, help="Let a thread that has not turned up be created again.")
def decide(words: tuple[str, ...], answers: tuple[str, ...], waive: bool, allow_create: bool) -> None:
    """Answer the open questions, in order. Then run the plan again."""
    with Project.open() as project:
        now = Controller(project).decide(*answers, *words, waive=waive, allow_create=allow_create)
    _show(now, "" if now.reasons else "\nRun the plan again to go on.")


@codex.command()
@_with_codex
def stop(**options: Any) -> None:
    """Stop the writer and end the cycle, from any terminal."""
    _conduct(lambda controller: controller.stop(), options, stopping=True)


@codex.command()
@_with_codex
def close(**options: Any) -> None:
    """Finish the batch in hand, begin no other, and close the cycle."""
    _conduct(lambda controller: controller.close(), options)


@codex.command()
@click.option("--dry-run", is_flag=True, help="Only say what would change.")
def install(dry_run: bool) -> None:
    """Register the MCP server and the CER skill with Codex."""
    done = installer.install(dry_run=dry_run)
    lines = [f"{'Would write' if dry_run else 'Wrote'} {path}" for path in done.changed] or ["Already installed."]
    show(done, "\n".join(lines if dry_run else [*lines, "Start Codex, and write: $statemachines-cer /CER-help"]))


def _conduct(
    act: Callable[[Controller], Coroutine[Any, Any, PlanStatus]], options: dict[str, Any], stopping: bool = False
) -> None:

    chosen = Codex(**{name: value for name, value in options.items() if value is not None})
    with Project.open() as project:
        try:
            now = asyncio.run(act(Controller(project, chosen, _progress)))
        except KeyboardInterrupt:
            say("Interrupted, and the writer has stopped. Run the plan again to resume.", err=True)
            if wants_json():
                _show(Controller(project).status())
            raise click.Abort from None
    if now.reasons:
        show_unmet(now, _text(now), now.reasons)
    if now.state == "STOPPED" and not stopping:
        show_unmet(now, _text(now), [_was_stopped(now)])
    _show(now)


def _was_stopped(now: PlanStatus) -> Reason:
    """The reason to give when a plan's cycle was stopped before it closed."""
    again = "run the plan again, and a new cycle takes the batches that are left:"
    return Reason.mended_by("cycle-stopped", f"{now.name} was stopped before it closed", again, RUN_PLAN)


def _progress(progress: Progress) -> None:
    tokens = f"{progress.tokens:,} tokens" if progress.tokens else ""
    say("\n".join(f"{'' if n else tokens:>17}  {line}" for n, line in enumerate(progress.text.splitlines())), err=True)


def _show(now: PlanStatus, more: str = "") -> None:
    show(now, "\n".join(filter(None, [_text(now), format_reasons(now.reasons)])) + more)


def _text(now: PlanStatus) -> str:
    tokens = f", {now.tokens:,} tokens" if now.tokens else ""
    backlog = [f"Backlog: {entry}" for entry in now.backlog]
    return "\n".join([now.card, f"{now.state}: {now.done} of {now.batches} batches accepted{tokens}", *backlog])
