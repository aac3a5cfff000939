"""A proof is the trailers of a commit's message. They say what was checked and reviewed, and need no journal."""

import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from attrs import frozen

from statemachines.evidence.checks import CheckSettings, TimeoutMs
from statemachines.kernel import codec, documents
from statemachines.kernel.documents import Name
from statemachines.kernel.errors import InvalidInput, Reason, Refused

_TITLE_WIDTH = 72
_OURS = re.compile(r"^(?=Proof-(?:Work|Tree|Change|Check|Review|Tolerated|Seal)\s*:)", re.IGNORECASE | re.MULTILINE)
_ANY_TRAILER = re.compile(r"[\w-]+: .*|\(cherry picked from commit \w+\)")
_MEANS_MORE = re.compile(rf"{_ANY_TRAILER.pattern}|(?:#|---|diff -).*")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@frozen
class Work:
    kind: str
    """Such as `task` or `batch`."""
    id: str
    snapshot: str
    """The start of the reviewed snapshot's hash, which tells it from other work of the same name."""


@frozen
class Fingerprint:
    """What a commit changes."""

    parent: str | None
    before: str
    """A digest of the changed files as the parent has them."""
    after: str
    edits: str
    """A digest of the changed lines and their neighbours, without line numbers, so that it survives a clean rebase."""


@frozen
class Checked:
    name: Name
    command: tuple[str, ...]
    passed: int | None = None
    """How many tests. None for a check that has only an exit code."""
    cwd: str | None = None
    junit: str | None = None
    timeout_ms: TimeoutMs | None = None

    @property
    def settings(self) -> CheckSettings:
        """Without the check's variables. Those may be secrets, so no proof has them."""
        return CheckSettings(self.command, self.timeout_ms, self.cwd, junit=self.junit)


@frozen
class Reviewer:
    role: str
    agent: str | None = None
    model: str | None = None
    flags: int | None = None
    """How many it answered."""
    earlier: Literal[True] | None = None
    """It approved an earlier version, and later reviews were of the difference."""

    def __str__(self) -> str:
        known = ", ".join(filter(None, (self.agent, self.model, self.earlier and "of an earlier version")))
        return f"{self.role} ({known})" if known else self.role


@frozen
class Excused:
    check: str
    test: str
    reason: str


@frozen
class Tree:
    id: str
    folder: str | None = None
    """The project's root, where that lies below the repository's."""


@frozen
class Proof:
    work: Work
    tree: Tree
    """What the checks ran on."""
    change: Fingerprint
    """What was reviewed."""
    checks: tuple[Checked, ...] = ()
    reviews: tuple[Reviewer, ...] = ()
    tolerated: tuple[Excused, ...] = ()


class _Key(NamedTuple):
    field: str
    repeats: bool


_KEYS = {
    "Proof-Work": _Key("work", False),
    "Proof-Tree": _Key("tree", False),
    "Proof-Change": _Key("change", False),
    "Proof-Check": _Key("checks", True),
    "Proof-Review": _Key("reviews", True),
    "Proof-Tolerated": _Key("tolerated", True),
}
_SEAL = "Proof-Seal"


def words_for(objective: str) -> str:
    """A commit's message, where nobody has written one. Git takes no part of it for a trailer, a comment or a patch."""
    lines = [" ".join(line.split()) for line in objective.strip().splitlines()]
    lines[0] = re.sub(r"^#\S*", r"[\g<0>]", re.sub(r"^#+ ", "", lines[0]))  # a heading, or an issue's number
    if len(title := lines[0]) > _TITLE_WIDTH:
        title = title[: _TITLE_WIDTH - 2].rsplit(" ", 1)[0] + "..."
    body = (f"> {line}" if _MEANS_MORE.fullmatch(line) else line for line in lines[title == lines[0] :])
    return "\n".join([title, "", *body])


def tidied(words: str) -> str:
    """As git would clean them up, and with any line quoted that could pass for a part of a proof."""
    lines = (line.rstrip() for line in _CONTROL.sub("", words).split("\n"))
    return _OURS.sub("> ", re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip())


def naming(work: Work) -> str:
    """The line by which the commit of this work is found."""
    return _line("Proof-Work", work)


def message_with(words: str, proof: Proof) -> str:
    """Trailers that end the words stay trailers."""
    words = tidied(words)
    _, *paragraphs = words.split("\n\n")
    ends_in_trailers = bool(paragraphs) and all(map(_ANY_TRAILER.fullmatch, paragraphs[-1].split("\n")))
    sealed = words + ("\n" if ends_in_trailers else "\n\n") + "".join(f"{line}\n" for line in _lines(proof))
    return f"{sealed}{_SEAL}: {_seal(sealed)}\n"


def claims_a_proof(message: str) -> bool:
    return _OURS.search(message) is not None


def proof_in(message: str) -> Proof:
    """A commit's message contains exactly one proof.

    The message must also be as it was sealed, though other trailers may have been added after it.
    """
    if not claims_a_proof(message):
        fix = "have the change checked and reviewed as a task, and commit it with `task commit`"
        raise Refused(Reason("proof-missing", "it has no proof", fix))
    sealed, *seals = message.split(f"\n{_SEAL}: ")
    if len(seals) != 1:
        raise _altered(f"it holds {len(seals)} proofs, as after a squash" if seals else "its proof has no seal")
    seal, *added = seals[0].rstrip().split("\n")
    foreign = [line for line in added if line and (_OURS.match(line) or not _ANY_TRAILER.fullmatch(line))]
    if foreign or seal.strip() != _seal(sealed):
        raise _altered("its message or its proof was edited")
    try:
        return documents.load(Proof, _fields(sealed), "proof")
    except InvalidInput as error:
        raise _altered(f"its proof cannot be read: {error.reasons[0].message}") from None


def _altered(message: str) -> Refused:
    """A commit's message and proof are still as `task commit` wrote them."""
    fix = "restore the commit, or undo it with `git reset --soft` and commit the work again"
    return Refused(Reason("proof-altered", message, fix))


def _lines(proof: Proof) -> Iterator[str]:
    for key, (field, repeats) in _KEYS.items():
        value = getattr(proof, field)
        yield from (_line(key, each) for each in (value if repeats else [value]))


def _line(key: str, record: object) -> str:
    """JSON keeps anyone's words on their line."""
    known = {name: value for name, value in documents.dump(record).items() if value is not None or name == "parent"}
    return f"{key}: {codec.dumps(known).decode()}"


def _fields(sealed: str) -> dict[str, Any]:
    lines = [line.partition(": ") for line in sealed.split("\n")]
    fields = {}
    for key, (field, repeats) in _KEYS.items():
        values = [documents.parse(value, key) for name, _, value in lines if name == key]
        fields[field] = values[0] if len(values) == 1 and not repeats else values
    return fields


def _seal(sealed: str) -> str:
    """It shows an accident, and stops no forger. Git may tidy blank lines and their ends, so those do not count."""
    lines = [line.rstrip() for line in sealed.split("\n") if line.strip()]
    return f"1 {codec.digest(lines)[:32]}"
