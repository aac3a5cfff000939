"""The further rules for a session that is working on a task."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from statemachines import Reason
from statemachines.adapter import Caller
from statemachines.adapter.sessions import advice
from statemachines.adapter.tasks import InFlight, find_task
from statemachines.adapter.workspace import FOLDER, PROJECT, covers, ignores_case, inside
from statemachines_claude import layout
from statemachines_claude.guard import any_session
from statemachines_claude.guard.lines import doubt_about, only_reads
from statemachines_claude.guard.places import is_clients_note
from statemachines_claude.guard.uses import EDIT_TOOLS, Actor, Use

_OTHER_ROUTES = {"EnterWorktree", "RemoteTrigger", "SendMessage", "Skill", "TeamCreate", "Workflow"}


def worker_is_known(actor: Actor, use: Use) -> Reason | None:
    """A subagent does more than read only if Claude Code's records show that it is the worker of a claimed dispatch."""
    if use.event.agent_id and actor.worker is None and not (only_reads(use.event) or _is_allowed(actor, use)):
        message = f"agent {use.event.agent_id} is not the worker of any dispatch in flight for {actor.task.id}"
        first = "stop; the coordinator goes on with:"
        return Reason.mended_by("worker-unknown", message, first, advice.advance(actor.task.id))
    return None


def starts_no_other_worker(actor: Actor, use: Use) -> Reason | None:
    """Only the main session launches workers, each for a dispatch, and nobody resumes one or moves it elsewhere."""
    event = use.event
    is_our_skill = event.tool_name == "Skill" and event.argument("skill") == layout.SKILL_NAME
    if (event.tool_name in _OTHER_ROUTES and not is_our_skill) or (event.is_launch and event.agent_id):
        message = f"{event.tool_name} could run an agent outside the dispatches of {actor.task.id}"
        fix = "say in your handoff what else is needed" if event.agent_id else advice.advance(actor.task.id)
        return Reason.mended_by("dispatch-required", message, fix)
    return None


def paths_are_owned(actor: Actor, use: Use) -> Iterator[Reason]:
    """A worker edits only its write paths, handoff and declared outputs, and the main session edits no source."""
    for target in use.writes:
        if target.protected_as:
            continue
        if actor.worker and not _owns(actor.worker, target.path):
            dispatch = actor.worker.dispatch
            own = ", ".join(map(str, [*dispatch.write_paths, *actor.worker.artifacts, actor.worker.handoff]))
            fix = f"keep to {own}; if the work needs more, say so in your handoff"
            yield Reason("path-not-owned", f"{target} is not owned by {dispatch.id}", fix)
        elif not use.event.agent_id and not is_clients_note(target.path, use.event.transcript_path):
            message = f"{target} is not the coordinator's to edit while {actor.task.id} is open"
            yield Reason.mended_by("path-not-owned", message, "have a worker do it:", advice.advance(actor.task.id))


def tool_suits_the_role(actor: Actor, use: Use) -> Reason | None:
    """Only an implementer may run any shell command, or use a tool that neither the guard nor the project knows."""
    tool = use.event.tool_name
    is_judged_elsewhere = use.event.is_launch or tool in EDIT_TOOLS or tool in _OTHER_ROUTES
    if actor.implements or is_judged_elsewhere or not (doubt := doubt_about(use.event)) or _is_allowed(actor, use):
        return None
    fix = "use the tools that read, and statemachines' own"
    if tool == "Bash":
        fix = "run only statemachines and commands that read, such as ls, grep, find and git diff; pipes are fine"
    elif tool.startswith("mcp__"):
        fix = f"the user can allow it, by naming it under allowedTools in {FOLDER}/{PROJECT}"
    message = f"on {actor.task.id}, only an implementation worker has free use of {tool}: {doubt}"
    return Reason("tool-not-allowed", message, fix)


def commands_suit_the_role(actor: Actor, use: Use) -> Iterator[Reason]:
    """Workers do not move tasks on, and only implementers and the main session run an implementation's checks."""
    for call in use.calls:
        if call.caller is not Caller.AGENT:
            continue
        if use.event.agent_id and not (actor.implements and call.name == "task verify"):
            fix = "finish your handoff; the coordinator takes the next step"
            yield Reason("tool-not-allowed", f"a worker in this role does not run `{call.name}`", fix)
        elif call.name == "task verify":
            for task in filter(None, (find_task(actor.project, id) for id in call.values("--id"))):
                if task.mode != "implement":
                    message = f"{task.id} is in {task.mode} mode, where no agent runs commands"
                    yield Reason("tool-not-allowed", message, "ask the user to run the check")


def session_stays_in_its_tree(actor: Actor, use: Use) -> Iterator[Reason]:
    """A session takes up an unrelated task only after its own task has ended."""
    for call in use.calls:
        ids = call.values("--parent" if call.creates else "--id")
        trees = {task.lineage[-1] for id in ids if (task := find_task(actor.project, id))}
        if call.caller is Caller.AGENT and (trees - {actor.task.lineage[-1]} or (call.creates and not ids)):
            id = actor.task.id
            ways = ("finish it:", advice.advance(id), "or", advice.operator_command(id, "unbind"))
            as_child = [f"or make the new task part of it, with --parent {id}"] if call.creates else []
            yield Reason.mended_by("session-bound", f"this session is working on {id}", *ways, *as_child)


RULES = (
    *any_session.RULES,
    worker_is_known,
    starts_no_other_worker,
    paths_are_owned,
    tool_suits_the_role,
    commands_suit_the_role,
    session_stays_in_its_tree,
)


def _is_allowed(actor: Actor, use: Use) -> bool:
    """The project names this tool of another MCP server."""
    tool = use.event.tool_name
    is_anothers = tool.startswith("mcp__") and not use.calls
    return is_anothers and any(fnmatchcase(tool, name) for name in actor.project.workspace.settings().allowed_tools)


def _owns(worker: InFlight, target: Path) -> bool:
    name = inside(worker.checkout, target)
    if name is None or ".git" in name.lower().split("/"):
        return False
    owned = worker.dispatch.write_paths
    if target in worker.artifacts or any(covers(path, name) for path in owned):
        return True
    return any(covers(path, name, ignore_case=True) for path in owned) and ignores_case(worker.checkout)
