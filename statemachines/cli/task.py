"""`statemachines task`, and how tasks, dispatches and jobs read."""

import os
from collections.abc import Iterable, Sequence
from shlex import join

from statemachines.cli.deriving import Texts, Verbs
from statemachines.cli.output import columns, format_reasons
from statemachines.evidence.standing import Standing
from statemachines.evidence.wording import listing
from statemachines.kernel import codec, documents
from statemachines.operations.clients import BRIEF
from statemachines.operations.proofs.views import Committed
from statemachines.operations.tasks.verbs import Tasks
from statemachines.operations.tasks.views import (
    Binding,
    Closable,
    DispatchView,
    FlagView,
    JobView,
    Packet,
    TaskSummary,
    TaskView,
    Telemetry,
)
from statemachines.tasks import advice
from statemachines.tasks.facts import Evidence
from statemachines.workspace.changes import Diff

DISPATCHES_SHOWN = 8
_SUBJECT_WIDTH = 160


def _task(view: TaskView) -> str:
    if view.launch and os.environ.get(BRIEF):
        launch = f"Launch {view.launch.agent} with this prompt: {advice.tag(view.launch.dispatch)}"
        return f"Task {view.id} is {view.state}\n{columns([('Objective', view.objective)])}\n\n{launch}"
    budget = view.budget
    rest = f" (left for workers: {budget.left.workers}, for reviews: {budget.left.reviews})"
    spend = budget.summary + (rest if view.gates else "")
    spend += "".join(f", {budget.used.get(m, 0):,} of {ceiling:,} {m}" for m, ceiling in budget.ceilings.items())
    facts = [
        ("Objective", view.objective),
        ("Risk", f"{view.risk} ({view.risk_reason}); mode {view.mode}"),
        ("Budget", spend),
        ("Paths", listing(view.write_paths)),
        ("Parent", view.parent),
        ("Checkpoint", view.checkpoint),
        ("Report", view.report),
        *(("External", f"{r.id} by {r.actor}: {r.verdict}, {len(r.findings)} findings") for r in view.external_reviews),
        *(("Tolerated", f"{listing(t.tests)} in {t.check}: {t.reason}") for t in view.tolerated),
        *(("Note", note) for note in view.notes if view.gates),
    ]
    gates = [
        ("met" if gate.met else "unmet", gate.name, reason) if position == 0 else ("", "", reason)
        for gate in view.gates
        for position, reason in enumerate([r.message for r in gate.reasons] or [""])
    ]
    hidden = len(view.dispatches) - DISPATCHES_SHOWN
    sections = {
        "Done just now": columns((step,) for step in view.steps),
        "Dispatches" + (f" (and {hidden} earlier)" if hidden > 0 else ""): _dispatches(
            view.dispatches[-DISPATCHES_SHOWN:]
        ),
        "Flags": "" if view.launch else columns((f.id, _flag(f), f.answer or "") for f in view.flags),
        "Gates": "" if view.launch else columns(gates),
        "Waiting for a person" if view.standing is Standing.WAITING else "Waiting": format_reasons(view.waiting),
        "Next": columns((command,) for command in view.next[1 if view.launch else 0 :]),
    }
    if view.launch:
        sections[f"Launch {view.launch.agent} with this prompt"] = "\n" + view.launch.prompt.rstrip()
    head = f"Task {view.id} is {view.state}\n{columns(row for row in facts if row[1])}"
    return "\n\n".join([head, *(f"{title}\n{body}" for title, body in sections.items() if body)])


def _flag(flag: FlagView) -> str:
    """A long list is cut short between two names. JSON and the reviewer get all of it."""
    first = flag.subject[:_SUBJECT_WIDTH].rpartition(", ")[0] if len(flag.subject) > _SUBJECT_WIDTH else ""
    return f"{first}, ... {flag.meaning}" if first else f"{flag.subject} {flag.meaning}"


def _run(view: TaskView) -> str:
    assert view.run
    run, spent = view.run, view.run.spent
    review = next((dispatch.review for dispatch in reversed(view.dispatches) if dispatch.review), None)
    cost = spent.cost_usd.known
    money = (
        "cost unknown"
        if cost is None
        else f"{'at least ' * (spent.cost_usd.total is None)}${cost:,.{2 if cost >= 0.1 else 4}f}"
    )
    tokens = [f"{spent.tokens.known:,.0f} tokens"] if spent.tokens.known else []
    facts = [
        ("Branch", view.branch),
        ("Checkout", os.path.isdir(view.checkout) and view.checkout),
        ("Commit", view.commit and view.commit[:12]),
        *(("Check", f"{job.name}: {job.status}" + (f" ({job.tests})" if job.tests else "")) for job in view.checks),
        *(("Tolerated", f"{listing(t.tests)} in {t.check}: {t.reason}") for t in view.tolerated),
        ("Review", review and f"{review.verdict}, by {run.reviewer}"),
        *(("Finding", f"{f.severity} {f.status}: {f.description}") for f in (review.findings if review else ())),
        *(("Flag", f"{_flag(f)}: {f.answer or 'unanswered'}") for f in view.flags),
        ("Flags", not view.flags and view.commit and "none"),
        ("Worker", run.last_words and f"said: {run.last_words}"),
        *(("Note", note) for note in view.notes),
        ("Spent", "; ".join([money, *tokens, view.budget.summary])),
    ]
    ending = [f"Deal with the stop below, then resume: {view.next[-1]}"] if view.waiting and view.next else []
    ending += [f"To merge it: {command}" for command in view.next if view.commit]
    head = f"Task {view.id} is {view.state}\n{columns(row for row in facts if row[1])}"
    return "\n\n".join(filter(None, [head, run.changes, *ending]))


