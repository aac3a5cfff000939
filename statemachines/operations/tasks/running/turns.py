"""A dispatch from its claim to its end, whether we see its agent finish or find it left by a run that was killed."""

import json
import os
import shutil
from collections import deque
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from attrs import evolve

from statemachines.evidence.wording import listing
from statemachines.kernel.errors import InvalidInput, Reason, Refused, Unavailable
from statemachines.operations.agents import asking
from statemachines.operations.agents.interface import Answer, Assignment
from statemachines.operations.agents.roster import Roster
from statemachines.operations.agents.verdicts import assessment_in, verdict_schema
from statemachines.operations.context import Context
from statemachines.operations.declaration import Blocking
from statemachines.operations.tasks import prompts
from statemachines.operations.tasks.dispatches import Dispatches
from statemachines.operations.tasks.opened import EVIDENCE, OpenedTask, now_ms
from statemachines.operations.tasks.opening import open_task
from statemachines.operations.tasks.running import worktrees
from statemachines.operations.tasks.running.watching import Watcher
from statemachines.operations.tasks.views import DispatchView, Launch
from statemachines.tasks import advice
from statemachines.tasks.commands import dispatching, running
from statemachines.tasks.documents import handoff
from statemachines.tasks.facts import Evidence
from statemachines.tasks.machines.budget import BUDGET, Metric
from statemachines.tasks.machines.dispatch import CLAIMED, DISPATCH, RUN_SESSION, Dispatch, shortfall
from statemachines.tasks.machines.run import Run
from statemachines.tasks.vocabulary import Kind, Purpose
from statemachines.workspace import evidence
from statemachines.workspace.runs import run_folder

_TIP = "tip"
_COMPLETE = "Status: COMPLETE\n"
_MOST_QUOTED = 400


