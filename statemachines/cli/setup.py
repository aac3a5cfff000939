"""`init`, `migrate-execution` and `prune`."""

import shlex
from pathlib import Path

import click

from statemachines.cli.output import Command, show
from statemachines.kernel import codec, errors
from statemachines.kernel.errors import InvalidInput
from statemachines.operations import pruning
from statemachines.operations.declaration import Caller
from statemachines.operations.project import Project
from statemachines.operations.setup import Migration, ProjectView
from statemachines.workspace.root import Workspace


@click.command(cls=Command, caller=Caller.PERSON)
@click.option("--here", is_flag=True, help="Make this folder the project's root, not the top of its repository.")
def init(here: bool) -> None:
    """Set up this project, or give a fresh clone its journal.

    It creates the settings in .statemachines/ and the journal, which is the database of states and history. It makes
    only what is missing, so it is safe to repeat.
    """
    with Project(Workspace(Path.cwd())) if here else Project.open() as project:
        view = project.setup.init()
        missing = {check.name: check.missing_program for check in project.checks.list()}
    show(view, _describe_project(view, missing))


@click.command("migrate-execution", cls=Command, caller=Caller.PERSON)
@click.option("--to", type=click.Choice(["standalone", "compatibility"]), help="The policy to move to.")
@click.option(
    "--model-profile", metavar="NAME", help="With --to, also reset the models to the default profile of this name."
)
@click.option("--rollback", metavar="ID", help="Restore the settings from before that migration.")
@click.option("--dry-run", is_flag=True, help="Show what would change, and change nothing.")
def migrate_execution(to: str | None, model_profile: str | None, rollback: str | None, dry_run: bool) -> None:
    """Switch the project to another policy for its tasks.

    The policy is the set of rules in .statemachines/execution.json. The old settings are backed up, for --rollback. An
    open task keeps the policy that it began with, and cannot advance while the project's differs.
    """
    with Project.open() as project:
        if to and rollback is None:
            migration = project.setup.migrate(to, model_profile=model_profile, dry_run=dry_run)
        elif rollback is not None and to is None and model_profile is None:
            migration = project.setup.rollback(rollback, dry_run=dry_run)
        else:
            raise InvalidInput.of(
                "give either --to POLICY [--model-profile NAME] or --rollback ID",
                fix=errors.Command.of("migrate-execution", "--to", "standalone", "--dry-run", by="person"),
            )
    show(migration, _describe_migration(migration))


@click.command(cls=Command, caller=Caller.PERSON)
def prune() -> None:
    """Free the disk space that finished work no longer needs.

    It deletes saved file contents and test results. Open tasks keep everything, and you can still see the diff of a
    task that has ended. The worktree and branch of an ended `task run` are removed once all their work is merged.
    """
    with Project.open() as project:
        pruned = pruning.prune(project)
    lines = [f"Freed {pruned.freed_bytes:,} bytes.", *(f"Removed {path}" for path in pruned.worktrees)]
    lines += [f"Kept {path}: {why}" for path, why in pruned.kept.items()]
    lines += ["To discard one, with its uncommitted changes: git worktree remove --force PATH"] * bool(pruned.kept)
    show(pruned, "\n".join(lines))


def _describe_project(view: ProjectView, missing_programs: dict[str, str | None]) -> str:
    policy = view.policy
    if policy == "compatibility":
        policy += (
            ": every task needs an external review and the Product Owner's acceptance"
            "\n            to change that: statemachines migrate-execution --to standalone"
        )
    checks = []
    for name, command in view.checks.items():
        check = f"{name} runs: {shlex.join(command)}"
        if program := missing_programs.get(name):
            check += (
                f"\n            {program} was not found, so this check cannot start"
                f"\n            install it, or: statemachines checks add {shlex.quote(name)} -- COMMAND"
            )
        checks.append(check)
    rows = [
        ("journal", view.journal + (" (new, with no history)" if view.journal_created else "")),
        ("settings", view.settings),
        ("policy", policy),
        *(
            ("check", check)
            for check in checks or ["none is pinned; add one: statemachines checks add tests -- COMMAND"]
        ),
    ]
    heading = "Set up" if view.created or view.journal_created else "Already set up:"
    return "\n".join([f"{heading} {view.root}", *(f"  {name:10}{text}" for name, text in rows)])


def _describe_migration(migration: Migration) -> str:
    if not migration.changed:
        return f"The policy is already {migration.policy}. Nothing to change."
    lines = [f"{'Would change' if migration.dry_run else 'Changed'} {' and '.join(migration.changed)}:"]
    for change in migration.changes:
        lines.append(f"  {change.key}: {codec.dumps(change.before).decode()} -> {codec.dumps(change.after).decode()}")
    lines.append("Open tasks keep the policy that they began with, and do not advance while it differs.")
    if migration.backup:
        lines.append(f"To undo it: statemachines migrate-execution --rollback {migration.backup}")
    return "\n".join(lines)
