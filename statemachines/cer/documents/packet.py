"""The packet that carries a batch: what makes it sendable, and the digest that fixes it."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from enum import StrEnum, auto
from typing import Annotated, Any

import attrs
from attrs import field, frozen

from statemachines.cer.documents.spelling import snake_keys
from statemachines.kernel import codec, documents
from statemachines.kernel.documents import between, spelt
from statemachines.kernel.errors import Reason, require

Ordinal = Annotated[int, between(1, 10**15)]
MISSING_EVIDENCE_REPLY = "BATCH_BLOCKED_MISSING_PRE_DISPATCH_EVIDENCE"

ROLE = re.compile(r"[ER][1-9][0-9]{0,5}")
_PLACEHOLDER = re.compile(r"\s*<[^<>]*>\s*")
ABSOLUTE = re.compile(r"/|\\\\|[A-Za-z]:[\\/]")
_RELATIVE = re.compile(r"(^|\s)(the|same|above|below|previous|earlier|last|next|current|this|that|tbd)(\s|$)", re.I)


class Lane(StrEnum):
    MAINLINE_OUTCOME = auto()
    DIAGNOSTIC = auto()
    MECHANISM_IMPROVEMENT = auto()
    GOVERNANCE_SELF_IMPROVEMENT = auto()


class Purpose(StrEnum):
    WORK = auto()
    REVIEW = auto()
    REPAIR = auto()
    PERSISTENCE = auto()
    CLOSEOUT = auto()


class Source(StrEnum):
    CLEAN_BASELINE = auto()
    WORKING_MATERIAL = auto()
    DIAGNOSTIC_EVIDENCE = auto()
    AUTHORITY_INPUT = auto()


@frozen
class TruthSource:
    """The four questions about a completion condition."""

    owner: str = ""
    consumer: str = ""
    effect: str = ""
    counterexample: str = ""


@frozen(kw_only=True, field_transformer=snake_keys)
class Evidence:
    """The controller's judgement before dispatch, made readable to the recipient."""

    outcome_anchor: str = ""
    condition: str = ""
    expected_difference: str = ""
    truth_source: TruthSource = TruthSource()
    sources_read: tuple[str, ...] = ()
    lane: Lane | None = None
    drift_conclusion: str = ""
    unblocks: str = ""
    """What it clears the way for, when it improves no condition itself."""


@frozen
class Input:
    """What a batch builds on: by default, the last result that was judged."""

    source: Source
    batch_id: str | None = None
    premises: dict[str, str] = field(factory=dict, hash=False)


@frozen(kw_only=True)
class Brief:
    """The keys of a payload that rules read. Any others travel with it, under the digest."""

    objective: str = ""
    allowed_scope: tuple[str, ...] = ()
    acceptance: tuple[str, ...] = ()
    stop_conditions: tuple[str, ...] = ()
    evidence: Evidence | None = field(default=None, metadata=spelt("pre_dispatch_evidence"))
    candidate_identity: Any = field(default=None, hash=False)
    candidate_manifest: Any = field(default=None, hash=False)
    delivery_evidence: Any = field(default=None, hash=False)
    purpose: Purpose = Purpose.WORK
    input: Input | None = None
    failure_class: str = ""
    method: str = ""
    takeover: str = ""
    """For a new executor's first batch: the state in which the last one left the workspace."""


@frozen(kw_only=True)
class Draft:
    cycle: Annotated[int, between(0, 10**15)]
    role: str
    thread_id: str
    return_target: str
    target_root: str
    batch_id: str
    batch_seq: Ordinal
    simple: bool = False
    payload: dict[str, Any] = field(hash=False)


@frozen(kw_only=True)
class Packet(Draft):
    payload_digest: str
    message_id: str


_SEAL = ("payloadDigest", "messageId")
_BRIEF_KEYS = frozenset(documents.dump(Brief()))


def read_brief(payload: dict[str, Any]) -> Brief:
    """A key that looks like a misspelling of ours is read too, so that it is named and not passed over."""
    ours = (payload.keys() & _BRIEF_KEYS) | set(_near_misses(payload))
    return documents.load(Brief, {key: payload[key] for key in ours}, "payload")


def _near_misses(payload: dict[str, Any]) -> Iterator[str]:
    if others := {_letters(key): key for key in payload.keys() - _BRIEF_KEYS}:
        for absent in _BRIEF_KEYS - payload.keys():
            yield from (others[close] for close in get_close_matches(_letters(absent), others, cutoff=0.8))