class Turns:
    def __init__(self, context: Context, run: Run, watcher: Watcher) -> None:
        self._context, self._run, self._watcher = context, run, watcher
        self._dispatches, self._roster = Dispatches[Blocking](context), Roster(context.workspace)

    def take(self, launch: Launch) -> DispatchView:
        """Raises the agent's fault, if it has one, once the dispatch is settled or waiting again."""
        dispatch = self._context.journal.get(DISPATCH, launch.dispatch).data
        crew, opened = self._run.crew, open_task(self._context, dispatch.task)[1]
        name = crew.worker if dispatch.kind is Kind.IMPLEMENTATION else crew.reviewer
        doing = deque([""], maxlen=1)
        assignment = evolve(self._assignment(opened, dispatch, launch, name), show=doing.append)
        tick, deadline = self._watcher.ticker(name, lambda: doing[0]), running.deadline_ms(opened.reader, opened.task)

        def each_tick(seconds: float) -> None:
            tick(seconds)
            if self._context.journal.get(DISPATCH, dispatch.id).state is not CLAIMED:
                raise Refused(_taken_away(dispatch))
            if deadline is not None and now_ms() > deadline:
                raise Refused(*running.before_the_deadline(opened.reader, opened.task, now_ms()))

        shutil.rmtree(assignment.folder, ignore_errors=True)
        if self._run.worktree and (tip := opened.workspace.snapshots.head(opened.checkout)):
            evidence.write(assignment.folder / _TIP, tip, durable=False)
        try:
            self._dispatches.claim(dispatch.id, RUN_SESSION, name)
            self._watcher.say(f"{name} is {_activity(dispatch)} ({dispatch.id})")
            answer = asking.ask(self._roster.agent(name), assignment, each_tick)
        except BaseException:
            self.settle_left_over()
            raise
        ended = self._settle(dispatch.id, answer)
        if answer.fault:
            raise Unavailable(answer.fault)
        return ended

    def settle_left_over(self) -> None:
        """Work that was finished counts. Whatever else its agent did stays in the checkout, for the next one."""
        opened = open_task(self._context, self._run.id)[1]
        for state, dispatch in (self._context.journal.get(DISPATCH, each.id) for each in opened.task.in_flight):
            if state is CLAIMED and dispatch.session == RUN_SESSION:
                asking.stop(folder := self._folder(dispatch))
                if not asking.has_begun(folder):
                    self._withdraw(opened, dispatch, "its agent was never started")
                elif answer := asking.kept_answer(folder):
                    self._settle(dispatch.id, answer)
                else:
                    written = evidence.read(opened.home, dispatch.handoff_path, handoff.MAX_BYTES) or b""
                    finished = _status_in(written) == "COMPLETE"
                    self._settle(dispatch.id, Answer(cut_off=None if finished else "it was interrupted, and stopped"))

    def came_to_nothing(self, ended: DispatchView) -> bool:
        """A worker that is cut off after some edits has still made progress."""
        dispatch = self._context.journal.get(DISPATCH, ended.id).data
        has_edited = dispatch.kind is Kind.IMPLEMENTATION and dispatch.final_snapshot != dispatch.snapshot
        return bool(ended.diagnosis) and not has_edited

    def last_words(self) -> str:
        """What the worker reported, if no other agent has come after it."""
        opened = open_task(self._context, self._run.id)[1]
        if not (attempts := opened.task.attempts) or attempts[-1].kind is not Kind.IMPLEMENTATION:
            return ""
        path = self._context.journal.get(DISPATCH, attempts[-1].id).data.handoff_path
        with suppress(InvalidInput):  # too large, or not a file
            report = (evidence.read(opened.home, path, handoff.MAX_BYTES) or b"").decode(errors="replace")
            return _ending(report.removeprefix(_COMPLETE))
        return ""

    def _assignment(self, opened: OpenedTask, dispatch: Dispatch, launch: Launch, name: str) -> Assignment:
        answers = not self._roster.agent(name).writes_handoff
        budgets = (opened.reader.get(BUDGET, id).data for id in opened.task.lineage)
        left = [b.ceilings[Metric.COST] - b.used.get(Metric.COST, 0) for b in budgets if Metric.COST in b.ceilings]
        flags = [flag.id for flag in opened.task.flags]
        return Assignment(
            prompt=prompts.for_an_answer(self._context, opened, dispatch) if answers else launch.prompt,
            checkout=opened.checkout,
            folder=self._folder(dispatch),
            write=dispatch.write_paths if dispatch.kind is Kind.IMPLEMENTATION else (),
            read=(opened.home / EVIDENCE,),
            schema=verdict_schema(flags) if dispatch.kind is Kind.REVIEW else None,
            rights=self._roster.rights(name, self._run.crew.network),
            model=self._roster.settings(name).model,
            route=launch.requested,
            max_cost_usd=min(left, default=None),
        )

    def _settle(self, id: str, answer: Answer) -> DispatchView:
        dispatch = self._context.journal.get(DISPATCH, id).data
        opened = open_task(self._context, dispatch.task)[1]
        if answer.fault and answer.usage.get("toolCalls") == 0 and not answer.usage.get("tokens"):
            self._withdraw(opened, dispatch, answer.fault.message)
            return self._dispatches.show(id)
        if self._run.worktree and (tip := evidence.read(self._folder(dispatch), _TIP)):
            worktrees.uncommit(self._run.worktree, tip.decode())
        if answer.cut_off and self._run.crew.confined_as:
            _remove_mount_points(opened, dispatch)
        meddled = () if dispatch.kind is Kind.IMPLEMENTATION else opened.changed(dispatch.snapshot, opened.snapshot())
        void = f"its review is void, because {listing(meddled)} changed meanwhile" if meddled else None
        worker, reply = f"{dispatch.tool_use}:{id}", _as_handoff(dispatch, answer)
        cut_off = answer.fault.message if answer.fault else answer.cut_off or void or _no_verdict(dispatch, reply)
        ended = self._dispatches.complete(id, worker, answer.usage, cut_off=cut_off, reply=reply)
        if meddled and dispatch.snapshot and self._run.worktree:
            self._put_back(opened, dispatch, dispatch.snapshot, meddled)
        self._watcher.say(f"{dispatch.tool_use} {_outcome(ended)}")
        return ended

    def _withdraw(self, opened: OpenedTask, dispatch: Dispatch, why: str) -> None:
        settings = opened.settings
        self._context.journal.atomically(lambda ledger: dispatching.withdraw(ledger, dispatch.id, why, settings))

    def _put_back(self, opened: OpenedTask, dispatch: Dispatch, snapshot: str, paths: tuple[str, ...]) -> None:
        """A reviewer's edit must not become the work. It is moved aside, in case it was really a person's."""
        aside = self._folder(dispatch) / "edits"
        with TemporaryDirectory(prefix="statemachines-") as copy:
            opened.workspace.snapshots.restore(snapshot, Path(copy), opened.checkout)
            for source, target in ((opened.checkout, aside), (Path(copy), opened.checkout)):
                for path in (path for path in paths if os.path.lexists(source / path)):
                    (target / path).parent.mkdir(parents=True, exist_ok=True)
                    shutil.move(source / path, target / path)
        self._watcher.say(f"Put back {listing(paths)}; the edits are in {aside}")

    def _folder(self, dispatch: Dispatch) -> Path:
        return run_folder(self._context.workspace, self._run.id) / dispatch.id


