"""Which tools and paths each agent may use. The task protocol's own rules are the services'."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from statemachines.kernel.errors import InvalidInput, Reason
from statemachines.tasks import advice
from statemachines.workspace.paths import FOLDER, ignores_case, inside
from statemachines.workspace.root import Workspace
from statemachines_claude import layout
from statemachines_claude.calls import Call, Effect, calls_in, is_plain_call, only_reads
from statemachines_claude.events import Event
from statemachines_claude.places import Places, Target, is_clients_note

if TYPE_CHECKING:
    from statemachines.services.project import Project
    from statemachines.services.sessions import InFlight, Scene
    from statemachines.tasks.model import Task

_EDIT_TOOLS = {"Edit": "file_path", "MultiEdit": "file_path", "NotebookEdit": "notebook_path", "Write": "file_path"}
_OTHER_ROUTES = {"EnterWorktree", "RemoteTrigger", "SendMessage", "Skill", "TeamCreate", "Workflow"}


class Use(NamedTuple):
    """A tool use that is about to happen."""

    event: Event
    calls: list[Call]
    writes: list[Target]


def use_of(event: Event, places: Places) -> Use:
    calls = calls_in(event)
    paths = [path for call in calls for path in call.outputs]
    if key := _EDIT_TOOLS.get(event.tool_name):
        paths.append(event.argument(key))
    if not all(path and "\0" not in path for path in paths):
        raise InvalidInput.of(f"the hook event: {event.tool_name} does not name the file that it writes")
    return Use(event, calls, [places.target(os.path.join(event.cwd, os.path.expanduser(path))) for path in paths])


class Actor(NamedTuple):
    """Whoever is using the tool. In a bound session that is the coordinator, unless the event names a subagent."""

    project: "Project"
    scene: "Scene | None" = None
    worker: "InFlight | None" = None

    @property
    def task(self) -> "Task":
        assert self.scene is not None
        return self.scene.task

    @property
    def implements(self) -> bool:
        return self.worker is not None and self.worker.dispatch.kind == "implementation"

    def named(self, id: str) -> "Task | None":
        from statemachines.tasks.task import TASK

        found = self.project.journal.find(TASK, id)
        return found.data if found else None

    def is_in_tree(self, id: str) -> bool:
        return (task := self.named(id)) is not None and task.lineage[-1] == self.task.lineage[-1]


def commands_are_for_agents(_: Actor, use: Use) -> Iterator[Reason]:
    """An agent runs only the task verbs that are not an operator's, and commands that only read."""
    for call in use.calls:
        if call.effect is Effect.OPERATES:
            message = f"`statemachines {call.name}` is not among the commands that an agent may run"
            yield Reason("operator-only", message, f"check its spelling; if it is right, the user runs it: {call}")


def paths_are_not_protected(actor: Actor, use: Use) -> Iterator[Reason]:
    """No agent edits the journal, the settings, captured evidence, another's handoff or the guard's configuration."""
    for target in use.writes:
        if target.protected_as and not _is_own_evidence(actor, use, target):
            fix = f"leave it to the user; the coordinator's own files go in {FOLDER}/evidence/intake/ and requests/"
            if actor.worker:
                fix = f"leave it alone; your own handoff is {actor.worker.handoff}"
            yield Reason("protected-path", f"{target} is {target.protected_as}", fix)


def task_starts_where_the_session_is(actor: Actor, use: Use) -> Reason | None:
    """A task is created in the worktree that the session is in. The MCP server stays where it was started."""
    event, served = use.event, actor.project.workspace
    if event.tool_name != "Bash" and any(call.creates for call in use.calls) and not event.argument("checkout"):
        here = Workspace.find(event.cwd) if os.path.isdir(event.cwd) else served
        if here.root != served.root and here.main_root == served.main_root:
            message = f"this tool works on {served.root}, and the session has moved to {here.root}"
            return Reason("tool-not-allowed", message, "run the statemachines command in the shell instead")
    return None


def worker_is_known(actor: Actor, use: Use) -> Reason | None:
    """A subagent does more than read only while the client's records tie it to a claimed dispatch."""
    if use.event.agent_id and actor.worker is None and not only_reads(use.event):
        message = f"agent {use.event.agent_id} is not the worker of any dispatch in flight for {actor.task.id}"
        return Reason("worker-unknown", message, f"stop; the coordinator goes on with: {advice.advance(actor.task.id)}")
    return None


