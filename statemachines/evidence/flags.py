"""A flag is something about a change that its reviewer must not miss. A PASS answers each one."""

import re
from collections.abc import Iterable, Iterator, Mapping
from enum import StrEnum

from attrs import frozen

from statemachines.evidence.wording import listing
from statemachines.kernel import codec

MOST_OF_A_KIND = 3
"""More than this many become one flag."""
_SUBJECTS_SHOWN = 30
_SEEN_AT_A_GLANCE = 5
_BLANKS = re.compile(r"<[^<>]*>|text|todo|tbd|answer|why it is sound|n/?a|none|null", re.IGNORECASE)


class Kind(StrEnum):
    STRAY_CHANGE = "stray-change"
    TEST_LOST = "test-lost"
    NO_TESTS = "no-tests"
    SUITE_NOT_RUN = "suite-not-run"
    TEST_EDITED = "test-edited"
    TEST_SETUP = "test-setup"
    FLAKY_TEST = "flaky-test"
    DEPENDENCY = "dependency"
    IGNORED_FILE = "ignored-file"
    IGNORED_LOST = "ignored-lost"
    UNIGNORED = "unignored"
    COMMIT_UNCHECKED = "commit-unchecked"


MEANINGS = {
    Kind.STRAY_CHANGE: "changed outside the worker's paths",
    Kind.TEST_LOST: "ran before this change, and is now gone or skipped",
    Kind.NO_TESTS: "ran no test",
    Kind.SUITE_NOT_RUN: "has changes, and a test suite that no check runs until a person adds it",
    Kind.TEST_EDITED: "holds a test that did not pass at the start, or what that relies on, and was edited",
    Kind.TEST_SETUP: "decides how tests are found or run, and has changed",
    Kind.FLAKY_TEST: "failed, and then passed on the same source",
    Kind.DEPENDENCY: "is a changed dependency that the checks may have run without",
    Kind.IGNORED_FILE: "was written or newly imported, but git ignores it: the checks saw it, and it will not ship",
    Kind.IGNORED_LOST: "was there at the start and has been deleted; git ignores it, so there is no copy",
    Kind.UNIGNORED: "was there and ignored at the start, and would now ship",
    Kind.COMMIT_UNCHECKED: "could not run on the last commit, so a test that the earlier edits dropped would not show",
}


@frozen
class Flag:
    id: str
    kind: Kind
    subject: str


def flags_for(found: Mapping[Kind, Iterable[str]]) -> tuple[Flag, ...]:
    """The same subjects always give the same ids."""
    flags = []
    for kind in Kind:
        subjects = sorted(set(found.get(kind, ())))
        for group in [subjects] if len(subjects) > MOST_OF_A_KIND else [[subject] for subject in subjects]:
            # The count leads, so that it is still there where a long line is cut short.
            count = f"each of these {len(group):,}: " if len(group) > _SEEN_AT_A_GLANCE else ""
            flags.append(Flag(f"{kind}-{codec.digest(group)[:6]}", kind, count + listing(group, _SUBJECTS_SHOWN)))
    return tuple(flags)


def unanswered(flags: Iterable[Flag], answers: Mapping[str, str]) -> Iterator[Flag]:
    """An answer is in the reviewer's own words: neither a blank to fill in, nor the flag read back."""
    for flag in flags:
        own_words = answers.get(flag.id, "").strip()
        if _BLANKS.fullmatch(own_words):
            own_words = ""
        for ours in (MEANINGS[flag.kind], flag.id, flag.kind, flag.subject):
            own_words = own_words.replace(ours, "")
        if sum(map(str.isalpha, own_words)) < 2:
            yield flag
