"""A whole journal as JSON Lines: a backup, and the way from one store to another.

A heading comes first, then each row of each table, then a line that marks the end. Each carries a running checksum,
so a line that was changed, lost or repeated is named before it reaches a store.
"""

import io
import json
import zlib
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import IO, Any

from attrs import frozen

from statemachines.journal import faults, forks
from statemachines.journal.rows import FORMAT, TABLES
from statemachines.journal.store import INSTANCES, Connection, Store
from statemachines.kernel import codec
from statemachines.kernel.errors import Blank, Command, InvalidInput, Reason, Refused

_HEADING = b'{"export":"statemachines journal"'
_BINARY = ("digest", "hash", "seal")
_ORDER = {
    "journal_events": "seq",
    "journal_instances": "machine, id",
    "journal_register": "seq",
    "journal_agenda": "machine, id, state, slot",
}


@frozen
class Transfer:
    """How much was exported or imported."""

    events: int
    instances: int

    @classmethod
    def of(cls, rows: Counter[str]) -> "Transfer":
        return cls(rows["journal_events"], rows["journal_instances"])


def export(store: Store, file: IO[bytes]) -> Transfer:
    """Write the journal as it is at one moment. No writer waits for this."""
    counts: Counter[str] = Counter()
    check = 0
    file.write(_HEADING + b',"format":%d}\n' % FORMAT)
    with store.connection("read") as connection:
        connection.check_format()  # as this view has it
        for table, row_type in TABLES.items():
            if table == "journal_agenda" and not connection.has_agenda:
                continue
            select = INSTANCES[connection.has_agenda] if table == "journal_instances" else f"SELECT * FROM {table}"
            for values in connection.stream(f"{select} ORDER BY {_ORDER[table]}"):
                fields = zip(row_type._fields, values, strict=True)
                row = codec.dumps({name: value.hex() if type(value) is bytes else value for name, value in fields})
                check = zlib.crc32(row, check)
                file.write(b'{"table":"%b","row":%b,"check":%d}\n' % (table.encode(), row, check))
                counts[table] += 1
    file.write(b'{"end":true,"check":%d}\n' % check)
    return Transfer.of(counts)


def restore(store: Store, file: IO[bytes], source: str) -> Transfer:
    """Fill a store that has no journal, or an empty one. If this fails, the store is as it was."""
    counts: Counter[str] = Counter()
    lines = _text(file)
    check_heading(lines, source)

    def fill(connection: Connection) -> None:
        if not connection.is_empty():
            raise _not_empty(store.where)
        for table, rows in groupby(_rows(lines, source, counts), itemgetter(0)):
            connection.load(table, map(itemgetter(1), rows))

    if not store.create(fill):
        with store.connection("write") as connection, forks.thread.no_fork:
            if connection.format < FORMAT:
                connection.migrate()
            fill(connection)
            connection.commit()
    return Transfer.of(counts)


def is_export(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_HEADING)) == _HEADING


def _text(file: Any) -> IO[str]:
    """Bytes that are not text are replaced, and then fail their line's checksum."""
    buffered = io.BufferedReader(_Borrowed(file))
    return io.TextIOWrapper(buffered, json.detect_encoding(buffered.peek(4)[:4]), errors="replace")


class _Borrowed(io.RawIOBase):
    """The caller's file, which the wrappers around this must not close."""

    def __init__(self, file: Any) -> None:
        self.readinto = file.readinto  # type: ignore[method-assign]

    def readable(self) -> bool:
        return True


def check_heading(lines: IO[str], source: str) -> None:
    heading = lines.readline(200).encode()
    found = heading.removeprefix(_HEADING + b',"format":').rstrip(b"}\n")
    if not heading.startswith(_HEADING) or not found.isdigit():
        make_one = Command.of("journal", "export", "--out", Blank("FILE"))
        raise InvalidInput.of(f"{source}: is not an export of a journal", fix=make_one)
    if int(found) > FORMAT:
        raise faults.too_new(source, int(found))


def _rows(lines: IO[str], source: str, counts: Counter[str]) -> Iterator[tuple[str, tuple[Any, ...]]]:
    check, number = 0, 1
    for number, text in enumerate(lines, 2):
        try:
            line = codec.loads(text)
            check = check if "end" in line else zlib.crc32(codec.dumps(line["row"]), check)
            if check != line["check"]:
                raise ValueError
            if "end" in line:
                break
            row = {name: bytes.fromhex(value) if name in _BINARY else value for name, value in line["row"].items()}
            values = TABLES[line["table"]](**row)
        except (ValueError, TypeError, KeyError, AttributeError):
            raise _spoilt(source, f"line {number:,} was changed or cut short, or the one before it is lost") from None
        counts[line["table"]] += 1
        yield line["table"], values
    else:
        raise _spoilt(source, f"is cut short after line {number:,}")
    if any(map(str.strip, lines)):
        raise _spoilt(source, f"goes on after its end, in line {number:,}")


def _spoilt(source: str, problem: str) -> InvalidInput:
    return InvalidInput.of(f"{source}: {problem}", fix="use another copy, or export it again; nothing was imported")


def _not_empty(where: str) -> Refused:
    """An import goes into a journal that holds nothing."""
    fix = "move it aside, or name a new store in STATEMACHINES_STORE"
    return Refused(Reason("journal-not-empty", f"{where} already holds events, and an import never merges", fix))
