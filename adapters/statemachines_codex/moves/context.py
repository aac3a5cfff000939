"""One cycle on one server: what the controller's moves share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import NoReturn

from attrs import frozen

from statemachines import Project
from statemachines.adapter.cer import CycleView, Readback, Workspace, Writer
from statemachines.adapter.checks import Changes, Examiner, Spares
from statemachines_codex import run as runs
from statemachines_codex.moves.confinement import Confinement
from statemachines_codex.rules.model import PlanRun, Work
from statemachines_codex.rules.question import Asked
from statemachines_codex.run import RUN, RunEvent
from statemachines_codex.server import Server
from statemachines_codex.turns import Turn, TurnEnding, Turns


@frozen
class Progress:
    text: str
    tokens: int | None
    """Used by the cycle so far. None until Codex has reported any."""


class Blocked(Exception):
    """The cycle is BLOCKED, and the journal says why."""


def run_id(project: Project) -> str:
    return project.workspace.root.as_posix()


def own_file(project: Project, suffix: str) -> Path:
    """A file of this root's controller, beside the journal."""
    return project.workspace.state_dir / "codex" / f"{sha256(run_id(project).encode()).hexdigest()[:16]}{suffix}"


def changes_of(project: Project, work: Work) -> Changes:
    return Changes(project.workspace.snapshots, project.workspace.root, work.base_commit, "batch")


class CycleContext:
    def __init__(
        self,
        project: Project,
        server: Server,
        cycle: str,
        confinement: Confinement,
        silence: float,
        on_progress: Callable[[Progress], object],
    ) -> None:
        self.id, self.project, self.server, self.confinement = cycle, project, server, confinement
        self.cycles, self.batches = project.cycles, project.batches
        self.root, self.snapshots = project.workspace.root, project.workspace.snapshots
        self.run = project.journal.get(RUN, run_id(project)).data
        self.project_checks = tuple(self.examiner.required())
        self.spares = Spares(self.root)
        """The ignored files as the writable turn found them."""
        self._turns = Turns(server, silence)
        self._turns.tokens |= self.run.tokens
        self._on_progress = on_progress

    @property
    def examiner(self) -> Examiner:
        return Examiner(self.project, self.id, self.run.byproducts, self.confinement.for_check)

    def view(self) -> CycleView:
        return self.cycles.status(self.id)

    def note(self, event: RunEvent) -> PlanRun:
        self.run = self.project.journal.send(RUN, run_id(self.project), event).data
        return self.run

    def note_tokens(self) -> None:
        if self._turns.tokens != self.run.tokens:
            self.note(runs.Spend(dict(self._turns.tokens)))

    @contextmanager
    def together(self) -> Iterator[None]:
        """One commit for all that is recorded inside. Never await in here."""
        before = self.run
        try:
            with self.project.journal.transaction():
                yield
        except BaseException:
            self.run = before
            raise

    def say(self, text: str) -> None:
        self._on_progress(Progress(text, sum(self._turns.tokens.values()) or None))

    async def take(self, role: str, turn: Turn) -> TurnEnding:
        return await self._turns.take(turn, lambda activity: self.say(f"{role} {activity}"))

    def put(self, question: Asked) -> None:
        """Block the cycle until the user has decided."""
        with self.together():
            self.cycles.put(self.id, question.reason)
            self.note(runs.Ask(question))

    def ask(self, question: Asked) -> NoReturn:
        """The same, from the middle of a move."""
        self.put(question)
        raise Blocked

    def stopped(self, how: str = "its server shows no active turn and no background command") -> Readback:
        """The readback of a thread that has just been halted."""
        run = self.run
        workspace = Workspace.CHANGED if run.work and run.work.written else Workspace.UNCHANGED
        return Readback(Writer.STOPPED, workspace, f"{how}; the workspace is at snapshot {run.snapshot}")
