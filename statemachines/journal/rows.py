"""What a journal stores, and the hash that chains an instance's events. Later releases must read all of it."""

from datetime import timedelta
from hashlib import sha256
from typing import Any, NamedTuple

from attrs import frozen

from statemachines.journal import faults
from statemachines.kernel import codec
from statemachines.kernel.storing.stamps import EPOCH

FORMAT = 2


class EventRow(NamedTuple):
    seq: int
    previous: int
    """The seq of the same instance's event before this one; 0 for its first."""
    machine: str
    id: str
    version: int
    event: str
    body: str
    state: str
    at: int
    """Microseconds since 1970."""
    key: str | None
    result: str | None
    """The data after the event, for a key's repeats (see `results`), and whole where a new version's replay starts."""
    digest: bytes
    """Of the data after the event, which ties current state to the chain even where no definition is at hand."""
    hash: bytes

    @property
    def hashed(self) -> tuple[Any, ...]:
        """The fields from `seq` to `result`, which `link` takes."""
        return self[:-2]


class InstanceRow(NamedTuple):
    machine: str
    id: str
    version: int
    state: str
    seq: int
    hash: bytes
    data: str

    @property
    def instance(self) -> tuple[str, str]:
        return self.machine, self.id


class RegisterRow(NamedTuple):
    """A second record that an instance was created, which outlives the removal of its state and all its events."""

    seq: int
    machine: str
    id: str


TABLES: dict[str, Any] = {"journal_events": EventRow, "journal_instances": InstanceRow, "journal_register": RegisterRow}


def digest_of(data: str) -> bytes:
    return sha256(data.encode()).digest()[:16]


def link(previous_hash: bytes, fields: tuple[Any, ...], digest: bytes) -> bytes:
    """An event's hash. `fields` are those of its row from `seq` to `result`."""
    return sha256(previous_hash + digest + codec.dumps(fields)).digest()


@frozen(kw_only=True)
class Entry:
    """One event of the history, in plain values, so that reading it needs no definition."""

    seq: int
    machine: str
    id: str
    event: str
    """The name of the event's class. An instance's first is "Created", with its first data as the body."""
    body: Any
    state: str
    """The state after the event."""
    at: str
    key: str | None

    @classmethod
    def of(cls, row: EventRow) -> "Entry":
        try:
            codec.dumps(row.hashed)  # SQLite lets a column of text hold bytes
            body, moment = codec.loads(row.body), EPOCH + timedelta(microseconds=row.at)
        except (ValueError, TypeError, OverflowError):
            raise faults.damaged("the journal", f"event {row.seq} cannot be read") from None
        at = moment.isoformat(timespec="microseconds").replace("+00:00", "Z")
        return cls(
            seq=row.seq, machine=row.machine, id=row.id, event=row.event, body=body, state=row.state, at=at, key=row.key
        )
