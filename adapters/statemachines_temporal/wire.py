"""What travels through Temporal. Data and events are the texts that a journal would store."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from attrs import asdict
from temporalio.exceptions import ApplicationError

from statemachines import Failure, Instance, InvalidInput, Lifecycle, Reason, Refused, Unavailable
from statemachines.adapter import Command
from statemachines.adapter.documents import loads
from statemachines.adapter.workflows import decode, encode, state_name

Machine = Lifecycle[Any, Any, Any]

_FAILURES: dict[str | None, type[Failure]] = {kind.__name__: kind for kind in (Refused, InvalidInput, Unavailable)}


@dataclass
class Value:
    state: str
    data: str

    @classmethod
    def of(cls, machine: Machine, instance: Instance[Any, Any]) -> "Value":
        return cls(state_name(instance.state), encode(machine.data_type, instance.data)[0])

    def read(self, machine: Machine) -> Instance[Any, Any]:
        return Instance(machine.read_state(self.state), decode(machine.data_type, loads(self.data)))


@dataclass
class Sent:
    """An event or, with no name, the data of a new instance."""

    name: str
    body: str
    key: str | None = None

    @classmethod
    def of(cls, event: object, key: str | None = None) -> "Sent":
        return cls(type(event).__name__, encode(type(event), event)[0], key)

    def read(self, machine: Machine) -> object:
        """An event that the machine lacks gets a class of its name, for the machine to refuse."""
        kind = machine.event_by_name.get(self.name)
        return type(self.name, (), {})() if kind is None else decode(kind, loads(self.body))


@dataclass
class Answer:
    value: Value
    first: Sent | None = None
    """What came first under the key, if it had been used. `value` is then that one's result."""


@dataclass
class Pending:
    """A timer with the time that it is due, or an effect with its key."""

    state: str
    slot: int
    due: float = 0
    effect: Sent | None = None


@dataclass
class Carried:
    """What one run of a workflow hands to the next, which begins with an empty history."""

    value: Value
    keys: dict[str, Answer]
    spawned: list[tuple[str, str, int]]
    pending: list[Pending]


@dataclass
class Start:
    id: str
    sent: Sent
    carried: Carried | None = None


@dataclass
class Request:
    """For an activity."""

    machine: str
    state: str
    slot: int
    effect: Sent


@dataclass
class Reply:
    result: Sent | None = None
    problem: str | None = None
    """Why the handler's result cannot be stored."""


def workflow_id(machine: Machine, id: str) -> str:
    return f"{quote(machine.name, safe='')}/{id}"


def to_temporal(failure: Failure) -> ApplicationError:
    kind = next(name for name, kind in _FAILURES.items() if isinstance(failure, kind))
    return ApplicationError(str(failure), *map(asdict, failure.reasons), type=kind, non_retryable=True)


def from_temporal(error: BaseException | None) -> Failure | None:
    if not isinstance(error, ApplicationError) or error.type not in _FAILURES:
        return None
    return _FAILURES[error.type](*(_reason(**fields) for fields in error.details))


def _reason(commands: list[list[Any]], **fields: Any) -> Reason:
    return Reason(**fields, commands=tuple(Command(tuple(argv), by, tuple(fill)) for argv, by, fill in commands))
