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
JobId = Annotated[str, Arg("ID", "The job, as `verify` printed it.")]
Parent = Annotated[Name | None, Arg("TASK", "Draw on this task's budget, and hold it open.")]
Checkout = Annotated[
    str | PathLike[str] | None, Arg("PATH", "The worktree to work in. Default: this one.", takes=Text | None)
]
NewLimit = Annotated[int | None, Arg("N", "The new limit.", takes=Annotated[int, between(1, 100_000)] | None)]
HowMany = Annotated[int, between(0, 1_000)]
WhyMore = Annotated[Text | None, Arg("TEXT", "With --to: why. Your words become the reference.")]
StageName = Literal["implementation", "analysis", "review", "report", "acceptance"]


class Tasks(Service[M]):
    """Take a task from INIT to DONE.

    `run` does it all. If you launch the agents yourself, a bug fix is: start, worker, advance, reviewer, advance.
    The other verbs are the steps that those compose.
    Verbs marked (operator) refuse to run in an agent's session.
    """

    @verb(HOST, unmet=lambda view: view.waiting)
    def run(
        self,
        objective: Annotated[Text | None, Arg("[OBJECTIVE]", "What must become true.", Form.POSITIONAL)] = None,
        write: Annotated[
            Sequence[str | Path],
            Arg("PATH...", "What may change. Default: the whole checkout.", Form.PATHS, takes=Sequence[Text]),
        ] = (),
        *,
        worker: Annotated[Name | None, Arg("AGENT", "Default: the first that is installed.")] = None,
        reviewer: Annotated[Name | None, Arg("AGENT", "Default: another than the worker, if there is one.")] = None,
        id: Annotated[Name | None, Arg("TASK", "The run to resume, or a name for a new one.")] = None,
        here: Annotated[bool, Arg(help="Work and commit in this checkout, not in a new worktree.")] = False,
        network: Annotated[bool, Arg(help="Let a sandboxed worker's commands and checks use the network.")] = False,
        max_cost_usd: Annotated[
            float | None, Arg("USD", "Stop at this cost.", takes=Annotated[float, between(0.0001, 10**9)] | None)
        ] = None,
        checks: Annotated[
            Sequence[Name], Arg("NAME", "A check that must pass, besides the project's.", flag="--check")
        ] = (),
        fast: Annotated[bool, Arg(help="It is a ready, local fix: less effort and a smaller budget.")] = False,
        cwd: Path | None = None,
        on_progress: Progress | None = None,
        on_step: OnStep | None = None,
        on_question: OnQuestion | None = None,
    ) -> TaskView:
        """Drive the agents from an objective to a proven commit, on a branch of its own.

        An AGENT is one that an adapter provides, or a command under `agents` in project.json. If the run stops for a
        person, `waiting` says why. However it ended, the same id resumes it.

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
        fast: Annotated[bool, Arg(help="It is a ready, local fix: a lighter role and a smaller budget.")] = False,
        id: Annotated[Name | None, Arg("TASK", "Default: made from the objective.")] = None,
        parent: Parent = None,
        checkout: Checkout = None,
        cwd: Path | None = None,
        on_progress: Progress | None = None,
    ) -> TaskView:
        """Create a task, run its checks on the starting source, and reserve its first worker.

        A start that is refused leaves no task, unless a check could not run. `advance` goes on once that is mended.
        With --from-diff it checks the edits that are already made, in the --write paths if there are any, and
        reserves their review.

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
        """Take every step that needs no judgement.

        Runs the checks, records stages, reserves a review or a repair, reports and closes. Stops when a worker or a
        person is needed. Each step is a command of its own, so those taken stand even if a later one is refused.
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
        """Add to the task's paths. Its reviewer and its report are told, and edits already in them are reviewed too."""
        return reservations.widen(self._context, id, write, cwd, on_progress)

    @method
    def wind_up(self, id: Id) -> TaskView:
        """Of the steps that `advance` takes, only those that run nothing: record a review, report and close."""
        return advancing.advance(self._context, id, None, advancing.CLOSING)

    @verb(READER, tool="Show a task's state, budget, dispatches and gates.")
    def inspect(self, id: Id) -> TaskView:
        """Show the state, the budget, each gate and the next commands."""
        return reading.view_of(self._context, id)

    @verb(READER, key="tasks", tool="List the project's tasks.")
    def list(
        self, state: Annotated[TaskState | str | None, Arg(help="Only these.", takes=TaskState | None)] = None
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
            Arg("FILE", "The intake, which is pinned by its hash.", Form.PINNED_DOCUMENT, takes=Intake),
        ],
        *,
        parent: Parent = None,
        checkout: Checkout = None,
    ) -> TaskView:
        """Create a task from an intake: a file, or a document, which is saved as one.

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
            "Request | Document | None", document("The request. Without one, the options below make it.")
        ] = None,
        *,
        kind: Annotated[Kind | str | None, Arg(help="Default: the task's work.", takes=Kind | None)] = None,
        purpose: Annotated[Purpose | str | None, Arg(help="Default: delivery.", takes=Purpose | None)] = None,
        write: Annotated[Sequence[Text], Arg("PATH...", "Default: the paths that the task has had.", Form.PATHS)] = (),
        cite: Annotated[Sequence[Text], Arg("FILE", "New evidence for the worker to read.")] = (),
        cwd: Path | None = None,
        on_progress: Progress | None = None,
    ) -> DispatchView:
        """Spend a slot on a dispatch. Before a task's first writer, this runs its checks on the starting source.

        With a `requestKey`, the same request gives the same dispatch again.

        \b
        {"requestKey": "fix-1", "kind": "implementation", "writePaths": ["src/"], "reason": "One local fix"}
        """
        options = reservations.Options(Kind(kind) if kind else None, Purpose(purpose) if purpose else None, write, cite)
        return reservations.reserve(self._context, id, request, options, cwd, on_progress)

    @verb(READER, key="prompt")
    def dispatch_prompt(self, id: Id, dispatch: Annotated[str, Arg("ID", "The dispatch.")]) -> str:
        """Give what to tell a dispatch's worker: its tag, the contract, what it owns and how to hand off."""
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
        timeout_ms: Annotated[
            TimeoutMs | None, Arg("N", "100 to 7,200,000. Default: the check's own, or 300,000.")
        ] = None,
        background: Annotated[bool, Arg(help="Return at once; follow it with job-status or job-wait.")] = False,
        request_key: Annotated[str | None, Arg("KEY", "A repeat with this key gives the same job.")] = None,
        on_progress: Progress | None = None,
    ) -> JobView:
        """Run a check in the task's checkout, with no shell, and record the result."""
        asked = verifying.Asked(name, tuple(command), timeout_ms, request_key, background)
        return verifying.verify(self._context, id, asked, on_progress)

    @verb(READER, unmet=lambda job: job.reasons)
    def job_status(self, id: Id, job: JobId) -> JobView:
        """Show how a check's job stands."""
        return verifying.job_status(self._context, id, job)

    @verb(READER, unmet=lambda job: job.reasons)
    def job_wait(
        self,
        id: Id,
        job: JobId,
        timeout_ms: Annotated[
            Annotated[int, between(0, 10**12)] | None, Arg("N", "Stop waiting after this; the job goes on.")
        ] = None,
        on_progress: Progress | None = None,
    ) -> JobView:
        """Wait for a check's job to end."""
        return verifying.job_wait(self._context, id, job, timeout_ms, on_progress)

    @verb(AGENT, for_a_person=("stage", "acceptance"))
    def record(
        self,
        id: Id,
        stage: Annotated[StageName, Arg()],
        evidence: Annotated[Document | None, document("The payload, written out.")] = None,
        *,
        dispatch: Annotated[
            str | None, Arg("ID", "Build the payload from what the journal knows of this dispatch.")
        ] = None,
    ) -> TaskView:
        """Record a stage. Both forms pass the same guards. Acceptance is for an operator."""
        return stages.record(self._context, id, stage, evidence, dispatch)

    @verb(AGENT, tool="Write a report. Use partial, blocked or failed to say why the task stops short of DONE.")
    def report(
        self,
        id: Id,
        outcome: Annotated[Outcome | str, Arg(takes=Outcome)],
        summary: Annotated[Text, Arg("TEXT", "What happened, in a sentence or two.")],
    ) -> Evidence:
        """Write a Markdown report. Success needs current work and a PASS review, or no file is written.

        Blocked or failed also frees the sessions that are bound to the task, unless one of its workers is running.
        """
        written = stages.report(self._context, id, Outcome(outcome), summary)
        if outcome in (Outcome.BLOCKED, Outcome.FAILED):
            sessions.set_aside(self._context, id)
        return written

    @verb(READER)
    def check(self, id: Id, target: Annotated[Literal["done"], Arg()] = "done") -> Closable:
        """Give every reason that `close` would give, and change nothing."""
        stages.check(self._context, id)
        return Closable(id, target)

    @verb(AGENT)
    def close(self, id: Id) -> TaskView:
        """Check every gate afresh, and move to DONE. There is no other way there."""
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
        """Commit a DONE task's reviewed change with its proof, and offer a pull request's text.

        Your other work and staging stay as they are. Your git hooks and signing apply.
        """
        return committing.commit(self._context, id, message, on_progress, trust_hooks)

    @verb(READER, tool="Show a task's change, in `pages` if it is long.")
    def diff(
        self,
        id: Id,
        files: Annotated[
            Sequence[str | Path], Arg("PATH...", "Only these files or folders.", Form.PATHS, "--file", Sequence[Text])
        ] = (),
        page: Annotated[int, Arg("N", "A long diff comes in pages.")] = 1,
        *,
        cwd: Path | None = None,
        page_characters: int | None = None,
    ) -> Diff:
        """Show the task's change: what would ship. That of ended work never changes."""
        return reading.diff(self._context, id, files, page, cwd, page_characters)

    @verb(READER, key="criteria")
    def acceptance_status(self, id: Id) -> tuple[CriterionView, ...]:
        """Show each criterion as PASS, FAIL or UNVERIFIED."""
        return reading.criteria(self._context, id)

    @verb(READER, key="dispatches")
    def dispatch_status(self, id: Id) -> tuple[DispatchView, ...]:
        """Show the task's dispatches."""
        return reading.dispatches(self._context, id)

    @verb(READER)
    def telemetry(self, id: Id) -> Telemetry:
        """Show the time, tool calls, tokens and cost of its workers and its descendants', unknown apart from zero."""
        return reading.telemetry(self._context, id)

    @verb(READER)
    def ref(
        self,
        file: Annotated[str | PathLike[str], Arg("PATH", "A file in the project.", takes=str)],
        *,
        cwd: Path | None = None,
    ) -> Evidence:
        """Give a file's {path, sha256} reference."""
        return reading.reference_to(self._context, cwd / file if cwd else file)

    @verb(AGENT)
    def checkpoint(self, id: Id, reason: Why) -> TaskView:
        """Note where work stands, for `resume` to show."""
        return stages.checkpoint(self._context, id, reason)

    @verb(AGENT, takes_up=True, tool="Take up an earlier task. Shows its last checkpoint and what is in flight.")
    def resume(self, id: Id) -> TaskView:
        """Show the last checkpoint and what is in flight. It spends nothing."""
        return reading.view_of(self._context, id)

    @verb(AGENT)
    def bind(self, id: Id, session: Annotated[Text, Arg("ID", "The agent's session.")]) -> Binding:
        """Hold a session to this task. It can move within the task's tree, and beyond once its own has ended."""
        sessions.bind(self._context, id, session)
        return Binding(id, session)

    @method
    def scene(self, session: str) -> "sessions.Scene | None":
        """A bound session's task, or once that has ended its nearest open ancestor, and all that is in flight."""
        return sessions.scene(self._context, session)

    @method
    def bound_to(self, session: str) -> str | None:
        """The id of that task."""
        scene = sessions.scene(self._context, session)
        return scene.task.id if scene else None

    @verb(AGENT)
    def refresh_inputs(self, id: Id, reason: Why) -> TaskView:
        """Pin the intake, its sources and the project's checks as they are now. If they differ, stages are void."""
        return contracts.refresh_inputs(self._context, id, reason)

    @verb(AGENT)
    def reclassify(
        self,
        id: Id,
        classification: Annotated[
            "Classification | Document", document("The new risk or signals, a reason and evidence.")
        ],
    ) -> TaskView:
        """Change the task's risk. Recorded stages become void, and what was spent stays spent.

        \b
        {"risk": "CONTROLLED", "reason": "It touches saved games", "evidence": "src/store.py writes this field"}
        """
        return contracts.reclassify(self._context, id, classification)

    @verb(AGENT)
    def design_compare(
        self,
        id: Id,
        baseline: Annotated[str | PathLike[str], Arg("PATH", "The pinned source that the plan revises.", takes=str)],
        file: Annotated[str | PathLike[str], Arg("PATH", "The plan, one of the analysis artifacts.", takes=str)],
        *,
        cwd: Path | None = None,
    ) -> Evidence:
        """Compare a plan with the source that it revises, for the reviewer."""
        paths = (cwd / path if cwd and (cwd / path).exists() else path for path in (baseline, file))
        return stages.design_compare(self._context, id, *paths)

    @verb(AGENT)
    def export_external(
        self,
        id: Id,
        out: Annotated[
            str | PathLike[str] | None,
            Arg("FILE", "Default: a new file under .statemachines/evidence/external/.", takes=str | None),
        ] = None,
        *,
        cwd: Path | None = None,
    ) -> Packet:
        """Write a packet for an external reviewer, with a receipt to fill in. A packet is never overwritten."""
        return decisions.export_external(self._context, id, cwd / out if cwd and out else out)

    @verb(PERSON)
    def import_external(
        self, id: Id, receipt: Annotated["Receipt | Document", document("The receipt.", flag="--file")]
    ) -> TaskView:
        """Take in an external reviewer's receipt."""
        return decisions.import_external(self._context, id, receipt)

    @verb(PERSON)
    def accept(self, id: Id, statement: Annotated[Text, Arg("TEXT", "The Product Owner's own words.")]) -> TaskView:
        """As Product Owner, accept the work and each manual gate. The task closes if nothing else is open."""
        decisions.decide(self._context, id, "ACCEPTED", statement)
        return advancing.advance(self._context, id, None, advancing.CLOSING)

    @verb(PERSON)
    def reject(
        self, id: Id, statement: Annotated[Text, Arg("TEXT", "What is wrong. The next worker is told.")]
    ) -> TaskView:
        """As Product Owner, reject the work as it stands. The task stays open."""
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

        A failure stays tolerated for later work in the project, until its test passes.
        """
        return overrides.tolerate(self._context, id, reason, tests, on_progress)

    @verb(PERSON)
    def skip_baseline(self, id: Id, reason: Why) -> TaskView:
        """Go on without a baseline for each check that has none. All their failures then count as the work's."""
        return overrides.skip_baseline(self._context, id, reason)

    @verb(PERSON)
    def adopt_settings(self, id: Id) -> TaskView:
        """Accept the settings and the policy as they now stand, for the open tasks in this checkout."""
        return overrides.adopt_settings(self._context, id)

    @verb(PERSON)
    def recover(self, id: Id, reason: Why) -> TaskView:
        """Settle all that is in flight, once its workers have stopped, and end any running check."""
        return overrides.recover(self._context, id, reason)

    @verb(PERSON)
    def dispatch_reconcile(
        self,
        id: Id,
        dispatch_id: Annotated[str, Arg("ID", "The dispatch.", flag="--dispatch")],
        request: Annotated[
            "Reconciliation | Document", document("status (failed or cancelled), reason and reference.")
        ],
    ) -> DispatchView:
        """Fail or cancel one dispatch, citing evidence that its worker has stopped. It never completes or refunds."""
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
            Sequence[Metric | str], Arg(help="Remove this ceiling wherever it is reached.", takes=Sequence[Metric])
        ] = (),
        write: Annotated[Sequence[Text], Arg("PATH...", "Also add these to the task's paths.", Form.PATHS)] = (),
        cancel: Annotated[Sequence[str], Arg("ID", "Also give up this dispatch, unless it has been launched.")] = (),
        cwd: Path | None = None,
    ) -> TaskView:
        """Raise every limit that is in the way, the task's and its ancestors', and each no further than it takes."""
        room = Room(workers, reviews, tuple(map(Metric, lift)))
        return overrides.make_room(self._context, id, room, write, cancel, reason, cwd)

    @verb(PERSON)
    def extend_dispatch(
        self,
        id: Id,
        request: Annotated[
            "DispatchExtension | Document | None",
            document("Or in full: previousLimit, maxDispatches, reason and reference."),
        ] = None,
        *,
        to: NewLimit = None,
        reason: WhyMore = None,
    ) -> TaskView:
        """Raise the task's own limit on dispatches. What is spent stays spent, and ancestors keep their limits."""
        return overrides.extend(self._context, id, request, to, reason, reviews=False)

    @verb(PERSON)
    def extend_review(
        self,
        id: Id,
        request: Annotated[
            "ReviewExtension | Document | None",
            document("Or in full: previousLimit, maxReviews, reason and reference."),
        ] = None,
        *,
        to: NewLimit = None,
        reason: WhyMore = None,
    ) -> TaskView:
        """Raise the limit on review rounds."""
        return overrides.extend(self._context, id, request, to, reason, reviews=True)

    @verb(PERSON)
    def lift(self, id: Id, ceiling: Annotated[Metric | str, Arg(takes=Metric)], reason: Why) -> TaskView:
        """Remove the ceiling on time, and with it the deadline, or that on cost."""
        return overrides.lift(self._context, id, Metric(ceiling), reason)

    @verb(PERSON)
    def waive_merge(
        self, id: Id, child: Annotated[str, Arg("TASK", "The child that ran in another worktree.")], reason: Why
    ) -> TaskView:
        """Let the task close without a child's files exactly as it left them."""
        return overrides.waive_merge(self._context, id, child, reason)

    @verb(PERSON, key="sessions")
    def unbind(
        self,
        id: Id,
        session: Annotated[str | None, Arg("ID", "Default: every session that is bound to the task.")] = None,
    ) -> tuple[str, ...]:
        """Free the sessions that are bound to the task or to a descendant."""
        return sessions.unbind(self._context, id, session)

    @verb(PERSON)
    def cancel(self, id: Id, reason: Why) -> TaskView:
        """End the task without finishing it, and any running check. Every dispatch must be settled."""
        return stages.cancel(self._context, id, reason)