def _summaries(tasks: Sequence[TaskSummary]) -> str:
    rows = columns((t.id, t.state, t.risk, t.objective[:80]) for t in tasks)
    return rows or 'No tasks. Start one: statemachines task start "OBJECTIVE" --write PATH'


def _dispatches(views: Iterable[DispatchView]) -> str:
    return columns(
        (d.id, d.state, d.kind if d.purpose == "delivery" else d.purpose, _result(d) or ", ".join(d.write_paths))
        for d in views
    )


def _dispatch(view: DispatchView) -> str:
    facts = [
        ("Task", view.task),
        ("Role", view.agent),
        ("Writes", ", ".join(view.write_paths)),
        ("Handoff", view.handoff),
        ("Result", _result(view)),
        ("Stray changes", ", ".join(view.stray_paths)),
    ]
    return f"Dispatch {view.id} is {view.state}\n{columns(row for row in facts if row[1])}"


def _job(view: JobView) -> str:
    took = f" in {view.duration_ms / 1000:.1f} s" if view.duration_ms is not None else ""
    facts = [
        ("Job", view.job),
        ("Command", join(view.command)),
        ("Tests", view.tests),
        ("Log", view.log.path if view.log else None),
    ]
    return f"Check {view.name}: {view.status}{took}\n{columns(row for row in facts if row[1])}"


def _diff(view: Diff) -> str:
    if not view.files:
        return "Nothing has changed."
    names = [f"{file} (with earlier edits)" if file in view.earlier else file for file in view.files]
    more = [f"\nPage {view.page} of {view.pages}. For the next, add --page {view.page + 1}."] * (view.page < view.pages)
    return "\n".join([*([*names, ""] if view.page == 1 else ()), view.patch.removesuffix("\n"), *more])


def _committed(view: Committed) -> str:
    facts = [
        ("Files", listing(view.files)),
        ("Left out", listing(view.left_out)),
        ("Not committed", view.edited_since and f"edits made after the review, in {listing(view.edited_since)}"),
        *(("Unstaged", f"another version of {path}, kept as {copy}") for path, copy in view.superseded.items()),
        ("Checks", "ran again, on the commit's own tree" * view.rechecked),
    ]
    head = f"{'Already committed' if view.repeated else 'Committed'} as {view.commit[:12]}"
    lines = [f"{head} on {view.branch or 'a detached HEAD'}", columns(row for row in facts if row[1])]
    return "\n".join(
        [*lines, "", f"For a pull request: {view.pull_request.title}", "", view.pull_request.body.rstrip()]
    )


def _telemetry(view: Telemetry) -> str:
    totals = {
        "Time (ms)": view.duration_ms,
        "Tool calls": view.tool_calls,
        "Tokens": view.tokens,
        "Cost (USD)": view.cost_usd,
    }
    rows = []
    for name, (total, known, coverage) in totals.items():
        partly = f"unknown; at least {known:,}, from {coverage:.0%} of the attempts" if known is not None else "unknown"
        rows.append((name, partly if total is None else f"{total:,}"))
    models = [
        ("Model requested", view.requested.model),
        ("Models observed", ", ".join(view.observed_models) or "unknown"),
    ]
    return columns([("Attempts started", view.started), *rows, *models])


def _result(view: DispatchView) -> str | None:
    return view.review.verdict if view.review else view.diagnosis


TEXTS: Texts = {
    TaskView: _task,
    DispatchView: _dispatch,
    JobView: _job,
    Diff: _diff,
    Committed: _committed,
    Telemetry: _telemetry,
    Closable: lambda view: f"{view.id} can be closed.",
    Binding: lambda view: f"Session {view.session} is bound to {view.id}.",
    Packet: lambda packet: "\n".join([packet.path, *packet.notes]),
    Evidence: lambda file: codec.dumps(documents.dump(file)).decode(),
    "run": _run,
    "report": lambda file: str(file.path),
    "tasks": _summaries,
    "prompt": str.rstrip,
    "criteria": lambda criteria: columns(criteria) or "The task has required checks only.",
    "dispatches": lambda views: _dispatches(views) or "Nothing has been reserved.",
    "sessions": lambda freed: f"Freed {', '.join(freed)}." if freed else "No session is bound to it.",
}
task = Verbs("task", Tasks, TEXTS)
