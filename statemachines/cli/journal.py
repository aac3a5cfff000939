"""`statemachines journal`: read, audit, export and import the history."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING

import click

from statemachines.cli.output import Group, columns, prints_aside, show, show_unmet, wants_json
from statemachines.journal.rows import Entry
from statemachines.kernel import codec
from statemachines.operations.declaration import Caller
from statemachines.operations.history import History
from statemachines.operations.project import Project

if TYPE_CHECKING:
    from statemachines.journal.pending import Pending

_GIST_WIDTH = 70


@click.group(cls=Group)
def journal() -> None:
    """Read, audit, back up and restore the stored history.

    The journal is the database that holds the state of every task and machine, and every event that led there.
    """


@contextmanager
def _history() -> Iterator[History]:
    with Project.open() as project:
        yield History(project)


@journal.command(caller=Caller.READER)
@click.option("--machine", metavar="MACHINE", help="Only this machine's events, such as task.")
@click.option("--id", metavar="ID", help="Only the events of instances with this id.")
@click.option("--last", type=click.IntRange(1, 10**6), default=50, metavar="N", help="How many; 50 by default.")
def log(machine: str | None, id: str | None, last: int) -> None:
    """Show the latest events, oldest first.

    With --json, each event comes with all its data.
    """
    with _history() as history:
        entries = history.log(last + 1, machine, id)
    shown, more = entries[-last:], len(entries) > last
    heading = f"The last {_count(last, 'event')}; --last N shows more.\n" if more else ""
    show({"entries": shown, "more": more}, lambda: heading + _table(shown) if shown else "No events yet.")


@journal.command(caller=Caller.READER)
@click.option("--machine", metavar="MACHINE", help="Only this machine's.")
@click.option("--id", metavar="ID", help="Only those of instances with this id.")
@click.option("--stuck", is_flag=True, help="Only those that are stuck.")
@click.option("--limit", type=click.IntRange(1, 10**6), default=100, metavar="N", help="How many; 100 by default.")
def pending(machine: str | None, id: str | None, stuck: bool, limit: int) -> None:
    """List the timers, effects and child machines that are not finished."""
    with _history() as history:
        found = history.pending(machine, id, stuck, limit + 1)
    shown, more = found[:limit], len(found) > limit
    heading = f"The first {limit:,}; --limit N shows more.\n" if more else ""
    show({"pending": shown, "more": more}, lambda: heading + _agenda(shown) if shown else "There are none.")


@journal.command()
@click.option("--machine", required=True, metavar="MACHINE", help="The name of the instance's machine.")
@click.option("--id", required=True, metavar="ID", help="The instance.")
def retry(machine: str, id: str) -> None:
    """Try an instance's stuck timers, effects and children again.

    Work is stuck when retrying at once would not help, as when a reducer raises an exception. Fix the cause and run
    this, and a running worker picks the work up.
    """
    with _history() as history:
        found = history.retry(machine, id)
    show({"pending": found}, lambda: f"These are due now:\n{_agenda(found)}")


@journal.command(caller=Caller.READER)
@click.option("--machine", "machines", multiple=True, metavar="MACHINE", help="Also replay this machine of your own.")
def verify(machines: tuple[str, ...]) -> None:
    """Check that the stored history has not been damaged or edited.

    It reports any event that was altered, removed or reordered, and any state that differs from its history.
    """
    with _history() as history, prints_aside():
        audit = history.verify(machines)
    result = {"events": audit.events, "instances": audit.instances, "replayed": audit.replayed}
    checked = f"{_count(audit.events, 'event')} of {_count(audit.instances, 'instance')}, {audit.replayed:,} replayed"
    if audit.problems:
        show_unmet(result, f"The journal fails its audit ({checked}):", audit.problems)
    show(result, f"The journal is intact: {checked}.")


@journal.command(caller=Caller.READER)
@click.option("--out", required=True, metavar="FILE", help="Where to write it; - for standard output.")
def export(out: str) -> None:
    """Write the whole journal to a file, as a backup or to move it."""
    if out == "-":
        if wants_json():
            raise click.UsageError("--out - and --json both want standard output")
        with Project.open() as project:
            project.context.open_journal(create=False).export(sys.stdout.buffer)
        return
    with _history() as history:
        moved = history.export(out)
    result = {"path": out, "events": moved.events, "instances": moved.instances}
    show(result, f"Exported {_count(moved.events, 'event')} of {_count(moved.instances, 'instance')} to {out}.")


@journal.command("import", caller=Caller.PERSON)
@click.option("--file", required=True, type=click.File("rb"), metavar="FILE", help="An export; - for standard input.")
def import_(file: IO[bytes]) -> None:
    """Restore the journal from an export.

    The journal must be missing or empty. If anything goes wrong, nothing is imported.
    """
    with _history() as history:
        moved = history.restore(file)
    show(moved, f"Imported {_count(moved.events, 'event')} of {_count(moved.instances, 'instance')}.")


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _agenda(found: "list[Pending]") -> str:
    rows = (
        (p.machine, p.id, p.state, p.name, p.status, f"{p.due or ''}"[:19], _cut(p.error or "", 200)) for p in found
    )
    return columns([("MACHINE", "ID", "STATE", "WHAT", "STATUS", "DUE (UTC)", ""), *rows])


def _table(entries: list[Entry]) -> str:
    rows = [("SEQ", "TIME (UTC)", "MACHINE", "ID", "EVENT", "STATE", ""), *map(_cells, entries)]
    widths = [min(40, max(map(len, column))) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _cells(entry: Entry) -> tuple[str, ...]:
    names = entry.machine, entry.id, entry.event, entry.state, _cut(_timer(entry) or _gist(entry.body), _GIST_WIDTH)
    return str(entry.seq), entry.at[:19].replace("T", " "), *(name.replace("\n", "\\n") for name in names)


def _timer(entry: Entry) -> str:
    """A timer's one field is the state that set it, which as `state=` would contradict the column beside it."""
    match entry.body:
        case {"state": str(state), **others} if entry.event.startswith("after ") and not others:
            return f"set in {state}"
    return ""


def _gist(body: object) -> str:
    """A body's fields that say something, the simple ones first."""
    fields = body if isinstance(body, dict) else {"data": body}
    said = sorted(
        (name for name in fields if fields[name] not in (None, "", [], {})),
        key=lambda name: isinstance(fields[name], dict),
    )
    return " ".join(f"{name}={_cut(codec.dumps(fields[name]).decode(), _GIST_WIDTH // 2)}" for name in said)


def _cut(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 3]}..."
