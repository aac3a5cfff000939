"""`statemachines claude`"""

import os
from typing import TYPE_CHECKING

import click

from statemachines.adapter import Caller
from statemachines.adapter.fronts import Group, show, show_unmet
from statemachines.adapter.workspace import Workspace
from statemachines_claude.hook import answer

if TYPE_CHECKING:
    from statemachines_claude.setup.installer import Plan

DRY_RUN = click.option("--dry-run", is_flag=True, help="List the files that would change, and change none.")


@click.group(cls=Group)
def claude() -> None:
    """Make Claude Code follow the rules of tasks.

    Once it is installed, hooks check each tool call, and deny those that would break a rule.
    """


@claude.command()
@click.option(
    "--transport",
    type=click.Choice(["mcp", "command"]),
    help="How hooks reach the guard: an MCP server (faster; a first install's default), or a process each time.",
)
@click.option("--shared", is_flag=True, help="Write files to commit. They block teammates who lack statemachines.")
@DRY_RUN
def install(transport: str | None, shared: bool, dry_run: bool) -> None:
    """Add our hooks, MCP server, agent roles and skill to this project."""
    from statemachines_claude.setup import entries, installer

    workspace = Workspace.find()
    plan = installer.install(workspace, entries.Transport(transport) if transport else None, shared)
    _carry_out(plan, workspace, dry_run, "Start a new Claude Code session here, and ask for a fix.")


@claude.command()
@DRY_RUN
def uninstall(dry_run: bool) -> None:
    """Remove what `install` added. Tasks and their history stay."""
    from statemachines_claude.setup import installer

    workspace = Workspace.find()
    _carry_out(installer.uninstall(workspace), workspace, dry_run, "Sessions started from now on are not guarded.")


@claude.command(caller=Caller.READER)
def doctor() -> None:
    """Test the installation, and report whatever would stop it from working."""
    from statemachines_claude.setup import client, doctor

    workspace = Workspace.find()
    version = client.version()
    result = {"root": str(workspace.root), "clientVersion": version}
    if found := doctor.problems(workspace, version):
        show_unmet(result, "The guard cannot be relied on:", found)
    about_client = f"Claude Code is {version}." if version else "There is no `claude` on PATH to check."
    show(result, f"The guard works in {workspace.root}. {about_client}")


@claude.command()
def hook() -> None:
    """Answer one hook event. Claude Code runs this itself.

    The event comes on standard input. Exit 2 denies the action, with the reasons on standard error.
    """
    raise click.exceptions.Exit(answer())


def _carry_out(plan: "Plan", workspace: Workspace, dry_run: bool, afterwards: str) -> None:
    if not dry_run:
        plan.apply()
    changes = [
        {
            "path": os.path.relpath(change.path, workspace.root),
            "action": "remove" if change.content is None else "write",
        }
        for change in plan.changes
    ]
    lines = [f"  {change['action']:6}  {change['path']}" for change in changes]
    heading = "Nothing to change." if not changes else "Would change:" if dry_run else "Changed:"
    text = "\n".join([heading, *lines, *plan.notes, *([afterwards] if changes and not dry_run else [])])
    show({"dryRun": dry_run, "changes": changes, "notes": plan.notes}, text)
