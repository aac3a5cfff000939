"""The task verbs, each declared once. Their work is done in the modules beside this one."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from statemachines.deferring import deferred
from statemachines.evidence.checks import TimeoutMs
from statemachines.kernel.documents import Name, Text, between
from statemachines.operations.declaration import (
    Arg,
    Caller,
    Document,
    Form,
    M,
    OnQuestion,
    OnStep,
    Progress,
    Service,
    Why,
    document,
    method,
    verb,
)
from statemachines.operations.proofs.views import Committed
from statemachines.operations.tasks.views import (
    Binding,
    Closable,
    CriterionView,
    DispatchView,
    JobView,
    Packet,
    TaskSummary,
    TaskView,
    Telemetry,
)
from statemachines.tasks.commands.limits import Room
from statemachines.tasks.documents.intake import Intake
from statemachines.tasks.facts import Evidence
from statemachines.tasks.machines.budget import Metric
from statemachines.tasks.model import TaskState
from statemachines.tasks.vocabulary import Kind, Outcome, Purpose
from statemachines.workspace.changes import Diff
from statemachines.workspace.paths import paths_from

if TYPE_CHECKING:
    from statemachines.operations.tasks import (
        advancing,
        committing,
        contracts,
        decisions,
        overrides,
        reading,
        reservations,
        sessions,
        stages,
        starting,
        verifying,
    )
    from statemachines.operations.tasks.running import driving, planning, watching
    from statemachines.tasks.documents.decisions import Receipt
    from statemachines.tasks.documents.requests import DispatchExtension, Reconciliation, Request, ReviewExtension
    from statemachines.tasks.documents.risk import Classification
else:
    _WORK = "advancing committing contracts decisions overrides reading reservations sessions stages starting verifying"
    globals().update(deferred(__package__, _WORK))
    globals().update(deferred("statemachines.operations.tasks.running", "driving planning watching"))

READER, AGENT, HOST, PERSON = Caller

Id = Annotated[str, Arg("TASK", "The task.")]
JobId = Annotated[str, Arg("ID", "The id of the check's run, as `task verify` printed it.")]
Parent = Annotated[Name | None, Arg("TASK", "A parent task, which pays and waits for it.")]
Checkout = Annotated[
    str | PathLike[str] | None, Arg("PATH", "The worktree to work in. Default: this one.", takes=Text | None)
]
NewLimit = Annotated[int | None, Arg("N", "The new limit.", takes=Annotated[int, between(1, 100_000)] | None)]
HowMany = Annotated[int, between(0, 1_000)]
WhyMore = Annotated[Text | None, Arg("TEXT", "With --to: your reason, which is kept as the evidence.")]
StageName = Literal["implementation", "analysis", "review", "report", "acceptance"]


class Tasks(Service[M]):
    """Take a piece of work through its checks and an independent review.

    A task goes from INIT through WORK and REVIEW to DONE. The agents that do and review the work are its workers, and
    each launch of a worker is a dispatch.

    `run` does everything, and launches the agents for you. To launch them yourself, use `start`, and then `advance`
    after each worker. The other commands are single steps, or ways out of trouble. Those marked (operator) are
    decisions for a person, and refuse to run in an agent's session.
    """

    @verb(HOST, unmet=lambda view: view.waiting)
    def run(
        self,
        objective: Annotated[Text | None, Arg("[OBJECTIVE]", "What must become true.", Form.POSITIONAL)] = None,
        write: Annotated[
            Sequence[str | Path],
            Arg("PATH...", "Files or folders that may change. Default: all.", Form.PATHS, takes=Sequence[Text]),
        ] = (),
        *,
        worker: Annotated[
            Name | None, Arg("AGENT", "The agent that makes the change. Default: the first installed.")
        ] = None,
        reviewer: Annotated[
            Name | None, Arg("AGENT", "The agent that reviews it. Default: a different one, if any.")
        ] = None,
        id: Annotated[Name | None, Arg("TASK", "The run to resume, or a name for a new one.")] = None,
        here: Annotated[bool, Arg(help="Work and commit in this checkout, not in a new worktree.")] = False,
        network: Annotated[bool, Arg(help="Let a sandboxed worker's commands and checks use the network.")] = False,
        max_cost_usd: Annotated[
            float | None,
            Arg(
                "USD",
                "Stop once the agents have cost this many US dollars.",
                takes=Annotated[float, between(0.0001, 10**9)] | None,
            ),
        ] = None,
        checks: Annotated[
            Sequence[Name], Arg("NAME", "A check that must pass, besides the project's.", flag="--check")
        ] = (),
        fast: Annotated[bool, Arg(help="For a small, clear fix: use less effort and a smaller budget.")] = False,
        cwd: Path | None = None,
        on_progress: Progress | None = None,
        on_step: OnStep | None = None,
        on_question: OnQuestion | None = None,
    ) -> TaskView:
        """Have agents make, check, review and commit a change.

        OBJECTIVE says what must become true. The work is done in a new git worktree, and ends as a commit on a branch
        of its own. An AGENT is claude, codex, or a name under `agents` in project.json. If the run needs a person, it
        stops and says why. However it ended, running it again with the same id resumes it.

        \b
        statemachines task run "Count the first price"
        """
        paths = paths_from(cwd, write)
        asked = planning.Asked(id, objective, paths, tuple(checks), fast, max_cost_usd, worker, reviewer, network, here)
        return driving.run(self._context, asked, watching.Watcher(on_progress, on_step, on_question))

    @verb(
        AGENT,
        takes_up=True,
        tool="Begin a code change. Then launch the `agent` in the result's `launch`, with its `prompt` unchanged.",
    )
    def start(
        self,
        objective: Annotated[Text, Arg("OBJECTIVE", "What must become true.", Form.POSITIONAL)],
        write: Annotated[
            Sequence[str | Path], Arg("PATH...", "Files or folders that may change.", Form.PATHS, takes=Sequence[str])
        ] = (),
        *,
        from_diff: Annotated[
            bool, Arg(help="Take the uncommitted edits as the work: check and review them, with no implementer.")
        ] = False,
        checks: Annotated[
            Sequence[Name], Arg("NAME", "A check that must pass, besides the project's.", flag="--check")
        ] = (),
        fast: Annotated[bool, Arg(help="For a small, clear fix: a lighter role and a smaller budget.")] = False,
        id: Annotated[Name | None, Arg("TASK", "Its id. Default: from the objective.")] = None,
        parent: Parent = None,
        checkout: Checkout = None,
        cwd: Path | None = None,
        on_progress: Progress | None = None,
    ) -> TaskView:
        """Create a task, and get the prompt for its first worker.

        OBJECTIVE says what must become true. The checks run first, so that failures from before the work are known.
        Launch the worker yourself, and then call `advance`. With --from-diff, your uncommitted edits (in the --write
        paths, if you give any) are the work, and the first worker is their reviewer.

        A refused start leaves no task, unless a check could not run. In that case, fix the check and call `advance`.

        \b
        statemachines task start "Fix the rounding in totals" --write src/ --fast
        statemachines task start "Fix the rounding in totals" --from-diff
        """
        paths = paths_from(None if checkout else cwd, write)
        wish = starting.Wish(objective, paths, tuple(checks), fast, parent, checkout, from_diff)
        return starting.start(self._context, id, wish, on_progress)

    @verb(
        AGENT,
        takes_up=True,
        tool="Call this after each worker. It runs the checks, records the work, and gives the next `launch` or closes "
        "the task. `waiting` lists what a person must do.",
    )
    def advance(self, id: Id, on_progress: Progress | None = None) -> TaskView:
        """Move a task on until it needs a worker or a person.

        It runs the checks, records finished work, sets up the next review or repair, writes the report and closes the
        task. The result names the worker to launch next, if there is one. Steps that were taken are kept even if a
        later one is refused.
        """
        return advancing.advance(self._context, id, on_progress)

    @verb(AGENT, tool="Let a task change more paths, as when its worker needs them. Then call task_advance.")
    def widen(
        self,
        id: Id,
        write: Annotated[Sequence[Text], Arg("PATH...", "Files or folders that may change too.", Form.PATHS)],
        *,
        cwd: Path | None = None,
        on_progress: Progress | None = None,
    ) -> TaskView:
        """Let a task change more files or folders.

        The reviewer and the report are told of the added paths. Edits that are already in them are reviewed too.
        """
        return reservations.widen(self._context, id, write, cwd, on_progress)

    @method
    def wind_up(self, id: Id) -> TaskView:
        """Like `advance`, but run no check and reserve no worker: only record a review, report and close."""
        return advancing.advance(self._context, id, None, advancing.CLOSING)

    @verb(READER, tool="Show a task's state, budget, dispatches and gates.")
    def inspect(self, id: Id) -> TaskView:
        """Show a task's state, its budget, what it still needs and what to do next."""
        return reading.view_of(self._context, id)

    @verb(READER, key="tasks", tool="List the project's tasks.")
    def list(
        self, state: Annotated[TaskState | str | None, Arg(help="Only this state.", takes=TaskState | None)] = None
    ) -> tuple[TaskSummary, ...]:
        """List the project's tasks."""
        return reading.summaries(self._context, TaskState(state) if state else None)

    @verb(
        AGENT,
        takes_up=True,
        tool="Create a task from a full intake: an audit, a plan, or a change with measured criteria.",
    )
    def init(
        self,
        id: Annotated[Name, Arg("TASK", "The new task.")],
        intake: Annotated[
            Intake | Document | str | PathLike[str],
            Arg("FILE", "What the task must achieve.", Form.PINNED_DOCUMENT, takes=Intake),
        ],
        *,
        parent: Parent = None,
        checkout: Checkout = None,
    ) -> TaskView:
        """Create a task from a full description in JSON.

        That description is called the intake. Use it for what `start` cannot say, such as an audit, a plan or measured
        acceptance criteria. If the file changes later, the task waits for `refresh-inputs`.

        \b
        {"schemaVersion": 1, "objective": "Fix the rounding", "mode": "implement", "requiredChecks": ["tests"]}
        """
        return contracts.init(self._context, id, intake, parent, checkout)

    @verb(
        AGENT,
        takes_up=True,
        tool="Spend a slot on a dispatch that task_advance would not choose, such as a second implementer. "
        "Gives the `agent` to launch and its `prompt`.",
        not_for_models=("request",),
        tool_adds=lambda context, view: {"prompt": reservations.dispatch_prompt(context, view.task, view.id)},
    )
    def reserve(
        self,
        id: Id,
        request: Annotated[
            "Request | Document | None", document("The whole request as JSON, in place of the options below.")
        ] = None,
        *,
        kind: Annotated[Kind | str | None, Arg(help="Default: the task's own.", takes=Kind | None)] = None,
        purpose: Annotated[Purpose | str | None, Arg(help="Default: delivery.", takes=Purpose | None)] = None,
        write: Annotated[Sequence[Text], Arg("PATH...", "Default: the paths that the task has had.", Form.PATHS)] = (),
        cite: Annotated[Sequence[Text], Arg("FILE", "New evidence for the worker to read.")] = (),
        cwd: Path | None = None,
        on_progress: Progress | None = None,
    ) -> DispatchView:
        """Set up one more launch of a worker, paid for from the budget.

        `advance` does this for the usual workers. Use it for another, such as a second implementer. Before the first
        worker that may edit files, it runs the checks on the untouched source. Repeating a request that has a
        `requestKey` returns the same dispatch.

        \b
        {"requestKey": "fix-1", "kind": "implementation", "writePaths": ["src/"], "reason": "One local fix"}
        """
        options = reservations.Options(Kind(kind) if kind else None, Purpose(purpose) if purpose else None, write, cite)
        return reservations.reserve(self._context, id, request, options, cwd, on_progress)

    @verb(READER, key="prompt")
    def dispatch_prompt(self, id: Id, dispatch: Annotated[str, Arg("ID", "The dispatch's id.")]) -> str:
        """Get the prompt to give to a dispatch's worker.

        It says what the task requires, which paths the worker may change, and how to report back.
        """
        return reservations.dispatch_prompt(self._context, id, dispatch)

    @verb(
        AGENT,
        unmet=lambda job: job.reasons,
        tool="Run one check in the task's checkout, and record the result.",
        not_for_models=("background", "request_key"),
    )
    def verify(
        self,
        id: Id,
        name: Annotated[Name, Arg("CHECK", "The check.")],
        command: Annotated[
            Sequence[str], Arg("[-- COMMAND ARGS]", "Default: the pinned command, or the last.", Form.POSITIONAL)
        ] = (),
        *,
        timeout_ms: Annotated[TimeoutMs | None, Arg("N", "Time limit. Default: the check's own, or 300,000.")] = None,
        background: Annotated[bool, Arg(help="Return at once; follow it with job-status or job-wait.")] = False,
        request_key: Annotated[str | None, Arg("KEY", "A repeat with this key starts no second run.")] = None,
        on_progress: Progress | None = None,
    ) -> JobView:
        """Run one check for a task, and record the result.

        The check runs in the task's checkout, with no shell. COMMAND defaults to the one that is configured for the
        check, or else the one that it last ran. The time limit may be from 100 to 7,200,000 milliseconds.
        """
        asked = verifying.Asked(name, tuple(command), timeout_ms, request_key, background)
        return verifying.verify(self._context, id, asked, on_progress)

    @verb(READER, unmet=lambda job: job.reasons)
    def job_status(self, id: Id, job: JobId) -> JobView:
        """Show whether a run of a check has passed, failed or is still going."""
        return verifying.job_status(self._context, id, job)

    @verb(READER, unmet=lambda job: job.reasons)
    def job_wait(
        self,
        id: Id,
        job: JobId,
        timeout_ms: Annotated[
            Annotated[int, between(0, 10**12)] | None,
            Arg("N", "Stop waiting after this many milliseconds. The check goes on."),
        ] = None,
        on_progress: Progress | None = None,
    ) -> JobView:
        """Wait for a check that is running in the background."""
        return verifying.job_wait(self._context, id, job, timeout_ms, on_progress)

    @verb(AGENT, for_a_person=("stage", "acceptance"))
    def record(
        self,
        id: Id,
        stage: Annotated[StageName, Arg(help="The stage to record.")],
        evidence: Annotated[Document | None, document("The stage's details as JSON, written by hand.")] = None,
        *,
        dispatch: Annotated[str | None, Arg("ID", "Take the stage's details from this finished dispatch.")] = None,
    ) -> TaskView:
        """Record that one stage of a task is finished.

        `advance` normally does this for you. Give either --dispatch or --evidence: the same rules apply to both. Only
        an operator may record acceptance.
        """
        return stages.record(self._context, id, stage, evidence, dispatch)

    @verb(AGENT, tool="Write a report. Use partial, blocked or failed to say why the task stops short of DONE.")
    def report(
        self,
        id: Id,
        outcome: Annotated[Outcome | str, Arg(help="How it went.", takes=Outcome)],
        summary: Annotated[Text, Arg("TEXT", "What happened, in a sentence or two.")],
    ) -> Evidence:
        """Write a task's report, as a Markdown file.

        A success report is refused unless the current source has passed its review. A blocked or failed report also
        frees the agent sessions that are bound to the task, unless one of its workers is running.
        """
        written = stages.report(self._context, id, Outcome(outcome), summary)
        if outcome in (Outcome.BLOCKED, Outcome.FAILED):
            sessions.set_aside(self._context, id)
        return written

    @verb(READER)
    def check(
        self, id: Id, target: Annotated[Literal["done"], Arg(help="The state to test for.")] = "done"
    ) -> Closable:
        """Test whether a task could close now, without changing it.

        If it could not, this is refused with every reason that `close` would give.
        """
        stages.check(self._context, id)
        return Closable(id, target)

    @verb(AGENT)
    def close(self, id: Id) -> TaskView:
        """Move a task to DONE, if it meets every condition.

        All the conditions are tested again, against the source as it is now. There is no other way to DONE.
        """
        return stages.close(self._context, id)

    @verb(
        AGENT,
        for_a_person=("trust_hooks", "true"),
        tool="Commit a DONE task's reviewed change with its proof, if the user wants a commit.",
        not_for_models=("trust_hooks",),
    )
    def commit(
        self,
        id: Id,
        message: Annotated[Text | None, Arg("TEXT", "The commit's message. Default: the objective.")] = None,
        on_progress: Progress | None = None,
        *,
        trust_hooks: Annotated[bool, Arg(help="After a sandboxed worker, run git hooks outside its sandbox.")] = False,
    ) -> Committed:
        """Commit a DONE task's change, with a proof of its checks and review.

        The proof is a few lines at the end of the commit message, which `statemachines verify` reads. You also get a
        text for a pull request. Your other edits and staged files stay as they are. Your git hooks and signing apply.
        """
        return committing.commit(self._context, id, message, on_progress, trust_hooks)

    @verb(READER, tool="Show a task's change, in `pages` if it is long.")
    def diff(
        self,
        id: Id,
        files: Annotated[
            Sequence[str | Path], Arg("PATH...", "Only these files or folders.", Form.PATHS, "--file", Sequence[Text])
        ] = (),
        page: Annotated[int, Arg("N", "Which page of a long diff.")] = 1,
        *,
        cwd: Path | None = None,
        page_characters: int | None = None,
    ) -> Diff:
        """Show what a task has changed.

        Once the task has ended, its diff stays the same whatever happens to the files.
        """
        return reading.diff(self._context, id, files, page, cwd, page_characters)

    @verb(READER, key="criteria")
    def acceptance_status(self, id: Id) -> tuple[CriterionView, ...]:
        """Show each acceptance criterion as PASS, FAIL or UNVERIFIED."""
        return reading.criteria(self._context, id)

    @verb(READER, key="dispatches")
    def dispatch_status(self, id: Id) -> tuple[DispatchView, ...]:
        """List the launches of a task's workers, and the state of each."""
        return reading.dispatches(self._context, id)

    @verb(READER)
    def telemetry(self, id: Id) -> Telemetry:
        """Show the time, tool calls, tokens and money that a task has used.

        Child tasks are included. What was not measured is shown as unknown, never as zero.
        """
        return reading.telemetry(self._context, id)

    @verb(READER)
    def ref(
        self,
        file: Annotated[str | PathLike[str], Arg("PATH", "A file in the project.", takes=str)],
        *,
        cwd: Path | None = None,
    ) -> Evidence:
        """Get a file's path and SHA-256, to cite it as evidence in a document."""
        return reading.reference_to(self._context, cwd / file if cwd else file)

    @verb(AGENT)
    def checkpoint(self, id: Id, reason: Why) -> TaskView:
        """Leave a note on how far the work has got, for `resume` to show."""
        return stages.checkpoint(self._context, id, reason)

    @verb(AGENT, takes_up=True, tool="Take up an earlier task. Shows its last checkpoint and what is in flight.")
    def resume(self, id: Id) -> TaskView:
        """Pick up an earlier task, and see where it was left.

        It shows the last checkpoint and the workers that have not ended. It spends none of the budget.
        """
        return reading.view_of(self._context, id)

    @verb(AGENT)
    def bind(self, id: Id, session: Annotated[Text, Arg("ID", "The agent's session.")]) -> Binding:
        """Tie an agent's session to a task, so that the task's rules apply to it.

        The session can move among related parent and child tasks. It can take up an unrelated task only after its own
        has ended.
        """
        sessions.bind(self._context, id, session)
        return Binding(id, session)

    @method
    def scene(self, session: str) -> "sessions.Scene | None":
        """Return the task that a session is working on, with the workers that have not ended, or None.

        Once the session's own task has ended, this is its nearest ancestor that is still open.
        """
        return sessions.scene(self._context, session)

    @method
    def bound_to(self, session: str) -> str | None:
        """Return the id of the task that a session is working on, or None."""
        scene = sessions.scene(self._context, session)
        return scene.task.id if scene else None

    @verb(AGENT)
    def refresh_inputs(self, id: Id, reason: Why) -> TaskView:
        """Accept changes to a task's description, source documents or checks.

        A task is held to these as they were when it began. If they have changed, its recorded stages no longer count.
        """
        return contracts.refresh_inputs(self._context, id, reason)

    @verb(AGENT)
    def reclassify(
        self,
        id: Id,
        classification: Annotated[
            "Classification | Document", document("JSON with the new risk or risk signals, a reason and evidence.")
        ],
    ) -> TaskView:
        """Change a task's risk level, which sets its budget.

        Its recorded stages no longer count, and nothing that it has spent is refunded.

        \b
        {"risk": "CONTROLLED", "reason": "It touches saved games", "evidence": "src/store.py writes this field"}
        """
        return contracts.reclassify(self._context, id, classification)

    @verb(AGENT)
    def design_compare(
        self,
        id: Id,
        baseline: Annotated[str | PathLike[str], Arg("PATH", "The document that the plan revises.", takes=str)],
        file: Annotated[str | PathLike[str], Arg("PATH", "The plan, which the task produced.", takes=str)],
        *,
        cwd: Path | None = None,
    ) -> Evidence:
        """Compare a plan with the document that it revises, for the reviewer."""
        paths = (cwd / path if cwd and (cwd / path).exists() else path for path in (baseline, file))
        return stages.design_compare(self._context, id, *paths)

    @verb(AGENT)
    def export_external(
        self,
        id: Id,
        out: Annotated[
            str | PathLike[str] | None,
            Arg("FILE", "Where to write it. Default: under .statemachines/evidence/external/.", takes=str | None),
        ] = None,
        *,
        cwd: Path | None = None,
    ) -> Packet:
        """Write a review request for someone outside the project.

        The file includes a receipt for that reviewer to fill in, which `import-external` reads. An existing file is
        never overwritten.
        """
        return decisions.export_external(self._context, id, cwd / out if cwd and out else out)

    @verb(PERSON)
    def import_external(
        self,
        id: Id,
        receipt: Annotated["Receipt | Document", document("The filled-in receipt, as JSON.", flag="--file")],
    ) -> TaskView:
        """Record an outside reviewer's verdict, from their receipt."""
        return decisions.import_external(self._context, id, receipt)

    @verb(PERSON)
    def accept(
        self,
        id: Id,
        statement: Annotated[Text, Arg("TEXT", "Your decision, in your own words.")],
        snapshot: Annotated[
            Text | None, Arg("HASH", "The work that you read, by the start of its hash. Any other work is refused.")
        ] = None,
    ) -> TaskView:
        """Accept the work as its Product Owner. This passes each manual gate, and closes the task if it is ready."""
        decisions.decide(self._context, id, "ACCEPTED", statement, snapshot)
        return advancing.advance(self._context, id, None, advancing.CLOSING)

    @verb(PERSON)
    def reject(
        self, id: Id, statement: Annotated[Text, Arg("TEXT", "What is wrong. The next worker is told.")]
    ) -> TaskView:
        """Reject the work as its Product Owner. The task stays open."""
        decisions.decide(self._context, id, "REJECTED", statement)
        return reading.view_of(self._context, id)

    @verb(PERSON)
    def tolerate(
        self,
        id: Id,
        reason: Why,
        tests: Annotated[
            Sequence[Text], Arg("NAME", "Only this test. Default: all that failed at the start.", flag="--test")
        ] = (),
        on_progress: Progress | None = None,
    ) -> TaskView:
        """Accept the failures that were there at the start, or the loss of those tests.

        This lets a task finish although some tests failed before its work began. A failure stays tolerated for later
        work in the project, until its test passes.
        """
        return overrides.tolerate(self._context, id, reason, tests, on_progress)

    @verb(PERSON)
    def skip_baseline(self, id: Id, reason: Why) -> TaskView:
        """Go on without a first run of the checks. All the failures of a check that had none then count against the
        work.

        That first run, on the untouched source, is the baseline. It shows which tests failed before the work began.
        """
        return overrides.skip_baseline(self._context, id, reason)

    @verb(PERSON)
    def adopt_settings(self, id: Id) -> TaskView:
        """Accept changed project settings. They then apply, with the policy, to the open tasks in this checkout."""
        return overrides.adopt_settings(self._context, id)

    @verb(PERSON)
    def recover(self, id: Id, reason: Why) -> TaskView:
        """Clean up after workers that have stopped. It ends every open dispatch and any running check.

        Make sure first that no worker is still running.
        """
        return overrides.recover(self._context, id, reason)

    @verb(PERSON)
    def dispatch_reconcile(
        self,
        id: Id,
        dispatch_id: Annotated[str, Arg("ID", "The dispatch.", flag="--dispatch")],
        request: Annotated[
            "Reconciliation | Document",
            document("JSON with status (failed or cancelled), reason and reference (from `task ref`)."),
        ],
    ) -> DispatchView:
        """Mark one dispatch as failed or cancelled. It needs evidence that the worker has stopped.

        It cannot mark a dispatch as completed, and refunds none of the budget.
        """
        return overrides.dispatch_reconcile(self._context, id, dispatch_id, request)

    @verb(PERSON)
    def extend(
        self,
        id: Id,
        reason: Why,
        *,
        workers: Annotated[int, Arg("N", "Leave room for this many more workers.", takes=HowMany)] = 0,
        reviews: Annotated[int, Arg("N", "Leave room for this many more reviews.", takes=HowMany)] = 0,
        lift: Annotated[
            Sequence[Metric | str],
            Arg(help="Remove this limit on time or cost, if it is reached.", takes=Sequence[Metric]),
        ] = (),
        write: Annotated[Sequence[Text], Arg("PATH...", "Also add these to the task's paths.", Form.PATHS)] = (),
        cancel: Annotated[Sequence[str], Arg("ID", "Also cancel this dispatch, unless it has been launched.")] = (),
        cwd: Path | None = None,
    ) -> TaskView:
        """Give a task more budget. Each limit in the way, its own or a parent's, is raised just as far as needed."""
        room = Room(workers, reviews, tuple(map(Metric, lift)))
        return overrides.make_room(self._context, id, room, write, cancel, reason, cwd)

    @verb(PERSON)
    def extend_dispatch(
        self,
        id: Id,
        request: Annotated[
            "DispatchExtension | Document | None",
            document("In place of --to: JSON with previousLimit, maxDispatches, reason and reference."),
        ] = None,
        *,
        to: NewLimit = None,
        reason: WhyMore = None,
    ) -> TaskView:
        """Raise the number of workers that a task may launch.

        Nothing that it has spent is refunded, and its parent tasks keep their limits. `extend` raises those too.
        """
        return overrides.extend(self._context, id, request, to, reason, reviews=False)

    @verb(PERSON)
    def extend_review(
        self,
        id: Id,
        request: Annotated[
            "ReviewExtension | Document | None",
            document("In place of --to: JSON with previousLimit, maxReviews, reason and reference."),
        ] = None,
        *,
        to: NewLimit = None,
        reason: WhyMore = None,
    ) -> TaskView:
        """Raise the number of review rounds that a task may have."""
        return overrides.extend(self._context, id, request, to, reason, reviews=True)

    @verb(PERSON)
    def lift(
        self, id: Id, ceiling: Annotated[Metric | str, Arg(help="The limit to remove.", takes=Metric)], reason: Why
    ) -> TaskView:
        """Remove a task's limit on time or on cost. Removing the one on time also removes its deadline."""
        return overrides.lift(self._context, id, Metric(ceiling), reason)

    @verb(PERSON)
    def waive_merge(
        self, id: Id, child: Annotated[str, Arg("TASK", "The child that ran in another worktree.")], reason: Why
    ) -> TaskView:
        """Let a task close without a child task's exact changes.

        Normally, each file that a child changed in another worktree must be the same here. Use this when your merge had
        to alter those files.
        """
        return overrides.waive_merge(self._context, id, child, reason)

    @verb(PERSON, key="sessions")
    def unbind(
        self,
        id: Id,
        session: Annotated[str | None, Arg("ID", "Only this session. Default: all of them.")] = None,
    ) -> tuple[str, ...]:
        """Free the agent sessions that are tied to a task. This includes those of its child tasks."""
        return sessions.unbind(self._context, id, session)

    @verb(PERSON)
    def cancel(self, id: Id, reason: Why) -> TaskView:
        """End a task without finishing it. Any running check is stopped.

        Every dispatch must have ended first: see `recover`.
        """
        return stages.cancel(self._context, id, reason)
