"""Takes a run as far as it can go. Each step is recorded, so the same call also resumes one."""

import os
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path

from attrs import evolve

from statemachines.evidence.standing import Standing
from statemachines.evidence.wording import listing
from statemachines.kernel import documents
from statemachines.kernel.errors import Failure, Reason, Refused, Unavailable
from statemachines.operations.agents.roster import Roster
from statemachines.operations.context import Context
from statemachines.operations.tasks import advancing, committing, reading, reservations, starting
from statemachines.operations.tasks.running import folders, planning, preparing, turns, worktrees
from statemachines.operations.tasks.running.watching import Watcher
from statemachines.operations.tasks.views import RunView, TaskView
from statemachines.tasks import advice
from statemachines.tasks.commands.stepping import ended
from statemachines.tasks.machines import run as runs
from statemachines.tasks.machines.run import COMMITTED, PLACED, PLANNED, PREPARED, RUN, Run
from statemachines.tasks.model import TaskState
from statemachines.tasks.task.table import TASK
from statemachines.workspace.source import git

FAILURES_IN_A_ROW = 2


def run(context: Context, asked: planning.Asked, watcher: Watcher) -> TaskView:
    id, is_new = planning.run_for(context, asked)
    with folders.driving(context.workspace, id) as was_killed:
        driver = Driver(context, id, watcher)
        try:
            if not is_new:
                driver.take_over(asked, was_killed)
            return driver.drive()
        except KeyboardInterrupt:
            watcher.say(f"Stopped. To go on: {advice.run(id)}")
            raise
        except Failure as failure:
            raise driver.with_the_way_back(failure) from None


