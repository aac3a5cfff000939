"""Making a run's checkout, and giving it an environment. These commands are the user's own, with the network."""

import shlex
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

from attrs import evolve

from statemachines.evidence.wording import listing
from statemachines.kernel.errors import Command, Reason, Unavailable
from statemachines.operations.agents import asking
from statemachines.operations.agents.interface import Agent, Answer, Assignment
from statemachines.operations.tasks.running import folders, worktrees
from statemachines.operations.tasks.running.watching import Watcher
from statemachines.tasks.machines.run import Run, Worktree
from statemachines.workspace.detection.preparation import Step, evident_steps
from statemachines.workspace.logs import log_tail
from statemachines.workspace.order import LOG
from statemachines.workspace.root import Workspace
from statemachines.workspace.runs import run_folder
from statemachines.workspace.sandbox import caches_within
from statemachines.workspace.settings import PROJECT, label

_SHARED_ENVIRONMENTS = ("VIRTUAL_ENV", "CONDA_PREFIX", "UV_PROJECT_ENVIRONMENT")
"""An installer that saw one would point the user's own environment at the worktree."""
_LINES_SHOWN = 12


def place(workspace: Workspace, run: Run, worktree: Worktree, watcher: Watcher) -> None:
    """Git can create the run's worktree."""
    folder = _afresh(workspace, run, "worktree")
    with folders.in_turn(workspace):
        step = Step(worktrees.command_to_make(workspace.root, worktree), workspace.root)
        if fault := _perform(step, folder, watcher):
            raise Unavailable(Reason("worktree-failed", fault, "mend what git objects to"))
    if not Path(run.checkout).is_dir():
        message = f"the last commit has no folder for the project {workspace.root}"
        raise Unavailable(Reason("worktree-failed", message, "commit the project, and start another run"))
    watcher.say(f"Made the branch {worktree.branch} in {worktree.path}")
    if mine := worktrees.uncommitted(workspace.root):
        watcher.say(f"It starts from the last commit, without your changes to {listing(mine)}")


def set_up(workspace: Workspace, run: Run, worktree: Worktree, watcher: Watcher) -> None:
    """The command that prepares a new worktree succeeds, and changes nothing that would be committed."""
    checkout, settings = Path(run.checkout), workspace.settings()
    if settings.setup is None:
        steps = evident_steps(checkout, settings.checks.values())
    else:
        steps = [Step(settings.setup, checkout)] if settings.setup else []
    fix = f'mend that, or give the right command as "setup" in {label(PROJECT)}, where [] is none'
    for step in steps:
        if settings.setup is None and not shutil.which(tool := step.command[0]):
            way = "install it, or change the check that uses it; to see which:", Command.of("checks", "list")
            raise Unavailable(Reason.mended_by("setup-failed", f"the checks need {tool}, which is not installed", *way))
        watcher.say(f"Setting up: {shlex.join(step.command)}")
        caches = caches_within(checkout) if run.crew.confined_as and step.needs_its_cache else {}
        if fault := _perform(step, _afresh(workspace, run, "set-up"), watcher, caches):
            raise Unavailable(Reason("setup-failed", fault, fix))
    if steps and (left := _hide_new_folders(Path(worktree.path))):
        message = f"set-up changed {listing(left)} in {worktree.path}, which would be committed as part of the work"
        raise Unavailable(Reason("setup-failed", message, f"undo it there, and have git ignore it or else {fix}"))


def _hide_new_folders(top: Path) -> list[str]:
    """Has git ignore them, as a virtualenv does for itself. Gives whatever else is uncommitted."""
    for name in worktrees.uncommitted(top):
        if name.endswith("/"):
            with (top / name / ".gitignore").open("a") as rules:
                rules.write("\n*\n")
    return worktrees.uncommitted(top)


def _afresh(workspace: Workspace, run: Run, name: str) -> Path:
    folder = run_folder(workspace, run.id) / name
    asking.stop(folder)
    shutil.rmtree(folder, ignore_errors=True)
    return folder


def _perform(step: Step, folder: Path, watcher: Watcher, variables: Mapping[str, str] = {}) -> str | None:
    """How it failed, if it did. It is attended like an agent, so that nothing of it outlives it or a kill."""

    def work(given: Assignment) -> Answer:
        kept = {name: value for name, value in given.environment.items() if name not in _SHARED_ENVIRONMENTS}
        code = evolve(given, environment={**kept, **variables}).start(step.command, subprocess.DEVNULL).wait()
        return Answer(cut_off=f"exited {code}; see {folder / LOG}\n{log_tail(folder, _LINES_SHOWN)}" if code else None)

    assignment = Assignment(prompt="", checkout=step.folder, folder=folder)
    answer = asking.ask(Agent(work), assignment, watcher.ticker(folder.name, lambda: log_tail(folder, 1)))
    how = f"cannot start: {answer.fault.message}" if answer.fault else answer.cut_off
    return how and f"`{shlex.join(step.command)}` {how}".rstrip()