def _letters(key: str) -> str:
    return re.sub(r"[\W_]", "", key.casefold())


def unsealed(document: Any) -> Any:
    """A packet's document without its seal, so that an edited one can be sealed again."""
    plain = documents.dump(document)
    return {key: plain[key] for key in plain if key not in _SEAL} if isinstance(plain, dict) else plain


def seal(draft: Draft) -> Packet:
    """The draft with its digest and a message id that follows from it. Refuses one that is not sendable."""
    require(unsendable(draft, read_brief(draft.payload)))
    return stamp(draft)


def stamp(draft: Draft) -> Packet:
    digest = codec.digest(unsealed(draft))
    return Packet(**attrs.asdict(draft, recurse=False), payload_digest=digest, message_id=f"batch-{digest[:24]}")


def is_reviewer(role: str) -> bool:
    return role.startswith("R")


def unsendable(draft: Draft, brief: Brief) -> Iterator[Reason]:
    yield from self_contained(draft, brief)
    yield from carries_evidence(draft, brief)


def matches_its_digest(packet: Packet) -> Iterator[Reason]:
    """A packet has not changed since it was sealed."""
    if codec.digest(unsealed(packet)) != packet.payload_digest:
        message = f"packet {packet.batch_id} does not match its payloadDigest"
        yield Reason("digest-mismatch", message, "ask the controller for the packet as it was sealed")


def self_contained(draft: Draft, brief: Brief) -> Iterator[Reason]:
    """A packet has an objective, a scope, acceptance and stop conditions and a real address, with no placeholder."""
    needed = {
        "objective": brief.objective,
        "allowedScope": brief.allowed_scope,
        "acceptance": brief.acceptance,
        "stopConditions": brief.stop_conditions,
    }
    if is_reviewer(draft.role):
        needed["candidateIdentity"] = brief.candidate_identity
        needed["candidateManifest"] = brief.candidate_manifest
        needed["deliveryEvidence"] = brief.delivery_evidence
    faults = {f"payload.{key}": "is missing" for key, value in needed.items() if _blank(value)}
    faults |= dict(_unreal_coordinates(draft))
    faults |= dict.fromkeys(placeholders(unsealed(draft)), "is still a placeholder")
    for path, fault in list(faults.items())[: documents.MAX_PROBLEMS]:
        yield Reason(
            "packet-not-sendable", f"{path} {fault}", "give the real value: the recipient has no other context"
        )


def carries_evidence(draft: Draft, brief: Brief) -> Iterator[Reason]:
    """Unless a packet is marked `simple`, its payload has every part of `pre_dispatch_evidence`."""
    if draft.simple:
        return
    given = attrs.asdict(brief.evidence or Evidence())
    del given["unblocks"]
    given |= {f"truth_source.{key}": answer for key, answer in given.pop("truth_source").items()}
    if missing := [key for key, value in given.items() if _blank(value)]:
        yield Reason(
            "evidence-missing",
            f"payload.pre_dispatch_evidence lacks {', '.join(missing)}",
            f"the controller adds it and seals again; a recipient answers {MISSING_EVIDENCE_REPLY} and writes nothing",
        )


def _blank(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_blank, value))
    return not (value.strip() if isinstance(value, str) else value)


def _unreal_coordinates(draft: Draft) -> Iterator[tuple[str, str]]:
    ids = {"threadId": draft.thread_id, "returnTarget": draft.return_target, "batchId": draft.batch_id}
    for key, value in ids.items():
        if not value.strip() or len(value) > 200 or not value.isprintable():
            yield key, "is not one line of 1 to 200 characters"
        elif _RELATIVE.search(value):
            yield key, f"is relative wording ({value!r})"
    if not ROLE.fullmatch(draft.role):
        yield "role", f"is {draft.role[:40]!r}, not a role such as E1 or R1"
    if not ABSOLUTE.match(draft.target_root) or "\0" in draft.target_root:
        yield "targetRoot", f"is not an absolute path ({draft.target_root[:80]!r})"


def placeholders(value: object, path: str = "") -> Iterator[str]:
    """The paths in a document whose whole value is a `<placeholder>`."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from placeholders(item, f"{path}.{key}" if path else key)
    elif isinstance(value, list):
        for position, item in enumerate(value):
            yield from placeholders(item, f"{path}[{position}]")
    elif isinstance(value, str) and _PLACEHOLDER.fullmatch(value):
        yield path
