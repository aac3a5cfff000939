"""Runs users' own machines in a project's journal, from plain values."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from types import NoneType
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from attrs import evolve, frozen

from statemachines.deferring import deferred
from statemachines.journal.journal import Journal
from statemachines.kernel import codec, documents
from statemachines.kernel.crashes import crashed
from statemachines.kernel.definition import Trigger, trigger_type
from statemachines.kernel.errors import Failure, InvalidInput, Reason, Refused
from statemachines.kernel.lifecycle import Instance, Lifecycle, sendable, where
from statemachines.kernel.storing import values
from statemachines.kernel.storing.kinds import class_of, is_record
from statemachines.kernel.table import Elapsed, state_name
from statemachines.kernel.timers import SPANS, duration
from statemachines.operations import catalogue
from statemachines.operations.declaration import (
    Arg,
    Caller,
    Form,
    M,
    Service,
    verb,
)

if TYPE_CHECKING:
    from statemachines.kernel import analysis, routes
    from statemachines.operations import deploying
else:
    globals().update(deferred("statemachines", "kernel.analysis kernel.routes operations.deploying"))

AnyMachine = Lifecycle[Any, Any, Any]


@frozen
class InstanceView:
    """An instance of one of your machines, in plain values."""

    machine: str
    id: str
    state: str
    active: tuple[str, ...]
    """The innermost active states. Only a statechart can have more than one."""
    final: bool
    events: tuple[str, ...]
    """The events that have a transition from this state. Timers are left out, since nobody can send one."""
    data: Any
    repeated: bool
    """Whether the key was used before, so that this is the first result and nothing happened."""
    dry_run: bool = False


Named = Annotated[AnyMachine | str, Arg("MACHINE", form=Form.POSITIONAL, takes=Any)]
Id = Annotated[str, Arg("ID", "The instance's id.")]
Data = Annotated[
    object, Arg("JSON", "Its data: a JSON object, a file that holds one, or - for standard input.", Form.JSON)
]
Key = Annotated[str | None, Arg("KEY", "A repeat with this key gives the first result and does nothing.")]


class Listed(NamedTuple):
    """One instance in the result of `Machines.list`."""

    id: str
    state: str
    active: tuple[str, ...]


class Route(NamedTuple):
    """The shortest path from an instance's state to a goal."""

    machine: str
    id: str
    state: str
    goal: str
    steps: "tuple[routes.Leg, ...]"


class Soundness(NamedTuple):
    """A machine's size, with a reason for each mistake that `Machines.check` found in it."""

    machine: str
    states: int
    transitions: int
    reasons: tuple[Reason, ...]