def starts_no_other_worker(actor: Actor, use: Use) -> Reason | None:
    """Only the coordinator starts a worker, only through a dispatch, and nobody revives one or moves it elsewhere."""
    event = use.event
    is_our_skill = event.tool_name == "Skill" and event.argument("skill") == layout.SKILL_NAME
    if (event.tool_name in _OTHER_ROUTES and not is_our_skill) or (event.is_launch and event.agent_id):
        message = f"{event.tool_name} could run an agent outside the dispatches of {actor.task.id}"
        fix = "say in your handoff what else is needed" if event.agent_id else advice.advance(actor.task.id)
        return Reason("dispatch-required", message, fix)
    return None


def paths_are_owned(actor: Actor, use: Use) -> Iterator[Reason]:
    """A worker writes only its paths, its handoff and its declared artifacts. The coordinator edits no source."""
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
            yield Reason("path-not-owned", message, f"have a worker do it: {advice.advance(actor.task.id)}")


def tool_suits_the_role(actor: Actor, use: Use) -> Reason | None:
    """Only an implementation worker has a free shell and tools that the guard does not know."""
    tool = use.event.tool_name
    is_judged_elsewhere = use.event.is_launch or tool in _EDIT_TOOLS or tool in _OTHER_ROUTES
    if actor.implements or is_judged_elsewhere or is_plain_call(use.event):
        return None
    if tool == "Bash":
        fix = (
            "run one statemachines command per call, with no pipe, redirection, substitution, wildcard, cd or chaining"
        )
    else:
        fix = "use the tools that read, and statemachines' own"
    return Reason("tool-not-allowed", f"on {actor.task.id}, only an implementation worker has free use of {tool}", fix)


def commands_suit_the_role(actor: Actor, use: Use) -> Iterator[Reason]:
    """Workers move no task. Checks are run only by implementers and coordinators, on implementation tasks."""
    for call in use.calls:
        if call.effect is not Effect.MOVES:
            continue
        if use.event.agent_id and not (actor.implements and call.name == "task verify"):
            fix = "finish your handoff; the coordinator takes the next step"
            yield Reason("tool-not-allowed", f"a worker in this role does not run `{call.name}`", fix)
        elif call.name == "task verify":
            for task in filter(None, map(actor.named, call.values("--id"))):
                if task.mode != "implement":
                    message = f"{task.id} is in {task.mode} mode, where no agent runs commands"
                    yield Reason("tool-not-allowed", message, "ask the user to run the check")


def session_stays_in_its_tree(actor: Actor, use: Use) -> Iterator[Reason]:
    """A session leaves its tree of tasks only once its own has ended."""
    for call in use.calls:
        ids = call.values("--parent" if call.creates else "--id")
        strangers = [id for id in ids if not actor.is_in_tree(id) and actor.named(id)]
        if call.effect is Effect.MOVES and (strangers or (call.creates and not ids)):
            id = actor.task.id
            fix = f"finish it: {advice.advance(id)}\nor an operator runs: {advice.task_command(id, 'unbind')}"
            fix += f"\nor make the new task part of it, with --parent {id}" if call.creates else ""
            yield Reason("session-bound", f"this session is working on {id}", fix)


IN_ANY_SESSION = (commands_are_for_agents, paths_are_not_protected, task_starts_where_the_session_is)
IN_A_BOUND_SESSION = (
    *IN_ANY_SESSION,
    worker_is_known,
    starts_no_other_worker,
    paths_are_owned,
    tool_suits_the_role,
    commands_suit_the_role,
    session_stays_in_its_tree,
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
    from statemachines.tasks.dispatch import CLAIMED, DISPATCH

    found = actor.project.journal.find(DISPATCH, target.path.stem)
    is_its_own = found is not None and (found.state, found.data.session) == (CLAIMED, session)
    return is_its_own and target.evidence == f"handoffs/{target.path.stem}.md"


def _owns(worker: "InFlight", target: Path) -> bool:
    from statemachines.evidence.scope import covers

    name = inside(worker.checkout, target)
    if name is None or ".git" in name.lower().split("/"):
        return False
    owned = worker.dispatch.write_paths
    if target in worker.artifacts or any(covers(path, name) for path in owned):
        return True
    return any(covers(path, name, ignore_case=True) for path in owned) and ignores_case(worker.checkout)
