"""One cycle on one server: what the controller's steps share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

from attrs import frozen

from statemachines import Project, Reason
from statemachines.adapter.cer import CycleView, Readback, Workspace, Writer
from statemachines.adapter.checks import CheckRunner
from statemachines_codex import run as runs
from statemachines_codex.advice import DECIDE
from statemachines_codex.briefing import listed
from statemachines_codex.run import RUN, PlanRun, RunEvent
from statemachines_codex.server import Server
from statemachines_codex.status import run_id
from statemachines_codex.turns import Turn, TurnEnding, Turns


@frozen
class Progress:
    text: str
    tokens: int | None
    """Used by the cycle so far. None until Codex has reported any."""


class Blocked(Exception):
    """The cycle is BLOCKED, and the journal says why."""


class CycleContext:
    def __init__(
        self, project: Project, server: Server, cycle: str, silence: float, on_progress: Callable[[Progress], object]
    ) -> None:
        self.id = cycle
        self.server = server
        self.cycles, self.batches = project.cycles, project.batches
        self.root, self.snapshots = project.workspace.root, project.workspace.snapshots
        self.checks = CheckRunner(project.workspace, project.workspace.state_dir / "codex" / cycle)
        self._journal, self._run_id = project.journal, run_id(project)
        self.run = self._journal.get(RUN, self._run_id).data
        self._turns = Turns(server, silence)
        self._turns.tokens |= self.run.tokens
        self._on_progress = on_progress

    def view(self) -> CycleView:
        return self.cycles.status(self.id)

    def note(self, event: RunEvent) -> PlanRun:
        self.run = self._journal.send(RUN, self._run_id, event).data
        return self.run

    def note_tokens(self) -> None:
        if self._turns.tokens != self.run.tokens:
            self.note(runs.Spend(dict(self._turns.tokens)))

    @contextmanager
    def together(self) -> Iterator[None]:
        """One commit for all that is recorded inside. Never await in here."""
        before = self.run
        try:
            with self._journal.transaction():
                yield
        except BaseException:
            self.run = before
            raise

    def say(self, text: str) -> None:
        self._on_progress(Progress(text, sum(self._turns.tokens.values()) or None))

    async def take(self, role: str, turn: Turn) -> TurnEnding:
        return await self._turns.take(turn, lambda activity: self.say(f"{role} {activity}"))

    def ask(self, cause: Reason) -> NoReturn:
        """Block the cycle until the user has answered."""
        with self.together():
            self.cycles.ask(self.id, cause.message)
            self.note(runs.Explain(cause))
        raise Blocked

    def changes(self, before: str | None, after: str | None = None) -> tuple[str, ...]:
        return self.snapshots.changed(before or "", after or self.snapshots.take(self.root))

    def note_writes(self) -> None:
        """Pin what a writable turn left. Its thread must be proven stopped."""
        if (run := self.run).writing:
            snapshot = self.snapshots.take(self.root)
            with self.together():
                self.note(runs.Wrote(snapshot, self.changes(run.snapshot, snapshot)))
                self.note_tokens()

    def confirm_zero_write(self, when: str) -> None:
        """Block the cycle if the workspace has changed while no batch was in progress."""
        if changed := self.changes(self.run.snapshot):
            message = f"{listed(changed)} changed {when}, when nothing may write. May the work go on from there?"
            first = "undo what should not stay, and have git ignore what other programs write; then"
            self.ask(Reason.mended_by("zero-write-violated", message, first, DECIDE))

    def stopped(self, how: str = "its server shows no active turn and no background command") -> Readback:
        """The readback of a thread that has just been halted."""
        run = self.run
        workspace = Workspace.CHANGED if run.written else Workspace.UNCHANGED
        return Readback(Writer.STOPPED, workspace, f"{how}; the workspace is at snapshot {run.snapshot}")