class Machines(Service[M]):
    """Run and check state machines of your own.

    MACHINE is a TOML or JSON file, module:attribute, or a built-in name. A TOML file looks like this:

    \b
    name = "release"
    initial = "draft"
    final = ["shipped"]
    states = ["draft", "staged", "shipped"]
    transitions = [
      { trigger = "stage", source = "draft", dest = "staged" },
      { trigger = "ship", source = "staged", dest = "shipped", when = [{ pointer = "/ok", op = "eq", value = true }] },
    ]
    """

    @verb(Caller.HOST)
    def new(self, machine: Named, id: Id, data: Data = None, key: Key = None) -> InstanceView:
        """Create an instance of a machine, in its initial state."""
        own = _own(_found(machine))
        typed = typed_as(own.data_type, data)
        documents.load(documents.Text, id, "id")
        journal = self._context.ensure()
        with running_rules():
            return _view(own, id, journal.create(own, id, typed, key))

    @verb(Caller.HOST)
    def send(
        self,
        machine: Named,
        id: Id,
        event: Annotated[str, Arg("EVENT", form=Form.POSITIONAL)],
        data: Data = None,
        key: Key = None,
        dry_run: Annotated[bool, Arg(help="Show what would happen, and change nothing.")] = False,
    ) -> InstanceView:
        """Send an event to an instance.

        EVENT is a trigger's name or, for a machine written in Python, the name of the event's class. A refused event
        changes nothing.
        """
        own, journal = _own(_found(machine)), self._context.journal
        if (kind := own.event_by_name.get(event)) is None:
            raise Refused(*own.why_not(journal.get(own, id), trigger_type(event.replace("\0", ""))()))
        if issubclass(kind, Elapsed):
            raise InvalidInput.of(f"EVENT: {event} is a timer, which only a worker fires, once it is due")
        typed = event_of(kind, data)
        with running_rules():
            if dry_run:
                return evolve(_view(own, id, _rehearsed(journal, own, id, typed, key)), dry_run=True)
            return _view(own, id, journal.send(own, id, typed, key))

    @verb(Caller.READER)
    def show(self, machine: Named, id: Id) -> InstanceView:
        """Show an instance's state and data, and the events that it takes."""
        found = stored(_found(machine))
        return _view(found, id, self._context.journal.get(found, id))

    @verb(Caller.READER, key="instances")
    def list(
        self,
        machine: Named,
        state: Annotated[str | None, Arg("STATE", "Only those in this state, at any depth.")] = None,
        older_than: Annotated[
            str | None, Arg("TIME", "Only those in their state for longer than this, such as 24h.")
        ] = None,
        after: Annotated[str | None, Arg("ID", "Start after this id, the last of the page before.")] = None,
        limit: Annotated[int | None, Arg("N", "List at most this many.")] = None,
    ) -> Sequence[Listed]:
        """List a machine's instances, in the order of their ids."""
        if (age := duration(older_than or "0s")) is None or older_than == "":
            raise InvalidInput.of(f"older-than: must be {SPANS}, not {older_than!r:.60}")
        journal = self._context.journal
        before = journal.now() - age if older_than else None
        found = journal.list(stored(_found(machine)), state, entered_before=before, after=after, limit=limit)
        return [Listed(id, where(each.state), (*map(state_name, each.active),)) for id, each in found.items()]

    @verb(Caller.READER)
    def route(self, machine: Named, id: Id, to: Annotated[str, Arg("STATE", "The state to reach.")]) -> Route:
        """Find the fewest events that take an instance to a state.

        It also lists the guards that must pass on the way. It sends nothing.
        """
        found = stored(_found(machine))
        current = self._context.journal.get(found, id)
        return Route(found.name, id, where(current.state), to, routes.route(found, current, to))

    @verb(Caller.READER, unmet=lambda found: found.reasons)
    def diff(
        self,
        old: Annotated[AnyMachine | str, Arg("OLD", form=Form.POSITIONAL, takes=Any)],
        new: Annotated[AnyMachine | str, Arg("NEW", form=Form.POSITIONAL, takes=Any)],
        max_moves: Annotated[int, Arg("N", help="How far to search on from each instance of a chart.")] = 20_000,
    ) -> "deploying.Comparison":
        """Check that a new version of a machine is safe to deploy.

        It lists the differences between the definitions OLD and NEW. It fails if NEW cannot read an unfinished instance
        in the journal, or would leave one with no way to finish.
        """
        return deploying.compare(self._context.journal, stored(_found(old)), stored(_found(new)), max_moves)

    @verb(Caller.READER, unmet=lambda found: found.reasons)
    def check(self, machine: Named) -> Soundness:
        """Look for mistakes in a machine's definition.

        It finds unreachable states, dead ends, endless loops, and transitions that an earlier one always overrides.
        """
        found = stored(_found(machine))
        faults = analysis.check(found, catalogue.RESTING.get(found.name, ()))
        return Soundness(found.name, len(found.states), len(found.transitions), tuple(faults))


def stored(machine: AnyMachine) -> AnyMachine:
    """The machine, if the instances that a journal holds under its name are its own."""
    if catalogue.is_reserved(machine.name) and catalogue.builtin_machines().get(machine.name) is machine:
        return machine
    return _own(machine)


def _own(machine: AnyMachine) -> AnyMachine:
    """Built-in machines move only through their own commands, and no other machine takes one's name."""
    if catalogue.is_reserved(machine.name):
        message = f"{machine.name} is a built-in machine, which moves only through its own commands"
        fix = "give a machine of your own another name"
        raise Refused(Reason("built-in-machine", message, fix))
    return machine


def _found(machine: AnyMachine | str) -> AnyMachine:
    return catalogue.lifecycle(machine) if isinstance(machine, str) else machine


def _view(machine: AnyMachine, id: str, instance: Instance[Any, Any]) -> InstanceView:
    state, data = instance
    events = tuple(sendable(machine.accepts(state)))
    plain = codec.loads(values.encode(machine.data_type, data, loose=True)[0])
    active = tuple(map(state_name, instance.active))
    return InstanceView(
        machine.name, id, where(state), active, state in machine.final, events, plain, instance.repeated
    )


@contextmanager
def running_rules() -> Iterator[None]:
    try:
        yield
    except Failure:
        raise
    except (Exception, SystemExit) as error:
        raise crashed(error) from error


class _Undone(Exception):
    """Rolls a rehearsal back."""


def _rehearsed(journal: Journal, machine: AnyMachine, id: str, event: object, key: str | None) -> Instance[Any, Any]:
    """In a real transaction, so that keys and what can be stored are judged as they would be."""
    with suppress(_Undone), journal.transaction() as transaction:
        result = transaction.send(machine, id, event, key)
        raise _Undone
    return result


def event_of(kind: type, plain: object) -> Any:
    return kind(typed_as(dict[str, Any], plain)) if issubclass(kind, Trigger) else typed_as(kind, plain)


def typed_as(kind: Any, plain: object) -> Any:
    """Plain values, spelt as the journal stores them, as a `kind`. Nothing given is an empty object."""
    plain = {} if plain is None and kind is not NoneType else plain
    if is_record(class_of(kind)) or class_of(kind) is dict:
        documents.load(dict[str, Any], plain, "data")
    return values.take(kind, plain, "data")
