"""Reads the Markdown that a worker leaves: its status, the paths that it needs, and a reviewer's block."""

import json
import re
from typing import Literal, NamedTuple

from attrs import Factory, frozen

from statemachines.evidence.review import Assessment, Condition, Finding, Verdict
from statemachines.kernel import documents
from statemachines.kernel.documents import Text
from statemachines.kernel.errors import InvalidInput
from statemachines.tasks.facts import Evidence
from statemachines.tasks.vocabulary import Handoff, Review

MAX_BYTES = 2 * 2**20
REVIEW_FENCE = "nccgs-review"

_FENCE = re.compile(r"\s*(`{3,}|~{3,})([^`]*)")
_REVIEW_BLOCK = re.compile(rf"^[ \t]*(`{{3,}}|~{{3,}}) *{REVIEW_FENCE}\s.*?^[ \t]*\1", re.MULTILINE | re.DOTALL)
_MARKUP = re.compile(r"</?\w{1,8}>|\[[xX]\]|[*_`]")
_STATUS = re.compile(r"(?:[^\w~<\[]|\d)*+status\s*+[:|]\W*+(.*)", re.IGNORECASE)
_BARE_HEADING = re.compile(r"\W*+status\W*+", re.IGNORECASE)
_WORD = re.compile(r"(COMPLETE|PARTIAL|INCOMPLETE|BLOCKED|FAILED)\b")
_COMPLETE = re.compile(r"completed?\s*+([^\w\s?/].*)?", re.IGNORECASE)
_QUALIFIED = re.compile(r"\b(partial(ly)?|partly|mostly|almost|except|not yet|incomplete)\b", re.IGNORECASE)
_PARTIAL = re.compile(r"partial\b", re.IGNORECASE)
_GAVE_UP = re.compile(r"(blocked|failed)\b", re.IGNORECASE)
_NEEDS = re.compile(r"[\s>#*_+-]*+(?:\d++\.\s++)?[*_`]*+needs[*_`]*+\s*+(?::[*_]*+|$)(.*)", re.IGNORECASE)
_ITEM = re.compile(r"\s*+(?:[-*+]|\d++\.)\s++(.*)")
_REMARK = re.compile(r"(?:^|\s)(?:\(|[-#\u2013\u2014]++\s|(?:because|since|so|to|for|which)\s)|:\s")
_WORDS = re.compile(r"""`([^`]++)`|"([^"]++)"|'([^']++)'|([^\s,;`]++)""")


@frozen(kw_only=True)
class ReviewBlock:
    schema_version: Literal[1]
    task_id: Text
    contract_hash: Text
    snapshot: Text
    verdict: Verdict
    criteria_met: bool
    findings: tuple[Finding, ...]
    conditions: tuple[Condition, ...]
    flags: dict[str, str] = Factory(dict)


class Fence(NamedTuple):
    info: str
    lines: list[str]


def read_handoff(file: Evidence, content: bytes) -> Handoff:
    prose, fences = _split(content)
    # A fence that holds one line dresses it up; a longer one quotes something.
    said = _statuses([*prose, *(fence.lines[0] for fence in fences if len(fence.lines) == 1)])
    # Findings have statuses too, so lines in the protocol's own capitals come first.
    said = [status for status in said if _WORD.match(status)] or said
    if any(_PARTIAL.match(status) for status in said):
        return Handoff(file, "PARTIAL")
    complete = any(_COMPLETE.fullmatch(status) and not _QUALIFIED.search(status) for status in said)
    return Handoff(file, "COMPLETE" if complete else None, gave_up=not complete and any(map(_GAVE_UP.match, said)))


def is_meant_as_one(content: bytes) -> bool:
    """It states a status of any kind, or paths that it needs."""
    return bool(_statuses(_split(content)[0]) or read_needs(content))


def read_needs(content: bytes) -> list[list[str]]:
    """The words of each `Needs:` line, or of each item in a list under it, up to any remark. Some may be paths."""
    lines, in_list = [], False
    for line in filter(str.strip, _split(content)[0]):
        if stated := _NEEDS.fullmatch(line.strip()) or (_ITEM.fullmatch(line) if in_list else None):
            lines.append(_REMARK.split(stated[1], 1)[0])
        in_list = bool(stated and (stated.re is _ITEM or not stated[1].strip()))
    found = ([_bare("".join(word)) for word in _WORDS.findall(line)] for line in lines)
    return [words for line in found if (words := list(filter(None, line)))]


def _bare(word: str) -> str:
    """Without emphasis, a line number or the end of a sentence."""
    return re.sub(r"^\*\*(.+)\*\*$|(?::\d+)+$", r"\1", re.sub(r"(?<=[^./])[.:]$", "", word))


def read_review(content: bytes, task: str, contract_hash: str, snapshot: str | None) -> Review:
    """The assessment in a handoff's one review block, which must be about what its reviewer was given."""
    blocks = [fence for fence in _split(content)[1] if fence.info == REVIEW_FENCE]
    if len(blocks) != 1:
        found = f"{len(blocks)} {REVIEW_FENCE} blocks, and may have only one" if blocks else f"no {REVIEW_FENCE} block"
        return Review(None, (f"the review gave no verdict: its handoff has {found}",))
    try:
        block = documents.load(ReviewBlock, documents.parse("\n".join(blocks[0].lines), REVIEW_FENCE), REVIEW_FENCE)
    except InvalidInput as error:
        return Review(None, tuple(reason.message for reason in error.reasons))
    named = [
        ("taskId", block.task_id, task),
        ("contractHash", block.contract_hash, contract_hash),
        ("snapshot", block.snapshot, snapshot),
    ]
    if wrong := tuple(f"{REVIEW_FENCE}: {key} is {given}, not {true}" for key, given, true in named if given != true):
        return Review(None, wrong)
    return Review(Assessment(block.verdict, block.criteria_met, block.findings, block.conditions, block.flags))


def own_words(content: str) -> str:
    """A handoff without its review block."""
    return _REVIEW_BLOCK.sub("", content).strip()


def _split(content: bytes) -> tuple[list[str], list[Fence]]:
    """Lines outside any fence, and the outermost fences."""
    prose: list[str] = []
    fences: list[Fence] = []
    opening = ""
    for line in re.split("\r\n|\r|\n", content.decode(json.detect_encoding(content), "replace")):
        fence = _FENCE.fullmatch(line)
        if not opening and fence:
            opening = fence[1]
            fences.append(Fence(fence[2].strip(), []))
        elif opening and fence and fence[1].startswith(opening) and not fence[2].strip():
            opening = ""
        else:
            (fences[-1].lines if opening else prose).append(line)
    return prose, fences


def _statuses(lines: list[str]) -> list[str]:
    found, heading = [], ""
    for line in filter(None, (_MARKUP.sub("", line).strip() for line in lines)):
        if stated := _STATUS.match(heading + line):
            found.append(stated[1])
        heading = "status:" if _BARE_HEADING.fullmatch(line) else ""
    return found
