"""`statemachines checks` and `prune`."""

from collections.abc import Sequence
from shlex import join
from typing import Any

import click

from statemachines.cli.output import Command, Group, operator_only, show, show_unmet
from statemachines.cli.task_text import columns, progress
from statemachines.kernel.errors import InvalidInput
from statemachines.services.checks import CheckView
from statemachines.services.project import Project


@click.group(cls=Group)
def checks() -> None:
    """List, change and run the project's checks.

    `tests` and each `tests.NAME` are the test suites, which every implementation task must pass.
    """


@checks.command("list")
def list_checks() -> None:
    """Show each check, and the failing tests that are tolerated."""
    with Project.open() as project:
        _show(project.checks.list())


@checks.command()
@click.argument("name", required=False)
@click.argument("command", nargs=-1, metavar="[-- COMMAND ARGS]")
@click.option("--timeout-ms", type=int, metavar="N", help="100 to 7,200,000. Default: 300,000.")
@click.option("--cwd", metavar="FOLDER", help="Where it runs, from the project's root.")
@click.option("--env", multiple=True, metavar="NAME=VALUE", help="A variable to set for it.")
@click.option(
    "--path", "paths", multiple=True, metavar="PATH", help="Run it only for changes here, from the project's root."
)
@click.option("--junit", metavar="FILE", help="The JUnit XML that it writes, from where it runs.")
@click.option("--required/--optional", default=None, help="Whether every task must pass it. A new one is required.")
@click.option("--detected", is_flag=True, help="In place of NAME: pin the test suites that set-up finds now.")
def add(name: str | None, command: tuple[str, ...], env: tuple[str, ...], detected: bool, **options: Any) -> None:
    """(operator) Add a check, or change what is given of one.

    \b
    statemachines checks add lint -- ruff check
    """
    operator_only("checks add")
    if detected == (name is not None):
        raise click.UsageError("give NAME or --detected")
    if malformed := [pair for pair in env if "=" not in pair]:
        raise InvalidInput.of(*(f"--env: {pair} is not NAME=VALUE" for pair in malformed))
    variables = {key: value for key, _, value in (pair.partition("=") for pair in env)}
    with Project.open() as project:
        _show(
            project.checks.detect()
            if name is None
            else project.checks.add(name, command, env=variables or None, **options)
        )


@checks.command()
@click.argument("name")
def remove(name: str) -> None:
    """(operator) Remove a check."""
    operator_only("checks remove")
    with Project.open() as project:
        _show(project.checks.remove(name))


@checks.command()
@click.argument("names", nargs=-1, metavar="[NAME]...")
def run(names: tuple[str, ...]) -> None:
    """Run the required checks, or those named, on the source as it is."""
    with Project.open() as project, progress() as on_progress:
        runs = project.checks.run(names, on_progress)
    rows = (
        (
            r.name,
            r.status,
            f"{r.duration_ms / 1000:.1f} s",
            r.tests or "",
            f"tolerated: {r.tolerated}" if r.tolerated else "",
        )
        for r in runs
    )
    text = columns(rows) or "No check is required."
    if reasons := [reason for each in runs for reason in each.reasons]:
        show_unmet({"checks": runs}, text, reasons)
    show({"checks": runs}, text)


@click.command(cls=Command)
def prune() -> None:
    """Free the file contents and test results that ended work no longer needs. For operators.

    Open tasks keep everything, and the diff of an ended task stays as it is.
    """
    operator_only("prune")
    with Project.open() as project:
        pruned = project.setup.prune()
    show(pruned, f"Freed {pruned.freed_bytes:,} bytes.")


def _show(views: Sequence[CheckView]) -> None:
    rows = []
    for check in views:
        rows.append(
            (check.name, "required" if check.required else "optional", join(check.command or ()) or "no command")
        )
        details = {
            "in": check.cwd,
            "with": join(f"{key}={value}" for key, value in check.env.items()),
            "for changes to": ", ".join(check.paths),
            "reports in": check.junit,
            "at most": check.timeout_ms and f"{check.timeout_ms:,} ms",
        }
        rows += (("", "", f"{words} {detail}") for words, detail in details.items() if detail)
        rows += (("", "", f"tolerates {test}") for test in check.tolerated)
    show({"checks": views}, columns(rows) or "No checks. Add one: statemachines checks add tests -- COMMAND")
