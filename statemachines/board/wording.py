"""Values as the templates show them. Each function gives plain text, which the templates escape."""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from shlex import quote
from typing import NamedTuple

from markupsafe import Markup

from statemachines.drawing.chart import printable
from statemachines.kernel.errors import Command, Reason
from statemachines.kernel.pointer import Comparison, Op
from statemachines.operations.watching.runs import Span

_LONGEST_LINE = 2000
_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])")
_HASH = re.compile("[0-9a-f]{64}")
_UNITS = (("d", 86_400), ("h", 3600), ("min", 60))
_HIDDEN = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def visible(value: object) -> object:
    """Characters that hide or reorder text are spelt out, so that a command is what it looks like."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return _HIDDEN.sub(lambda found: printable(found[0]), value)
    return value


def without_escapes(log: str) -> str:
    """As a terminal would leave it, but for colour: with no control sequences, and each redrawn line as it ended."""
    lines = _ESCAPE.sub("", log).split("\n")
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)


def code_line(text: str) -> str:
    """A carriage return within a line would pass for the start of another."""
    shown = text.removesuffix("\r")[:_LONGEST_LINE].replace("\r", "\\r")
    return shown if len(text) <= _LONGEST_LINE else f"{shown}… and {len(text) - _LONGEST_LINE:,} more characters"


def way_forward(reason: Reason) -> Iterator[tuple[str, Command | None]]:
    """Its fix in pieces: some words, then the command that they lead up to, if any."""
    rest = reason.fix
    for command in reason.commands:
        words, _, rest = rest.partition(str(command))
        yield words.strip(), command
    if rest.strip():
        yield rest.strip(), None


def not_named_by(commands: Iterable[Command], reasons: Iterable[Reason]) -> list[Command]:
    named = {command for reason in reasons for command in reason.commands}
    return [command for command in commands if command not in named]


class Word(NamedTuple):
    text: str
    """As a shell takes it; or the name of what is to be filled in."""
    is_blank: bool
    is_command: bool
    """What is filled in is a command line, which may have several words."""


def words_of(command: Command) -> list[Word]:
    """Blanks come after the ids, one of which may be spelt like a blank."""
    words, blanks = [], list(command.fill)
    for at, text in reversed(list(enumerate(command.argv))):
        if is_blank := text in blanks:
            blanks.remove(text)
        words.append(Word(quote(text), is_blank, is_blank and command.argv[at - 1] == "--"))
    return words[::-1]


def duration(seconds: float) -> str:
    for unit, size in _UNITS:
        if seconds >= 2 * size:
            return f"{seconds // size:,.0f} {unit}"
    return f"{seconds:.0f} s" if seconds >= 10 else f"{round(seconds, 1):g} s"


def ago(at: str) -> str:
    seconds = _seconds(None) - _seconds(at)
    return f"{duration(seconds)} ago" if seconds >= 10 else "just now"


def is_overdue(at: str) -> bool:
    """A worker would have taken it up by now."""
    return _seconds(None) - _seconds(at) > 60


def clock(at: str) -> str:
    """In local time, which is the reader's, since the board serves only this machine."""
    moment = datetime.fromisoformat(at).astimezone()
    return f"{moment:%H:%M:%S}" if moment.date() == datetime.now().date() else f"{moment:%Y-%m-%d %H:%M:%S}"


def number(value: float) -> str:
    return f"{value:,}"


def sign(op: Op) -> str:
    return Comparison(op).sign


def dollars(value: float) -> str:
    return f"${value:,.2f}" if value == 0 or value >= 0.01 else f"${value:.4f}"


def gist(body: object) -> str:
    """An event's first few words: its own texts, less hashes, and the ids of what it holds."""
    values = list(body.values()) if isinstance(body, dict) else [body]
    values += (value["id"] for value in tuple(values) if isinstance(value, dict) and "id" in value)
    texts = [value[:80] for value in values if isinstance(value, str) and value and not _HASH.fullmatch(value)]
    return " · ".join(texts[:2])


class Bar(NamedTuple):
    """A span on its timeline, in percent of the width."""

    queued_at: float
    started_at: float
    ended_at: float
    seconds: float | None
    """How long it ran. None if it never started."""


class Timeline:
    def __init__(self, spans: Iterable[Span]) -> None:
        every, self._now = list(spans), _seconds(None)
        self.began = min(span.created for span in every)
        self.ended = None if any(span.ended is None for span in every) else max(span.ended or "" for span in every)

    def bar(self, span: Span) -> Bar:
        first, last = _seconds(self.began), self._or_now(self.ended)
        queued, started, ended = map(self._or_now, (span.created, span.started or span.ended, span.ended))
        a, b, c = (round(100 * (at - first) / max(last - first, 0.001), 2) for at in (queued, started, ended))
        return Bar(a, b, c, max(0, ended - started) if span.started else None)

    def _or_now(self, at: str | None) -> float:
        return _seconds(at) if at else self._now


def _seconds(at: str | None) -> float:
    return (datetime.fromisoformat(at) if at else datetime.now(UTC)).timestamp()
