"""Runs users' own machines in a project's journal, from plain values."""

from types import NoneType
from typing import Annotated, Any, NamedTuple

from attrs import frozen

from statemachines.kernel import analysis, codec, documents
from statemachines.kernel.crashes import crashed
from statemachines.kernel.definition import Trigger, trigger_type
from statemachines.kernel.errors import Failure, Reason, Refused
from statemachines.kernel.lifecycle import Instance, Lifecycle, where
from statemachines.kernel.storing import values
from statemachines.kernel.storing.kinds import class_of, is_record
from statemachines.kernel.table import state_name
from statemachines.operations import catalogue
from statemachines.operations.declaration import (
    Arg,
    Caller,
    Form,
    M,
    Service,
    verb,
)

AnyMachine = Lifecycle[Any, Any, Any]


@frozen
class InstanceView:
    machine: str
    id: str
    state: str
    active: tuple[str, ...]
    """The active states that hold no others. A flat machine has one."""
    final: bool
    events: tuple[str, ...]
    """Those that have a transition from this state."""
    data: Any
    repeated: bool
    """Its key had been used before, so this is the first result and nothing happened."""


Named = Annotated[AnyMachine | str, Arg("MACHINE", form=Form.POSITIONAL, takes=Any)]
Id = Annotated[str, Arg("ID", "The instance.")]
Data = Annotated[object, Arg("JSON", "Its data, as a JSON object.", Form.JSON)]
Key = Annotated[str | None, Arg("KEY", "A repeat with this key gives the first result and does nothing.")]


class Soundness(NamedTuple):
    machine: str
    states: int
    transitions: int
    reasons: tuple[Reason, ...]


class Machines(Service[M]):
    """Run and check machines of your own.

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
        """Create an instance, in the initial state."""
        own = _own(_found(machine))
        typed = _typed(own.data_type, data)
        documents.load(documents.Text, id, "id")
        return _view(own, id, self._context.ensure().create(own, id, typed, key))

    @verb(Caller.HOST)
    def send(
        self,
        machine: Named,
        id: Id,
        event: Annotated[str, Arg("EVENT", form=Form.POSITIONAL)],
        data: Data = None,
        key: Key = None,
    ) -> InstanceView:
        """Send an event to an instance."""
        own, journal = _own(_found(machine)), self._context.journal
        if (kind := own.event_by_name.get(event)) is None:
            raise Refused(*own.why_not(journal.get(own, id), trigger_type(event.replace("\0", ""))()))
        typed = kind(_typed(dict[str, Any], data)) if issubclass(kind, Trigger) else _typed(kind, data)
        try:
            return _view(own, id, journal.send(own, id, typed, key))
        except Failure:
            raise
        except (Exception, SystemExit) as error:
            raise crashed(error) from error

    @verb(Caller.READER)
    def show(self, machine: Named, id: Id) -> InstanceView:
        """Show an instance's state and data, and the events that it takes."""
        found = stored(_found(machine))
        return _view(found, id, self._context.journal.get(found, id))

    @verb(Caller.READER, unmet=lambda found: found.reasons)
    def check(self, machine: Named) -> Soundness:
        """Find unreachable states, dead ends and shadowed transitions."""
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
    events = tuple(event.__name__ for event in machine.accepts(state))
    plain = codec.loads(values.encode(machine.data_type, data, loose=True)[0])
    active = tuple(map(state_name, instance.active))
    return InstanceView(
        machine.name, id, where(state), active, state in machine.final, events, plain, instance.repeated
    )


def _typed(kind: Any, plain: object) -> Any:
    """Plain values, spelt as the journal stores them, as a `kind`. Nothing given is an empty object."""
    plain = {} if plain is None and kind is not NoneType else plain
    if is_record(class_of(kind)) or class_of(kind) is dict:
        documents.load(dict[str, Any], plain, "data")
    return values.take(kind, plain, "data")
