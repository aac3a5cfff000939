"""`statemachines cycle`, and how a cycle reads."""

from statemachines.cer.documents.routing import Routing
from statemachines.cer.status import CycleView
from statemachines.cli.deriving import Texts, Verbs
from statemachines.cli.output import columns, format_reasons
from statemachines.evidence.wording import listing
from statemachines.kernel import codec, documents
from statemachines.operations.cycles import Cycles


def _describe(view: CycleView) -> str:
    rows = [("outcome", view.anchor.outcome), ("root", view.target_root), ("C", f"{view.controller}  {view.title}")]
    for role in view.roles:
        standing = "retired" if role.retired else "ready" if role.ready else f"create {role.operation.value}"
        rows.append((role.name, f"{role.thread_id or role.tag}  {role.title}  ({standing})"))
        rows += [("", line) for line in (role.prompt or "").splitlines() if not role.candidates and not view.blockers]
    for sent in view.batches:
        outcome = sent.disposition.accepted_as if sent.disposition else sent.stage
        rows.append((sent.batch_id, f"{sent.role} {sent.purpose}, {outcome}: {sent.objective}"))
        if made := sent.disposition:
            rows += [("", line) for line in (made.summary, listing(made.files), *made.checks, *made.defects) if line]
    rows += [("message", f"{batch.message_id} is {batch.delivery.value}") for batch in view.open]
    rows.append(("repairs", f"{view.repairs_spent} of {view.repair_budget} spent"))
    rows.append(("acceleration", f"{view.acceleration.mode}: {view.acceleration.reason}"))
    lists = {
        "roadmap": [f"{step.standing}: {step.condition}" for step in view.roadmap] if view.anchor.conditions else (),
        "inferred": view.brief.safe_inferences,
        "feedback": view.brief.user_feedback,
        "defect": view.defects,
        "unmet": view.unmet,
        "backlog": view.backlog,
        "drift check": [view.drift_due] if view.drift_due else [],
        "archive": view.archive,
        "warning": view.warnings,
        "next": () if view.blockers else view.next,
    }
    rows += [(label, item) for label, items in lists.items() for item in items]
    return "\n".join([view.card, *(f"  {label:13} {text}" for label, text in rows)])


def _with_packet(view: CycleView) -> str:
    if view.blockers or not view.open:
        return _describe(view)
    packet = view.open[-1].packet
    return f"{_describe(view)}\n\nDeliver to {packet.thread_id}:\n{codec.pretty(documents.dump(packet))}"


def _route(routing: Routing) -> str:
    parts = documents.dump(routing.checkpoint) or {}
    rows = [(key, item) for key, value in parts.items() for item in (value if isinstance(value, list) else [value])]
    return f"{routing}\n{columns(rows)}".rstrip()


_TEXTS: Texts = {
    **dict.fromkeys(["send", "resend", "close"], _with_packet),
    "status": lambda view: f"{_describe(view)}\n{format_reasons(view.blockers)}".rstrip(),
    CycleView: _describe,
    Routing: _route,
}
cycle = Verbs("cycle", Cycles, _TEXTS)
