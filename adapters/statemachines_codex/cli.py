"""`statemachines codex`."""

import asyncio
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any, TypeVar

import click

from statemachines import InvalidInput, Project, Reason
from statemachines.adapter import Caller
from statemachines.adapter.fronts import Group, format_reasons, read_document, say, show, show_unmet, wants_json
from statemachines_codex import install as installer
from statemachines_codex import rehearsal
from statemachines_codex.advice import RUN_PLAN
from statemachines_codex.controller import Controller
from statemachines_codex.moves.context import Progress
from statemachines_codex.plan import load_plan
from statemachines_codex.rules.question import Option
from statemachines_codex.server import Codex
from statemachines_codex.status import PlanStatus

F = TypeVar("F", bound=Callable[..., None])

_OPTIONS = {
    Option.GO_ON: "Go on, as the question says.",
    Option.REPAIR: "Have it repaired, adding to the budget if that is spent.",
    Option.TOLERATE: "Accept the failures from the start, until those tests pass.",
    Option.WAIVE: "Accept the faults that the question names, and no others.",
    Option.CONFIRM: "Agree that the batch's objective already held.",
    Option.WIDEN: "Add the paths that the question names to the batch's scope.",
    Option.MORE_TIME: "Double the checks' time limits.",
    Option.ALLOW_CREATE: "Let a thread that has not turned up be created again.",
}


def _with_codex(command: F) -> F:
    for option in (
        click.option(
            "--silence",
            type=float,
            metavar="SECONDS",
            help="Give up on an agent that is silent for this long. Default: 900.",
        ),
        click.option(
            "--timeout", type=float, metavar="SECONDS", help="How long to wait for Codex to answer. Default: 30."
        ),
        click.option("--codex", "program", metavar="PROGRAM", help="The Codex program to run. Default: codex on PATH."),
    ):
        command = option(command)
    return command


@click.group(cls=Group)
def codex() -> None:
    """Have Codex carry out a plan, one checked batch at a time.

    A plan lists batches of work, each with its paths and checks. This is a ready-made controller for the CER protocol:
    it sends each batch to Codex, runs the checks, gets reviews, and asks you when it must.
    """


@codex.command(caller=Caller.READER)
def template() -> None:
    """Print a plan in TOML, with comments, to fill in."""
    text = rehearsal.template()
    show({"template": text}, text.rstrip())


@codex.command()
@click.argument("plan")
@click.option("--keep-open", is_flag=True, help="Do not close the cycle, so that batches can be added to the plan.")
@click.option("--dry-run", is_flag=True, help="Only show what would be done, and what stands in the way.")
@_with_codex
def run(plan: str, keep_open: bool, dry_run: bool, **options: Any) -> None:
    """Carry out a plan, or resume it.

    PLAN is a TOML or JSON file: see `template`. If you must decide something, it exits 1 with the question, which you
    answer with `decide`. Ctrl-C stops the agent that is writing.
    """
    document: Any = read_document(plan)
    if dry_run:
        with Project.open() as project:
            found = rehearsal.rehearse(project, load_plan(document, project.workspace.root))
        if found.reasons:
            show_unmet(found, "\n".join(found.lines), found.reasons)
        show(found, "\n".join(found.lines))
    else:
        file = None if plan == "-" else Path(plan)
        _conduct(lambda controller: controller.run(document, close=not keep_open, file=file), options)


@codex.command(caller=Caller.READER)
def status() -> None:
    """Show how far the plan has got, without contacting Codex."""
    with Project.open() as project:
        _show(Controller(project).status())


@codex.command(caller=Caller.READER)
@click.option("--batch", type=int, metavar="N", help="Only this batch of the plan, counted from 1.")
@click.option("--file", "files", metavar="PATH", multiple=True, help="Only this file or folder.")
@click.option(
    "--page", type=int, default=1, metavar="N", help="Which page, for a diff of more than 100,000 characters."
)
def diff(batch: int | None, files: tuple[str, ...], page: int) -> None:
    """Show what the plan's batches have changed."""
    with Project.open() as project:
        found = Controller(project).diff(batch, [str(Path(file).absolute()) for file in files], page)
    more = f"\nPage {page} of {found.pages}. For the next, add --page {page + 1}." * (page < found.pages)
    show(found, found.patch.removesuffix("\n") + more if found.files else "Nothing has changed.")


