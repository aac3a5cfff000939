"""Runs users' own machines in a project's journal, from plain values."""

from types import NoneType
from typing import TYPE_CHECKING, Any

from attrs import frozen

from statemachines.kernel import codec, documents
from statemachines.kernel.crashes import crashed
from statemachines.kernel.definition import Trigger, trigger_type
from statemachines.kernel.errors import Failure, Reason, Refused
from statemachines.kernel.lifecycle import Instance, Lifecycle
from statemachines.kernel.storing import values
from statemachines.kernel.storing.kinds import class_of, is_record
from statemachines.kernel.table import state_name
from statemachines.operations import catalogue

if TYPE_CHECKING:
    from statemachines.operations.project import Project

AnyMachine = Lifecycle[Any, Any, Any]


@frozen
class InstanceView:
    machine: str
    id: str
    state: str
    final: bool
    events: tuple[str, ...]
    """Those that have a transition from this state."""
    data: Any
    repeated: bool
    """Its key had been used before, so this is the first result and nothing happened."""


class Machines:
    """A `machine` is a `Lifecycle`, or what the command line would call one."""

    def __init__(self, project: "Project") -> None:
        self._project = project

    def new(self, machine: AnyMachine | str, id: str, data: object = None, key: str | None = None) -> InstanceView:
        own = _own(_found(machine))
        typed = _typed(own.data_type, data)
        documents.load(documents.Text, id, "id")
        return _view(own, id, self._project.ensure().create(own, id, typed, key))

    def send(
        self, machine: AnyMachine | str, id: str, event: str, data: object = None, key: str | None = None
    ) -> InstanceView:
        own, journal = _own(_found(machine)), self._project.journal
        if (kind := own.event_by_name.get(event)) is None:
            raise Refused(*own.why_not(journal.get(own, id), trigger_type(event.replace("\0", ""))()))
        typed = kind(_typed(dict[str, Any], data)) if issubclass(kind, Trigger) else _typed(kind, data)
        try:
            return _view(own, id, journal.send(own, id, typed, key))
        except Failure:
            raise
        except (Exception, SystemExit) as error:
            raise crashed(error) from error

    def show(self, machine: AnyMachine | str, id: str) -> InstanceView:
        found = stored(_found(machine))
        return _view(found, id, self._project.journal.get(found, id))


def stored(machine: AnyMachine) -> AnyMachine:
    """The machine, if the instances that a journal holds under its name are its own."""
    if catalogue.is_reserved(machine.name) and catalogue.builtin_machines().get(machine.name) is machine:
        return machine
    return _own(machine)


def _own(machine: AnyMachine) -> AnyMachine:
    """Built-in machines move only through their own commands, and no other machine takes one's name."""
    if catalogue.is_reserved(machine.name):
        message = f"{machine.name} is a built-in machine, which moves only through its own commands"
        fix = "see statemachines --help; give a machine of your own another name"
        raise Refused(Reason("built-in-machine", message, fix))
    return machine


def _found(machine: AnyMachine | str) -> AnyMachine:
    return catalogue.lifecycle(machine) if isinstance(machine, str) else machine


def _view(machine: AnyMachine, id: str, instance: Instance[Any, Any]) -> InstanceView:
    state, data = instance
    events = tuple(event.__name__ for event in machine.accepts(state))
    plain = codec.loads(values.encode(machine.data_type, data)[0])
    return InstanceView(machine.name, id, state_name(state), state in machine.final, events, plain, instance.repeated)


def _typed(kind: Any, plain: object) -> Any:
    """Plain values, spelt as the journal stores them, as a `kind`. Nothing given is an empty object."""
    plain = {} if plain is None and kind is not NoneType else plain
    if is_record(class_of(kind)) or class_of(kind) is dict:
        documents.load(dict[str, Any], plain, "data")
    return values.take(kind, plain, "data")
