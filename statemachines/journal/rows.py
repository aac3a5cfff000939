"""What a journal stores, and the hash that chains an instance's events. Later releases must read all of it."""

from datetime import timedelta
from hashlib import sha256
from typing import Any, Final, NamedTuple, Self

from attrs import frozen

from statemachines.journal import faults
from statemachines.kernel import codec
from statemachines.kernel.storing.stamps import EPOCH

FORMAT = 3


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
    plan: int = 0
    """Of the schedule by which its rows of the agenda were made, or 0 if it has none."""

    @property
    def instance(self) -> tuple[str, str]:
        return self.machine, self.id


class RegisterRow(NamedTuple):
    """A second record that an instance was created, which outlives the removal of its state and all its events."""

    seq: int
    machine: str
    id: str


class Kind:
    """Of a row of the agenda."""

    STAY: Final = "stay"
    """The instance has been in this state since `at`. The body is how many jobs the state has."""
    TIMER: Final = "timer"
    """The body is when it fires."""
    EFFECT: Final = "effect"
    """The body is what its handler is given."""
    CHILDREN: Final = "children"
    """The body has their ids by name, and `attempts` counts those that have ended."""
    REPORT: Final = "report"
    """A child's duty to tell its parent that it has ended. It belongs to no state."""


class Status:
    WAITING: Final = "waiting"
    RUNNING: Final = "running"
    STUCK: Final = "stuck"
    DONE: Final = "done"
    """It is kept until its state is left, so that no later definition starts it again."""


class AgendaRow(NamedTuple):
    machine: str
    id: str
    state: str
    slot: int
    """The job's place among those of its state, from 1. A stay has 0, and a job that has been set aside less."""
    kind: str
    name: str
    key: str
    """No other job has the same, in this entry into its state or any other. A stay has none."""
    at: int
    """When the state was entered."""
    body: str
    seal: bytes
    """A digest of all the above, which never change while the rest do."""
    status: str = Status.WAITING
    due: int | None = None
    attempts: int = 0
    lapses: int = 0
    """How often a lease on it has run out since an attempt last came to an end."""
    error: str | None = None

    def sealed(self) -> Self:
        return tuple.__new__(type(self), (*self[:9], sha256(codec.dumps(self[:9])).digest()[:8], *self[10:]))

    def afresh(self, now: int) -> Self:
        """As it was before anything went wrong."""
        if self.kind == Kind.CHILDREN:
            is_complete = self.attempts == len(codec.loads(self.body))
            return self._replace(status=Status.WAITING, due=now if is_complete else None, error=None)
        due = int(self.body) if self.kind == Kind.TIMER else now
        return self._replace(status=Status.WAITING, due=due, attempts=0, lapses=0, error=None)


TABLES: dict[str, Any] = {
    "journal_events": EventRow,
    "journal_instances": InstanceRow,
    "journal_register": RegisterRow,
    "journal_agenda": AgendaRow,
}


def digest_of(data: str) -> bytes:
    return sha256(data.encode()).digest()[:16]


def link(previous_hash: bytes, fields: tuple[Any, ...], digest: bytes) -> bytes:
    """An event's hash. `fields` are those of its row from `seq` to `result`."""
    return sha256(previous_hash + digest + codec.dumps(fields)).digest()


@frozen(kw_only=True)
class Entry:
    """One event in the history. It holds plain values, so you can read it without the machine's definition."""

    seq: int
    """Its sequence number, which rises through the whole journal."""
    machine: str
    id: str
    event: str
    """The name of the event's class. An instance's first is "Created", with its first data as the body."""
    body: Any
    """The event's fields, as JSON values."""
    state: str
    """The state after the event."""
    at: str
    """When it happened, in UTC and ISO 8601 form."""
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
