"""What passes between the controller and a role: the messages that it reads, and the tools that it reports through."""

from collections.abc import Collection
from enum import StrEnum, auto
from typing import Any, TypeAlias, TypeVar

from attrs import field, frozen

from statemachines import InvalidInput
from statemachines.adapter import documents
from statemachines.adapter.cer import CycleView, Packet, Purpose, RoleView, Verdicts, is_reviewer
from statemachines.adapter.documents import Text, described, schema_of

MAX_BYTES = 64 * 2**10


@frozen
class Ready:
    """Tell the controller that you are ready, with the coordinates that it gave you."""

    role: Text
    target_root: Text
    return_target: Text


@frozen
class Received:
    """Tell the controller that a batch has reached you."""

    batch_id: Text
    payload_digest: Text


class ResultStatus(StrEnum):
    DONE = auto()
    BLOCKED = auto()


@frozen(kw_only=True)
class Findings(Received):
    summary: Text
    adjacent_backlog: tuple[Text, ...] = field(default=(), metadata=described("Worth doing, but not in this batch."))
    scope_change_requests: tuple[Text, ...] = field(default=(), metadata=described("Each stops work for the user."))


@frozen(kw_only=True)
class Result(Findings):
    """Give the controller your batch's result, or say why you are blocked. It cannot be changed afterwards."""

    status: ResultStatus
    writer_closed: bool = field(default=False, metadata=described("For the closeout: you will write no more."))


@frozen(kw_only=True)
class Review(Findings):
    """Give the controller your review. It cannot be changed afterwards."""

    verdicts: Verdicts
    acceptance_blockers: tuple[Text, ...] = field(default=(), metadata=described("Acceptance that is not met."))
    worker_regressions: tuple[Text, ...] = field(default=(), metadata=described("What the batch has broken."))


Report: TypeAlias = Ready | Received | Result | Review
R = TypeVar("R", bound=Report)


def tools_of(role: str) -> list[dict[str, Any]]:
    return [
        {"type": "function", "name": _tool(kind), "description": kind.__doc__, "inputSchema": schema_of(kind)}
        for kind in (Ready, Received, Review if is_reviewer(role) else Result)
    ]


def read(tool: str, arguments: object, expected: Collection[type[R]]) -> R:
    """Codex checks no arguments, so we do."""
    kinds = {_tool(kind): kind for kind in expected}
    if tool not in kinds:
        raise InvalidInput.of(f"{tool}: is not for this turn", fix=f"call {' or '.join(kinds)}")
    if len(documents.dumps(arguments)) > MAX_BYTES:
        raise InvalidInput.of(f"{tool}: is larger than the limit of {MAX_BYTES // 2**10} KiB", fix="be brief")
    return documents.load(kinds[tool], arguments, tool)


def handshake(role: RoleView, view: CycleView) -> str:
    coordinates = {"role": role.name, "targetRoot": view.target_root, "returnTarget": view.controller}
    return _message(f"{role.prompt}\nTo push it, call cer_ready with these values. Then end your turn.", coordinates)


def delivery(packet: Packet) -> str:
    return _message(
        "Here is a batch. It replaces any that you have not finished. This turn is read-only: do not begin. "
        "Call cer_received with its batchId and payloadDigest, and end your turn. You will be told when to start.",
        documents.dump(packet),
    )


def go_ahead(packet: Packet) -> str:
    if is_reviewer(packet.role):
        task = (
            "Read the sources and the changed files yourself, and write nothing. Try to show that the acceptance "
            "is not met, or that the change does not serve the outcome. Name each fault, then call cer_review."
        )
    elif packet.payload.get("purpose") == Purpose.CLOSEOUT:
        task = "Write nothing. Call cer_result, saying what was delivered, with writerClosed true."
    else:
        task = (
            "Read its sources, then do what it asks and no more. Leave every file outside its allowedScope as it "
            "was, build output included, and leave no command running. Never undo a change that you did not make. "
            "If a stop condition holds, stop and report blocked. End by calling cer_result."
        )
    identity = {"batchId": packet.batch_id, "payloadDigest": packet.payload_digest}
    return _message(f"Start this batch, unless you have been told to before. {task}", identity)


def _tool(kind: type) -> str:
    return f"cer_{kind.__name__.lower()}"


def _message(instruction: str, data: object) -> str:
    """Other people's words travel only in the JSON, where they cannot pass for the instruction."""
    return f"{instruction}\n{documents.pretty(data)}"