def _taken_away(dispatch: Dispatch) -> Reason:
    """An agent works only while its dispatch is claimed."""
    message = f"{dispatch.id} was settled by someone else, so its agent was stopped"
    return Reason.mended_by("wrong-state", message, advice.run(dispatch.task))


def _remove_mount_points(opened: OpenedTask, dispatch: Dispatch) -> None:
    """A sandbox that is killed leaves the empty, read-only files with which it blocked the names of settings."""
    for path in (opened.checkout / name for name in opened.changed(dispatch.snapshot, opened.snapshot())):
        if path.is_file() and (status := path.lstat()).st_size == 0 and not status.st_mode & 0o222:
            path.unlink()


def _status_in(content: bytes) -> str | None:
    return handoff.read_handoff(Evidence("", ""), content).status


def _as_handoff(dispatch: Dispatch, answer: Answer) -> str:
    """An agent that answers spends no model request on writing a file, or on copying hashes into it."""
    if dispatch.kind is not Kind.REVIEW:
        states_it = answer.cut_off or not answer.text or handoff.is_meant_as_one(answer.text.encode(errors="replace"))
        return answer.text if states_it else f"{_COMPLETE}\n{answer.text}\n"
    if (assessment := assessment_in(answer.data)) is None:
        return answer.text
    about = {"taskId": dispatch.task, "contractHash": dispatch.contract_hash, "snapshot": dispatch.snapshot}
    block = json.dumps({**assessment, "schemaVersion": 1, **about}, indent=2)
    return f"{_COMPLETE}\n```{handoff.REVIEW_FENCE}\n{block}\n```\n"


def _no_verdict(dispatch: Dispatch, reply: str) -> str | None:
    """A reviewer that was to answer was never asked for a file, so its words say more than a missing handoff."""
    if dispatch.kind is Kind.REVIEW and reply and not handoff.is_meant_as_one(reply.encode(errors="replace")):
        return f"it gave no verdict, and said: {_ending(reply)}"
    return None


def _ending(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _MOST_QUOTED else f"...{line[-_MOST_QUOTED:]}"


def _activity(dispatch: Dispatch) -> str:
    return (
        "reviewing"
        if dispatch.kind is Kind.REVIEW
        else "repairing"
        if dispatch.purpose is Purpose.REPAIR
        else "working"
    )


def _outcome(ended: DispatchView) -> str:
    if ended.review:
        return f"says {ended.review.verdict}" + "".join(f"; {each.description}" for each in ended.review.findings[:3])
    return shortfall(ended.diagnosis, ended.diagnosis_code) if ended.diagnosis else "has finished"


def keeps_failing(task: str, last: DispatchView) -> Reason:
    """The agent has not failed twice in a row; after that, the run stops for a person."""
    message = f"two attempts in a row came to nothing; the last: {last.diagnosis}"
    return Reason.mended_by("agent-failed", message, "mend that or name another agent, then", advice.run(task))
