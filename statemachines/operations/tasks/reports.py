"""A task's report in Markdown. Words that others wrote are escaped, so that they stay text."""

from collections.abc import Iterable
from shlex import join

from statemachines.evidence.markdown import bullets, table, text
from statemachines.evidence.review import Finding
from statemachines.evidence.wording import listing
from statemachines.kernel.ledger import Reader
from statemachines.operations.tasks import changes, describing
from statemachines.operations.tasks.opened import OpenedTask
from statemachines.tasks.facts import Evidence, Facts
from statemachines.tasks.model import TaskState
from statemachines.tasks.vocabulary import Outcome


def markdown(reader: Reader, state: TaskState, opened: OpenedTask, facts: Facts, outcome: Outcome, summary: str) -> str:
    task = opened.task
    view = describing.task_view(reader, state, opened, facts)
    gates = [gate for gate in view.gates if gate.name != "report"]  # this is the report
    review = task.review.assessment if task.review else None
    evidence = {
        "inputs": (task.contract.intake_file, *task.contract.sources),
        "checks": tuple(check.evidence for check in view.checks if check.evidence),
        "work": task.work.evidence if task.work else (),
        "review": task.review.evidence if task.review else (),
        "artifacts": tuple(Evidence(*pin) for pin in facts.artifacts.items()),
        "acceptance": task.acceptance.evidence if task.acceptance else (),
    }
    findings: list[tuple[str, Finding]] = [("review", finding) for finding in (review.findings if review else ())]
    findings += ((receipt.id, finding) for receipt in view.external_reviews for finding in receipt.findings)
    unresolved = [
        *(f"{reason.code}: {reason.message}" for gate in gates for reason in gate.reasons),
        *(f"{f.severity} finding, {f.status}: {f.description}" for _, f in findings if f.status != "RESOLVED"),
        *(f"condition {c.id}: {c.description}" for c in (review.conditions if review else ())),
    ]
    strays = dict.fromkeys(path for dispatch in view.dispatches for path in dispatch.stray_paths)
    change = changes.change_of(state, opened, facts.snapshot)
    earlier = set(opened.changed(change.before, change.start))
    decision = task.acceptance.decision if task.acceptance else None
    parts = [
        f"# {text(task.id)}: {outcome}",
        f"Summary: {text(summary)}",
        table(
            "Contract",
            ["Term", "Value"],
            [
                ("Objective", view.objective),
                ("Mode and risk", f"{view.mode}, {view.risk}: {view.risk_reason}"),
                ("State when written", state),
                ("Contract", view.contract_hash),
                ("Snapshot", view.snapshot or "unknown"),
                (
                    "Spent",
                    view.budget.summary,
                ),
            ],
        ),
        bullets("Unresolved", unresolved or ["Nothing."]),
        table(
            "Flags",
            ["Flag", "About", "The reviewer's answer"],
            [(f.id, f"{f.subject} {f.meaning}", f.answer or "none") for f in view.flags],
        ),
        table(
            "Tolerated", ["Check", "Tests", "Why"], [(t.check, listing(t.tests, 200), t.reason) for t in view.tolerated]
        ),
        table(
            "Gates",
            ["Gate", "Status", "Evidence"],
            [(g.name, "met" if g.met else "unmet", _files(evidence.get(g.name, ()))) for g in gates],
        ),
        table("Criteria", ["Criterion", "Status", "Detail"], list(describing.criteria_views(state, task, facts))),
        table(
            "Checks",
            ["Check", "Status", "Tests", "Command", "Log"],
            [(c.name, c.status, c.tests or "", join(c.command), _files([c.log] if c.log else [])) for c in view.checks],
        ),
        table(
            "Dispatches",
            ["Dispatch", "Kind", "Worker", "State", "Result"],
            [
                (
                    d.id,
                    f"{d.kind}, {d.purpose}",
                    d.agent_id or "unknown",
                    d.state,
                    d.review.verdict if d.review else d.diagnosis or "",
                )
                for d in view.dispatches
            ],
        ),
        table(
            "Findings",
            ["From", "Severity", "Status", "Description"],
            [(by, f.severity, f.status, f.description) for by, f in findings],
        ),
        table(
            "External review",
            ["Receipt", "Reviewer", "Verdict"],
            [(r.id, r.actor, r.verdict) for r in view.external_reviews],
        ),
        bullets(
            "Product Owner", [f"{decision.decision} at {decision.decided_at}: {decision.statement}"] if decision else []
        ),
        bullets(
            "Changed files",
            [f"{file} (with earlier edits)" if file in earlier else file for file in changes.files_in(opened, change)],
        ),
        table("Paths added", ["Paths", "Why"], [(listing(w.paths, 200), w.reason) for w in view.widenings]),
        bullets("Notes", view.notes),
        bullets("Changed while no worker owned them", list(strays)),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _files(files: Iterable[Evidence]) -> str:
    return ", ".join(f"{file.path} ({file.sha256[:12]})" for file in files)
