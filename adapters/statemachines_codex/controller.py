"""A CER controller for Codex: it takes a plan to CLOSED, or to a question for the user."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from attrs import frozen
from filelock import FileLock, Timeout

from statemachines import Failure, InvalidInput, Project, Reason, Refused, Unavailable
from statemachines.adapter import documents, require
from statemachines.adapter.cer import Charter, attending
from statemachines.adapter.checks import Diff
from statemachines.adapter.workspace import inside
from statemachines_codex import TESTED_VERSION
from statemachines_codex import run as runs
from statemachines_codex.advice import RUN_PLAN, STOP
from statemachines_codex.deciding import Ruling, aimed, decide, retry_checks, take_up_new_checks
from statemachines_codex.moves import briefing, driving, roles
from statemachines_codex.moves.confinement import Confinement
from statemachines_codex.moves.context import Blocked, CycleContext, Progress, own_file, run_id
from statemachines_codex.moves.watching import changed_unwatched
from statemachines_codex.plan import Plan, load_plan
from statemachines_codex.rehearsal import obstacles
from statemachines_codex.rpc import Rejected, ServerLost
from statemachines_codex.rules import drift
from statemachines_codex.rules.model import PlanRun
from statemachines_codex.rules.question import Option
from statemachines_codex.run import ENDED, OPEN, RUN, STOPPING
from statemachines_codex.server import Codex, Server, serve
from statemachines_codex.status import PlanStatus, diff, held_run, status

SERVERS = 3
"""How many servers in a row may be lost before a step is done."""
POLL_SECONDS = 0.2


@frozen
class Controller:
    """Has Codex carry out a plan, as `statemachines codex run` does.

    Cancelling one of its coroutines stops the agent that is writing, and leaves the cycle open to be resumed.
    """

    project: Project
    codex: Codex = Codex()
    on_progress: Callable[[Progress], object] = lambda progress: None

    async def run(self, plan: Plan | Mapping[str, Any], *, close: bool = True, file: Path | None = None) -> PlanStatus:
        """Start a plan or resume it, and return how far it got.

        Args:
            plan: The plan, as a dict with the keys of a plan file.
            close: Whether to close the cycle after the last batch. If not, it stays READY for a longer plan.
            file: The file that the plan was read from. No batch may write to it, and the user's edits to it are not
                counted as a batch's changes.
        """
        root = self.project.workspace.root
        loaded = load_plan(plan, root)
        self.codex.locate()
        held = self.project.journal.find(RUN, run_id(self.project))
        done = held.data.done if held and runs.continues(held.data, loaded) else 0
        require(await asyncio.to_thread(lambda: list(obstacles(self.project, loaded, done))))
        self.project.ensure()
        async with self._alone():
            self._adopt(loaded, inside(root, file.absolute()) if file else None)
            return await self._conduct(may_begin=True, may_close=close)

    async def close(self) -> PlanStatus:
        """Finish the current batch, skip the rest, and close the cycle."""
        held_run(self.project)
        async with self._alone():
            return await self._conduct(may_begin=False, may_close=True)

    async def stop(self) -> PlanStatus:
        """End the cycle unfinished. A controller that is running elsewhere learns of this from the journal."""
        if held_run(self.project).state is not ENDED:
            self._note(runs.AskToStop())
        async with self._alone(patience=3 * self.codex.timeout):
            return await self._conduct(may_begin=False, may_close=False)

    def status(self) -> PlanStatus:
        """Return how far the plan has got, without contacting Codex."""
        return status(self.project)

    def diff(self, batch: int | None = None, files: Sequence[str] = (), page: int = 1, size: int | None = None) -> Diff:
        """Return what one batch has changed, or all of them. A page holds up to `size` characters."""
        return diff(self.project, batch, files, page, size)

    def decide(
        self,
        *answers: str,
        question: str | None = None,
        choice: Option | str | None = None,
        tests: Sequence[str] = (),
        waive: bool = False,
        allow_create: bool = False,
        confirm: Callable[[Reason, Ruling], None] | None = None,
    ) -> PlanStatus:
        """Choose one of a question's options, or answer what the plan leaves open.

        `waive` and `allow_create` stand for choices. `confirm` sees a choice before it is recorded, and may refuse it.
        """
        chosen = {*filter(None, [choice]), *[Option.WAIVE] * waive, *[Option.ALLOW_CREATE] * allow_create}
        if len(chosen) > 1:
            raise InvalidInput.of(f"choice: give one, not {' and '.join(sorted(chosen))}")
        given = {"question": question, "choice": next(iter(chosen), None), "answers": answers, "tests": tuple(tests)}
        ruling = documents.load(Ruling, given, "decision")
        if confirm and ruling.choice:
            asked, ruling = aimed(self.project, ruling)
            confirm(asked, ruling)
        decide(self.project, ruling)
        return self.status()

    def _note(self, event: runs.RunEvent) -> None:
        self.project.journal.send(RUN, run_id(self.project), event)

    def _asked_to_stop(self) -> bool:
        return run_id(self.project) in self.project.journal.ids(RUN, STOPPING)

    def _adopt(self, plan: Plan, file: str | None) -> None:
        finished = self._is_finished(plan)
        with self.project.journal.transaction() as ledger:
            id, new = run_id(self.project), PlanRun(plan=plan, plan_file=file)
            state, run = ledger.find(RUN, id) or ledger.create(RUN, id, new)
            if file and run.writing is not None and plan != run.plan and not changed_unwatched(self.project, file):
                raise Refused(_not_the_users(file))
            if (state is OPEN and (plan, file) != (run.plan, run.plan_file)) or (state is ENDED and not finished):
                ledger.send(RUN, id, runs.Adopt(plan, file))
                if runs.has_other_checks(run, plan):
                    take_up_new_checks(self.project)

    def _is_finished(self, plan: Plan) -> bool:
        """A close vouches for one source. On any other, a new cycle runs the closing checks again."""
        workspace, held = self.project.workspace, self.project.journal.find(RUN, run_id(self.project))
        if not (held and runs.continues(run := held.data, plan) and run.done == len(plan.batches)):
            return False
        if self.status().state != "CLOSED":
            return False
        return workspace.snapshots.take(workspace.root, run.byproducts) == run.snapshot

    @asynccontextmanager
    async def _alone(self, patience: float = 0) -> AsyncIterator[None]:
        """No other `codex run` is working in this folder.

        This holds the folder's lock.
        """
        lock = FileLock(own_file(self.project, ".lock"), blocking=False)
        deadline = time.monotonic() + patience
        while not lock.is_locked:
            try:
                lock.acquire()
            except Timeout:
                if time.monotonic() >= deadline:
                    message = f"another controller is running in {run_id(self.project)}"
                    busy = Reason.mended_by("controller-not-unique", message, "wait for it, or:", STOP, retryable=True)
                    raise Refused(busy) from None
                await asyncio.sleep(POLL_SECONDS)
        try:
            yield
        finally:
            lock.release()

    async def _conduct(self, *, may_begin: bool, may_close: bool) -> PlanStatus:
        """Codex's server does not exit or stop answering three times in a row.

        This drives the cycle. Each server that fails is ended and replaced. That settles every request in doubt: none
        can arrive late.
        """
        if held_run(self.project).state is OPEN:
            retry_checks(self.project)
        losses, done = 0, held_run(self.project).data.done
        while (held := held_run(self.project)).state is not ENDED:
            if held.data.cycle is None and (held.state is STOPPING or not may_begin):
                self._note(runs.End())
            elif held.state is OPEN and self.status().questions:
                break
            else:
                try:
                    async with self._serve(held.data.plan) as (server, confinement):
                        await self._use(server, confinement, may_begin=may_begin, may_close=may_close)
                    if not self._asked_to_stop():
                        break
                except (ServerLost, Rejected) as error:
                    before, done = done, held_run(self.project).data.done
                    if (losses := 1 if done > before else losses + 1) == SERVERS:
                        fix = f"repeat the command; if it stays, try Codex {TESTED_VERSION}"
                        raise Unavailable(Reason("codex-failed", f"codex app-server failed: {error}", fix)) from None
                    self.on_progress(Progress(f"Restarting Codex: {error}", self.status().tokens))
        return self.status()

    @asynccontextmanager
    async def _serve(self, plan: Plan) -> AsyncIterator[tuple[Server, Confinement]]:
        with TemporaryDirectory(prefix="statemachines-", ignore_cleanup_errors=True) as temporary:
            confinement = Confinement(self.project, self.codex, plan, Path(temporary).resolve())
            async with serve(self.codex, self.project.workspace.root, confinement.overrides()) as server:
                yield server, confinement

    async def _use(self, server: Server, confinement: Confinement, *, may_begin: bool, may_close: bool) -> None:
        state, run = held_run(self.project)
        if state is OPEN:
            await server.require_account()
        cycle = await self._cycle(server, run)
        context = CycleContext(self.project, server, cycle, confinement, self.codex.silence, self.on_progress)
        with attending(self.project.workspace, cycle):
            await self._drive(context, may_begin=may_begin, may_close=may_close)

    async def _drive(self, context: CycleContext, *, may_begin: bool, may_close: bool) -> None:
        work = asyncio.create_task(driving.drive(context, may_begin=may_begin, may_close=may_close))
        try:
            while not work.done() and not self._asked_to_stop():
                await asyncio.wait([work], timeout=POLL_SECONDS)
        except asyncio.CancelledError:
            await _end(work)
            with suppress(Failure, ServerLost, Rejected):  # ending the server stops the writer too
                await driving.stand_down(context)
            raise
        finally:
            await _end(work)
            context.note_tokens()
        if self._asked_to_stop():
            await driving.stop(context)
        else:
            with suppress(Blocked):
                work.result()

    async def _cycle(self, server: Server, run: PlanRun) -> str:
        """The run's cycle, started if need be."""
        if run.cycle:
            return run.cycle
        plan, cycles = run.answered_plan, self.project.cycles
        charter = Charter(
            name=plan.name,
            controller=f"statemachines-{secrets.token_hex(6)}",
            listing=await roles.listing(server),
            anchor=drift.anchor(run),
            preflight=briefing.preflight(run, server.root),
            multi_batch=True,  # any plan may grow
            high_risk=plan.high_risk,
            repair_budget=plan.repair_budget,
        )
        with self.project.journal.transaction():
            self._note(runs.Attach(id := cycles.start(charter).id, server.home))
        if run.done:
            text = f"Batches accepted in an earlier cycle are not repeated: {run.done}. A new name starts over."
            self.on_progress(Progress(text, None))
        return id


def _not_the_users(file: str) -> Reason:
    """The plan comes from the user, and was not written or changed by the agents that carry it out."""
    message = f"{file} changed while the executor was writing, so the change may be the executor's"
    return Reason.mended_by("plan-changed", message, "read it, save it again to make it yours, and then:", RUN_PLAN)


async def _end(work: asyncio.Task[None]) -> None:
    work.cancel()
    await asyncio.gather(work, return_exceptions=True)
