"""The rules for every session, whether or not it has a task."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from statemachines import Reason
from statemachines.adapter import Caller, Command, tasks
from statemachines.adapter.workspace import FOLDER, Workspace
from statemachines_claude.calls import TOOL_PREFIX, own_program
from statemachines_claude.guard import settings
from statemachines_claude.guard.decisions import decision_in
from statemachines_claude.guard.places import Target
from statemachines_claude.guard.uses import Actor, Use


def commands_are_for_agents(_: Actor, use: Use) -> Iterator[Reason]:
    """An agent runs only the commands that are meant for agents or change nothing, unless the user approves."""
    for call in use.calls:
        if call.caller not in (Caller.READER, Caller.AGENT) and not decision_in(use):
            message = f"`statemachines {call.name}` is not among the commands that an agent may run"
            command = Command.of(*call.arguments, by="person")
            way = "the user is asked if the main session runs it with Bash, alone; or else"
            unknown = "check its spelling; if it is right,"
            yield Reason.mended_by("operator-only", message, way if call.is_a_decision else unknown, command)


def only_the_user_can_answer(actor: Actor, use: Use) -> Reason | None:
    """Claude Code asks the user for a decision only where no program could answer in the user's place."""
    if (call := decision_in(use)) and (stand_in := next(settings.stand_ins(actor.project.workspace.root), None)):
        command = Command.of(*call.arguments, by="person")
        fact = f"the user cannot be asked here, because {stand_in} could answer in their place"
        return Reason.mended_by("operator-only", fact, "in a terminal of their own,", command)
    return None


def paths_are_not_protected(actor: Actor, use: Use) -> Iterator[Reason]:
    """No agent edits the journal, the settings, stored evidence, another worker's handoff or the guard's own files."""
    for target in use.writes:
        if target.protected_as and not _is_own_evidence(actor, use, target):
            fix = f"leave it to the user; the coordinator's own files go in {FOLDER}/evidence/intake/ and requests/"
            if actor.worker:
                fix = f"leave it alone; your own handoff is {actor.worker.handoff}"
            yield Reason("protected-path", f"{target} is {target.protected_as}", fix)


def task_starts_where_the_session_is(actor: Actor, use: Use) -> Reason | None:
    """A session that has moved to another worktree creates tasks from its shell, since the MCP server stays behind."""
    event, served = use.event, actor.project.workspace
    if event.tool_name != "Bash" and any(call.creates for call in use.calls) and not event.argument("checkout"):
        here = Workspace.find(event.cwd) if os.path.isdir(event.cwd) else served
        if here.root != served.root and here.main_root == served.main_root:
            message = f"this tool works on {served.root}, and the session has moved to {here.root}"
            return Reason("tool-not-allowed", message, "run the statemachines command in the shell instead")
    return None


def edits_are_named(_: Actor, use: Use) -> Reason | None:
    """An agent that hands in uncommitted edits names their files, since the checkout may hold the user's edits too."""
    if any(call.creates and "--from-diff" in call.arguments and not call.values("--write") for call in use.calls):
        message = "with no paths, this would take every uncommitted edit, and some may be the user's own"
        return Reason("tool-not-allowed", message, "repeat it, and name each file of this change in `write` (--write)")
    return None


def checks_stay_in_the_sandbox(actor: Actor, use: Use) -> Reason | None:
    """If Claude Code sandboxes its shell, task commands run from that shell, so that their checks are sandboxed too."""
    event, calls = use.event, [call for call in use.calls if call.may_run_checks]
    if event.tool_name.startswith(TOOL_PREFIX):
        fact = "this tool runs outside the sandbox"
    elif event.tool_input.get("dangerouslyDisableSandbox"):
        fact = "a check may have no more rights than the worker whose code it runs"
    elif any("--background" in call.arguments for call in calls):
        fact = "the sandbox ends a check along with the call that started it"
    else:
        return None
    if not calls or not settings.has_sandbox(actor.project.workspace.root):
        return None
    command = shlex.join([*own_program(), *calls[0].name.split()])
    return Reason("sandbox-required", fact, f"run this with Bash, in the sandbox and the foreground: {command} ...")


RULES = (
    commands_are_for_agents,
    only_the_user_can_answer,
    paths_are_not_protected,
    task_starts_where_the_session_is,
    edits_are_named,
    checks_stay_in_the_sandbox,
)


def _is_own_evidence(actor: Actor, use: Use, target: Target) -> bool:
    if target.evidence is None:
        return False
    if use.event.agent_id and actor.scene:
        return actor.worker is not None and target.path in map(
            _in_real_folder, (actor.worker.handoff, *actor.worker.artifacts)
        )
    if actor.scene is None and target.evidence.startswith("handoffs/"):
        return _is_handoff_of_session(actor, use.event.session_id, target)
    exports = any(call.name == "task export-external" for call in use.calls)  # which never overwrites
    return target.evidence.startswith(("intake/", "requests/", *(["external/"] if exports else [])))


def _in_real_folder(path: Path) -> Path:
    """The folder may lie behind a link. The file itself may not be one."""
    return path.parent.resolve() / path.name


def _is_handoff_of_session(actor: Actor, session: str, target: Target) -> bool:
    """An orchestrator may run a whole session as one worker, having claimed the dispatch under that session's id."""
    dispatch = target.path.stem
    return target.evidence == f"handoffs/{dispatch}.md" and tasks.claimed_in(actor.project, dispatch) == session