def _with_options(command: F) -> F:
    for option, purpose in reversed(_OPTIONS.items()):
        command = click.option(f"--{option}", option.name, is_flag=True, help=purpose)(command)
    return command


@codex.command()
@click.argument("words", metavar="[ANSWER]...", nargs=-1)
@click.option("--question", metavar="ID", help="The question that this is for.")
@_with_options
@click.option(
    "--answer", "answers", metavar="TEXT", multiple=True, help="Your own words, which later batches are told."
)
@click.option("--test", "tests", metavar="NAME", multiple=True, help="With --tolerate: only this test.")
def decide(
    words: tuple[str, ...], question: str | None, answers: tuple[str, ...], tests: tuple[str, ...], **options: bool
) -> None:
    """Answer the question that stopped a run.

    Pass one of the options that the question offers, and then run the plan again. An ANSWER in words is enough only
    where the question is about a gap in the plan.
    """
    if len(chosen := [Option[name] for name, is_given in options.items() if is_given]) > 1:
        raise InvalidInput.of(f"{', '.join(f'--{option}' for option in chosen)}: give one of them")
    with Project.open() as project:
        now = Controller(project).decide(
            *answers, *words, question=question, choice=next(iter(chosen), None), tests=tests
        )
    if now.reasons:
        _show(now)
    else:
        show(now, "Run the plan again to go on.")


@codex.command()
@_with_codex
def stop(**options: Any) -> None:
    """Stop the agent at once, and end the plan unfinished.

    This works from any terminal.
    """
    _conduct(lambda controller: controller.stop(), options, stopping=True)


@codex.command()
@_with_codex
def close(**options: Any) -> None:
    """Finish the current batch, skip the rest, and close the plan's cycle."""
    _conduct(lambda controller: controller.close(), options)


@codex.command()
@click.option("--dry-run", is_flag=True, help="Only say what would change.")
def install(dry_run: bool) -> None:
    """Register our MCP server and the CER skill with Codex."""
    done = installer.install(dry_run=dry_run)
    lines = [f"{'Would write' if dry_run else 'Wrote'} {path}" for path in done.changed] or ["Already installed."]
    show(done, "\n".join(lines if dry_run else [*lines, "Start Codex, and write: $statemachines-cer /CER-help"]))


@codex.command()
@click.option("--dry-run", is_flag=True, help="Only say what would change.")
def uninstall(dry_run: bool) -> None:
    """Take the MCP server and the CER skill out of Codex again."""
    done = installer.uninstall(dry_run=dry_run)
    lines = [f"{'Would take' if dry_run else 'Took'} ours out of {path}" for path in done.changed]
    show(done, "\n".join(lines) or "Nothing is installed.")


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
    """The plan's cycle reaches its close, and is not ended early by `stop`."""
    again = "run the plan again, and a new cycle takes the batches that are left:"
    return Reason.mended_by("cycle-stopped", f"{now.name} was stopped before it closed", again, RUN_PLAN)


def _progress(progress: Progress) -> None:
    tokens = f"{progress.tokens:,} tokens" if progress.tokens else ""
    say("\n".join(f"{'' if n else tokens:>17}  {line}" for n, line in enumerate(progress.text.splitlines())), err=True)


def _show(now: PlanStatus) -> None:
    show(now, "\n".join(filter(None, [_text(now), format_reasons(now.reasons)])))


def _text(now: PlanStatus) -> str:
    states = [result.state for result in now.results]
    counts = [f"{states.count('accepted')} of {now.batches} batches accepted"]
    counts += [f"{states.count(state)} {state}" for state in ("waived", "undone") if state in states]
    counts += [f"{len(now.unmet)} unmet"] * bool(now.unmet) + [f"{now.tokens or 0:,} tokens"] * bool(now.tokens)
    backlog = [f"Backlog: {' '.join(entry.split())}" for entry in now.backlog]
    return "\n".join([now.card, f"{now.state}: {', '.join(counts)}", *backlog])
