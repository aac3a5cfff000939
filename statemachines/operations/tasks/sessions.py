"""Which task an agent's session is working on. A guard asks on every tool call, so a free session loads no task."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from statemachines.kernel import documents
from statemachines.kernel.documents import Text
from statemachines.kernel.errors import InvalidInput, Refused
from statemachines.kernel.ledger import Ledger, Reader
from statemachines.tasks.machines.session import BOUND, SESSION, Bind, Binding, Unbind

if TYPE_CHECKING:
    from statemachines.operations.project import Project
    from statemachines.tasks.machines.dispatch import Dispatch, DispatchState
    from statemachines.tasks.model import Task, TaskState


class InFlight(NamedTuple):
    state: "DispatchState"
    dispatch: "Dispatch"
    checkout: Path
    handoff: Path
    artifacts: tuple[Path, ...]
    """The declared artifacts that its worker may write."""


class Scene(NamedTuple):
    """A bound session's task, and all that is in flight in that task's tree."""

    state: "TaskState"
    task: "Task"
    checkout: Path
    in_flight: tuple[InFlight, ...]


class Sessions:
    def __init__(self, project: "Project") -> None:
        self._project = project

    def bind(self, id: str, session: str) -> None:
        """Hold a session to a task. It can move within that task's tree, and beyond once its own has ended."""
        from statemachines.tasks.advice import task_command
        from statemachines.tasks.commands import stepping
        from statemachines.tasks.machines.budget import BUDGET, Metric
        from statemachines.tasks.task.table import TASK

        def bind(ledger: Ledger) -> None:
            state, task = ledger.get(TASK, id)
            if state in TASK.final:
                raise Refused(stepping.ended(id, state))
            for owner in task.lineage:
                if Metric.COST in ledger.get(BUDGET, owner).data.ceilings:
                    lift = task_command(owner, "lift", "--ceiling", Metric.COST, "--reason", "it cannot be measured")
                    problem = f"{owner}: limits.maxCostUsd cannot be held to, because Claude Code reports no cost"
                    raise InvalidInput.of(problem, fix=f"an operator runs: {lift}")
            current = (ledger.find(SESSION, session) or ledger.create(SESSION, session, Binding())).data
            if current.lineage != task.lineage:
                nearest = _nearest_open(ledger, current)
                ledger.send(SESSION, session, Bind(task.lineage, nearest[1].id if nearest else None))

        documents.load(Text, session, "session")
        self._project.journal.atomically(bind)

    def unbind(self, id: str, session: str | None = None) -> tuple[str, ...]:
        """For an operator: free each session that is bound to the task or a descendant, or only the one named."""
        from statemachines.tasks.task.table import TASK

        journal = self._project.journal
        journal.get(TASK, id)
        bound = journal.list(SESSION, BOUND).items()
        freed = tuple(name for name, (_, held) in bound if id in held.lineage and session in (None, name))
        journal.atomically(lambda ledger: [ledger.send(SESSION, name, Unbind()) for name in freed])
        return freed

    def bound_to(self, session: str) -> str | None:
        """The session's task or, once that has ended, its nearest open ancestor."""
        scene = self.scene(session)
        return scene.task.id if scene else None

    def scene(self, session: str) -> Scene | None:
        """None for a free session. It takes no snapshot, and costs the same however long the history is."""
        with self._project.journal.reading() as reader:
            bound = reader.find(SESSION, session)
            if bound is None or (nearest := _nearest_open(reader, bound.data)) is None:
                return None
            from statemachines.operations.tasks.opened import OpenedTask
            from statemachines.tasks.machines.budget import BUDGET
            from statemachines.tasks.machines.dispatch import DISPATCH
            from statemachines.tasks.task.table import TASK
            from statemachines.tasks.vocabulary import Kind

            state, task = nearest
            sites = {task.id: OpenedTask(self._project.workspace, task, reader)}
            in_flight = []
            for id in reader.get(BUDGET, task.lineage[-1]).data.in_flight:
                at, dispatch = reader.get(DISPATCH, id)
                if dispatch.task not in sites:
                    sites[dispatch.task] = OpenedTask(
                        self._project.workspace, reader.get(TASK, dispatch.task).data, reader
                    )
                opened = sites[dispatch.task]
                declared = opened.task.contract.intake.analysis_artifacts + opened.task.contract.outputs
                artifacts = () if dispatch.kind is Kind.REVIEW else tuple(opened.checkout / path for path in declared)
                in_flight.append(
                    InFlight(at, dispatch, opened.checkout, opened.home / dispatch.handoff_path, artifacts)
                )
        return Scene(state, task, sites[task.id].checkout, tuple(in_flight))


def _nearest_open(reader: Reader, session: Binding) -> "tuple[TaskState, Task] | None":
    if not session.lineage:
        return None
    from statemachines.tasks.task.table import TASK

    return next((found for id in session.lineage if (found := reader.get(TASK, id)).state not in TASK.final), None)