class Driver:
    def __init__(self, context: Context, id: str, watcher: Watcher) -> None:
        self._context, self._journal, self._id, self._watcher = context, context.journal, id, watcher

    @property
    def _run(self) -> Run:
        return self._journal.get(RUN, self._id).data

    @property
    def _has_task(self) -> bool:
        return self._journal.find(TASK, self._id) is not None

    def take_over(self, asked: planning.Asked, was_killed: bool) -> None:
        """What the last process left is settled first, whatever may then be refused."""
        state, run = self._journal.get(RUN, self._id)
        if state is COMMITTED:
            planning.amend(self._context, run, asked)
            return
        planning.require_this_host(self._context, run)
        if was_killed and run.worktree:
            worktrees.unlock(self._context.workspace, run.worktree)
        if self._has_task:
            turns.Turns(self._context, run, self._watcher).settle_left_over()
        elif run.worktree and state is not PLANNED and not os.path.isdir(run.checkout):
            self._journal.send(RUN, run.id, runs.Lose())
        planning.amend(self._context, run, asked)

    def drive(self) -> TaskView:
        steps: dict[runs.RunState, Callable[[Run], runs.RunEvent | tuple[Reason, ...]]]
        steps = {PLANNED: self._place, PLACED: self._prepare, PREPARED: self._work}
        while (current := self._journal.get(RUN, self._id)).state in steps:
            if isinstance(outcome := steps[current.state](current.data), tuple):
                if not (self._watcher.on_question and _asks_a_person(outcome) and self._watcher.on_question(outcome)):
                    return self._view(outcome)
            else:
                self._journal.send(RUN, self._id, outcome)
        return self._view()

    def with_the_way_back(self, failure: Failure) -> Failure:
        resume, reasons = advice.run(self._id), failure.reasons
        if isinstance(failure, Unavailable) and resume not in (last := reasons[-1]).commands:
            last = evolve(last, fix=f"{last.fix}\nthen go on: {resume}".strip(), commands=(*last.commands, resume))
            failure = Unavailable(*reasons[:-1], last)
        run = self._run
        failure.details = {"id": run.id, "branch": run.worktree and run.worktree.branch, "commit": run.commit}
        if isinstance(failure, Unavailable) and self._has_task:
            failure.details = documents.dump(self._view())
        failure.add_note(f"Cannot run {run.id}")
        return failure

    def _place(self, run: Run) -> runs.Place:
        self._watcher.say(f"Run {run.id}: {run.crew.worker} works, and {run.crew.reviewer} reviews")
        for note in self._notes(run):
            self._watcher.say(note)
        if run.worktree:
            preparing.place(self._context.workspace, run, run.worktree, self._watcher)
        elif not self._has_task and (mine := worktrees.uncommitted(Path(run.checkout))):
            self._watcher.say(f"You have changes to {listing(mine)}. Those in its paths will be reviewed and committed")
        if absent := [path for path in run.brief.write if not os.path.lexists(Path(run.checkout, path))]:
            self._watcher.say(f"--write names {listing(absent)}, which the checkout does not have yet")
        return runs.Place()

    def _prepare(self, run: Run) -> runs.Prepare:
        if run.worktree:
            preparing.set_up(self._context.workspace, run, run.worktree, self._watcher)
        return runs.Prepare()

    def _work(self, run: Run) -> runs.Commit | tuple[Reason, ...]:
        """The commit, or why the task stops short of one."""
        agents, failures = turns.Turns(self._context, run, self._watcher), 0
        try:
            while (view := self._advance(run)).launch:
                last = agents.take(view.launch)
                failures = failures + 1 if agents.came_to_nothing(last) else 0
                if failures == FAILURES_IN_A_ROW and self._would_try_again():
                    return (turns.keeps_failing(run.id, last),)
            if view.state is TaskState.DONE:
                return runs.Commit(committing.commit(self._context, run.id, None, self._watcher.on_progress).commit)
        except Refused as refusal:
            if not self._has_task:
                raise
            return refusal.reasons
        if view.state is TaskState.CANCELLED:
            return (ended(run.id, view.state),)
        return view.waiting or (_at_work_elsewhere(run.id),)

    def _advance(self, run: Run) -> TaskView:
        context, brief, on_progress = self._context, run.brief, self._watcher.on_progress
        if (task := self._journal.find(TASK, run.id)) is None:
            wish = starting.Wish(brief.objective, brief.write, brief.checks, brief.fast, None, run.checkout)
            view = starting.start(context, run.id, wish._replace(max_cost_usd=brief.max_cost_usd), on_progress)
        else:
            if task.state is TaskState.INIT and not task.data.write_paths:  # an intake names no paths
                options = reservations.Options(None, None, brief.write, ())
                reservations.reserve(context, run.id, None, options, None, on_progress)
            view = advancing.advance(context, run.id, on_progress)
        for step in view.steps:
            self._watcher.say(step[:1].upper() + step[1:])
        return view

    def _would_try_again(self) -> bool:
        """A stop of the task's own says more."""
        return not reading.view_of(self._context, self._id).waiting

    def _view(self, stop: Sequence[Reason] = ()) -> TaskView:
        context, run = self._context, self._run
        view, worktree = reading.view_of(context, run.id), run.worktree
        branch = worktree.branch if worktree else git.ask(Path(view.checkout), "symbolic-ref", "--short", "-q", "HEAD")
        resume = advice.run(run.id)
        stop = [_resuming(run.id, reason) for reason in stop]
        commands = [command for reason in stop for command in reason.commands]
        if stop and view.state is not TaskState.CANCELLED:
            commands = [*(each for each in commands if each != resume), resume]
        said = turns.Turns(context, run, self._watcher).last_words() if stop else ""
        spent = reading.telemetry(context, run.id)
        summary = RunView(run.crew.worker, run.crew.reviewer, self._changes(run), spent, said)
        merge, remarks = self._merging(run)
        notes = (*view.notes, *(self._notes(run) if stop else remarks))
        view = view._replace(commands=tuple(dict.fromkeys(commands)), waiting=tuple(stop), notes=notes)
        if _asks_a_person(stop) and view.standing is Standing.IDLE:
            view = view._replace(standing=Standing.WAITING)
        return view._replace(branch=branch, commit=run.commit, run=summary, next=(*map(str, view.commands), *merge))

    def _merging(self, run: Run) -> tuple[list[str], list[str]]:
        """The command, if there is something to merge, and what to know before running it."""
        root, worktree, commit = self._context.workspace.root, run.worktree, run.commit
        if not (worktree and commit and (name := worktrees.to_merge(root, worktree, commit))):
            return [], []
        others = worktrees.others_commits(root, worktree, commit)
        note = f"A merge also brings {listing(others)}, which this run did not make and its proof does not cover."
        return [shlex.join(["git", "merge", name])], [note] if others else []

    def _notes(self, run: Run) -> list[str]:
        """Otherwise a test that fails only in the sandbox would be a riddle."""
        crew = run.crew
        if crew.confined_as is None or Roster(self._context.workspace).rights(crew.confined_as, crew.network).network:
            return []
        return ["The checks run in a sandbox, with no network and no loopback. --network allows both."]

    def _changes(self, run: Run) -> str:
        root = self._context.workspace.root
        return (run.commit and git.ask(root, "show", "--stat=100,70,30", "--format=", "--no-color", run.commit)) or ""


def _resuming(id: str, reason: Reason) -> Reason:
    """Where a task would be advanced, a run is resumed."""
    old, new = advice.advance(id), advice.run(id)
    commands = tuple(new if command == old else command for command in reason.commands)
    return evolve(reason, fix=reason.fix.replace(str(old), str(new)), commands=commands)


def _asks_a_person(stop: Sequence[Reason]) -> bool:
    return any(reason.commands and not reason.retryable for reason in stop)


def _at_work_elsewhere(id: str) -> Reason:
    """No worker that something else launched is still working on the run's task."""
    message = f"a worker that this run did not start is at work on {id}"
    return Reason.mended_by("dispatch-in-flight", message, *advice.wait_or_recover(id), retryable=True)
