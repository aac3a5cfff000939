"""`statemachines machine`: machines of your own."""

from decimal import Decimal
from typing import TYPE_CHECKING

import click

from statemachines.cli.output import Group, show, show_unmet
from statemachines.kernel import codec, documents
from statemachines.operations import catalogue
from statemachines.operations.project import Project

if TYPE_CHECKING:
    from statemachines.operations.machines import InstanceView

machine_argument = click.argument("reference", metavar="MACHINE")
id_option = click.option("--id", required=True, metavar="ID", help="The instance.")
key_option = click.option(
    "--key", metavar="KEY", help="A repeat with this key gives the first result and does nothing."
)
data_option = click.option(
    "--data",
    metavar="JSON",
    help="Its data, as a JSON object.",
    callback=lambda _ctx, _param, text: None if text is None else documents.parse(text, "--data", Decimal),
)


@click.group(cls=Group)
def machine() -> None:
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


@machine.command()
@machine_argument
@id_option
@data_option
@key_option
def new(reference: str, id: str, data: object, key: str | None) -> None:
    """Create an instance, in the initial state."""
    with Project.open() as project:
        _show(project.machines.new(reference, id, data, key))


@machine.command()
@machine_argument
@id_option
@click.argument("event")
@data_option
@key_option
def send(reference: str, id: str, event: str, data: object, key: str | None) -> None:
    """Send an event to an instance."""
    with Project.open() as project:
        _show(project.machines.send(reference, id, event, data, key))


@machine.command("show")
@machine_argument
@id_option
def show_instance(reference: str, id: str) -> None:
    """Print an instance's state and data, and the events that it takes."""
    with Project.open() as project:
        view = project.machines.show(reference, id)
    _show(view, *([f"Data: {codec.pretty(view.data)}"] if view.data not in ({}, None) else []))


@machine.command()
@machine_argument
def check(reference: str) -> None:
    """Find unreachable states, dead ends and shadowed transitions."""
    from statemachines.kernel import analysis
    from statemachines.operations.machines import stored

    found = stored(catalogue.lifecycle(reference))
    result = {"machine": found.name, "states": len(found.states), "transitions": len(found.transitions)}
    if faults := analysis.check(found, catalogue.RESTING.get(found.name, ())):
        show_unmet(result, f"{found.name} has faults:", faults)
    show(result, f"{found.name} is sound: {len(found.states):,} states, {len(found.transitions):,} transitions")


def _show(view: "InstanceView", *more: str) -> None:
    onward = "which is final" if view.final else f"and takes {', '.join(view.events) or 'no event'}"
    repeat = ["This key was used before, so nothing happened. The first result was:"] if view.repeated else []
    show(view, "\n".join([*repeat, f"{view.machine} {view.id} is {view.state}, {onward}", *more]))
