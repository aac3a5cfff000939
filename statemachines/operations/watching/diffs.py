"""A change, a page at a time, with each finding under its line."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import Literal, NamedTuple

from attrs import frozen

from statemachines.evidence.review import Finding
from statemachines.operations.accounts import Made
from statemachines.workspace.paths import inside

PAGE_LINES = 200
FIRST_FILES = 20
"""No more than these are compared until the reader goes on to others."""

_HEADER = re.compile(r"^diff --git .*\n((?:(?!diff )\w.*\n)*)(?:--- .*\n\+\+\+ .*\n)?", re.MULTILINE)
_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)(?:,(\d+))? @@")


class Spot(NamedTuple):
    """Where the reader wants to be: on a page, or at a file or one of its lines."""

    page: int = 1
    file: str | None = None
    line: int | None = None


class Line(NamedTuple):
    kind: Literal["added", "removed", "kept", "note"]
    text: str
    old: int | None = None
    new: int | None = None


@frozen
class FileDiff:
    path: str
    earlier: bool
    """These edits were there, uncommitted, before the work began."""
    text: str
    """Hunks, after any notes on what they cannot show."""
    size: int
    added: int
    removed: int

    @classmethod
    def of(cls, path: str, earlier: bool, patch: str) -> "FileDiff":
        text = _HEADER.sub(r"\1", patch, count=1 + patch.count("\ndiff --git "))
        return cls(path, earlier, text, text.count("\n"), text.count("\n+"), text.count("\n-"))

    def lines(self, most: int = -1) -> Iterator[Line]:
        old = new = None
        for text in self.text.split("\n", most)[:-1]:
            if hunk := text.startswith("@@") and _HUNK.match(text):
                old, new = int(hunk[1]) - 1, int(hunk[2]) - 1
            if hunk or old is None or new is None or text[:1] not in ("+", "-", " "):
                yield Line("note", text)
            elif text[0] == "+":
                yield Line("added", text[1:], None, new := new + 1)
            elif text[0] == "-":
                yield Line("removed", text[1:], old := old + 1)
            else:
                yield Line("kept", text[1:], old := old + 1, new := new + 1)

    def shows(self, line: int | None) -> bool:
        hunks = (hunk for part in f"\n{self.text}".split("\n@@")[1:] if (hunk := _HUNK.match(f"@@{part[:99]}")))
        return line is not None and any(0 <= line - int(hunk[2]) < int(hunk[3] or 1) for hunk in hunks)


@frozen
class Part:
    """As much of one file as lies on the page."""

    file: FileDiff
    lines: list[Line]
    continued: bool
    findings: dict[int | None, list[Finding]]
    """By line. Those that name none, or one that the diff lacks, are under None."""
    sought: bool


@frozen
class DiffPage:
    paths: tuple[str, ...]
    files: Sequence[FileDiff]
    """Those that have been compared."""
    complete: bool
    findings: dict[str, list[Finding]]
    parts: list[Part]
    page: int
    has_more: bool

    def path_with(self, finding: Finding) -> str | None:
        """The changed file that it is about."""
        return next((path for path, found in self.findings.items() if finding in found and path in self.paths), None)

    @property
    def pages(self) -> int | None:
        return _pages(self.files) if self.complete else None


def page_of(made: Made, findings: Iterable[Finding], spot: Spot, *, whole: bool) -> DiffPage:
    """A spot that the change no longer has leads to the nearest page."""
    files = _compared(made, FIRST_FILES + 1)
    complete = len(files) <= FIRST_FILES
    if not complete and (whole or spot.file or spot.page >= _pages(files)):
        files, complete = _compared(made, None), True
    by_path = defaultdict(list)
    for finding in findings:
        by_path[inside(made.changes.checkout, finding.file or "") or ""].append(finding)
    # A finding's line is one of the file as it is now, which is as the last of its diffs leaves it.
    last = {file.path: file for file in files}
    sought = last.get(spot.file or "")
    page = _page_with(files, sought, spot.line) if sought else max(1, min(spot.page, _pages(files)))
    parts = [
        Part(
            file,
            lines,
            start > 0,
            _placed(file, by_path.get(file.path, []) * (last[file.path] is file)),
            file is sought,
        )
        for file, start, lines in _window(files, (page - 1) * PAGE_LINES)
    ]
    has_more = page < _pages(files) or not complete
    return DiffPage(made.changes.files(made.change), files, complete, dict(by_path), parts, page, has_more)


@lru_cache(maxsize=8)
def _compared(made: Made, most: int | None) -> Sequence[FileDiff]:
    (snapshots, checkout, commit, _), change, withheld = made

    def every() -> Iterator[FileDiff]:
        for earlier, old, new in ((True, change.before, change.start), (False, change.start, change.after)):
            paths = dict.fromkeys(snapshots.changed(old, new)) if old != new else {}
            for path in paths.keys() & withheld:
                yield FileDiff.of(path, earlier, "It was ignored when the work began, so it is not shown.\n")
            if shown := paths.keys() - withheld:
                patches = snapshots.patches(old, new, shown, checkout=checkout, commit=commit)
                yield from (FileDiff.of(path, earlier, text) for path, text in patches)

    return list(islice(every(), most))


def _rows(file: FileDiff) -> int:
    """Its heading takes one."""
    return file.size + 1


def _pages(files: Iterable[FileDiff]) -> int:
    return -(-sum(map(_rows, files)) // PAGE_LINES)


def _page_with(files: Sequence[FileDiff], sought: FileDiff, line: int | None) -> int:
    within = (row for row, each in enumerate(sought.lines(), 1) if each.new == line) if sought.shows(line) else ()
    return (sum(map(_rows, files[: files.index(sought)])) + next(iter(within), 0)) // PAGE_LINES + 1


def _window(files: Iterable[FileDiff], start: int) -> Iterator[tuple[FileDiff, int, list[Line]]]:
    """Each file on the page that begins at row `start`, with how many of its rows came before, and its lines."""
    for file in files:
        if -PAGE_LINES < start < _rows(file):
            yield file, start, list(islice(file.lines(start + PAGE_LINES - 1), max(0, start - 1), None))
        start -= _rows(file)


def _placed(file: FileDiff, findings: Iterable[Finding]) -> dict[int | None, list[Finding]]:
    placed = defaultdict(list)
    for finding in findings:
        placed[finding.line if file.shows(finding.line) else None].append(finding)
    return dict(placed)
