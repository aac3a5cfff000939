"""`statemachines diagram`: pictures of machines and histories."""

import sys
from pathlib import Path
from typing import Any

import click

from statemachines.cli import completion
from statemachines.cli.output import Command, show, wants_json
from statemachines.drawing.diagram import Format, draw, draw_sequence
from statemachines.kernel.errors import InvalidInput
from statemachines.kernel.table import state_name
from statemachines.operations import catalogue, timelines
from statemachines.operations.declaration import Caller
from statemachines.operations.machines import stored
from statemachines.operations.project import Project

OUT = click.Path(dir_okay=False, path_type=Path)


@click.command(cls=Command, caller=Caller.READER)
@click.argument("reference", metavar="MACHINE", shell_complete=completion.machines)
@click.option(
    "--format",
    type=click.Choice(Format, case_sensitive=False),
    help="The picture's format. Default: from the suffix of --out, or else mermaid.",
)
@click.option(
    "--id",
    metavar="ID",
    shell_complete=completion.ids,
    help="Mark this instance's current state and the path that it took.",
)
@click.option("--sequence", is_flag=True, help="Draw the instance's history as a sequence diagram.")
@click.option("--guards", is_flag=True, help="Show each transition's guards.")
@click.option("--overview", is_flag=True, help="Show only the transitions that change the state, from left to right.")
@click.option(
    "--failure",
    "failures",
    multiple=True,
    metavar="STATE",
    shell_complete=completion.states,
    help="Grey this state out, as a failure.",
)
@click.option("--out", type=OUT, help="Write to this file, not to standard output.")
def diagram(
    reference: str,
    format: Format | None,
    id: str | None,
    sequence: bool,
    guards: bool,
    overview: bool,
    failures: tuple[str, ...],
    out: Path | None,
) -> None:
    """Draw a machine or an instance's history.

    MACHINE is a built-in name (task, dispatch, budget, checkout, batch, delivery, operation, cycle), a TOML or
    JSON file, or module:attribute, which may also be a transitions.Machine. SVG and PNG need the svg extra.
    """
    format = format or Format.of(out)
    if format is Format.PNG and out is None and (wants_json() or sys.stdout.isatty()):
        raise InvalidInput.of("--out: is required for a PNG", fix="add --out FILE.png")
    if id is not None:
        picture = _draw_instance(
            reference, id, format, sequence=sequence, guards=guards, overview=overview, failures=failures
        )
    elif sequence:
        raise InvalidInput.of("--id: is required with --sequence")
    else:
        picture = draw(catalogue.find(reference), format, guards=guards, overview=overview, failures=failures)

    if out is not None:
        save(picture, out)
        show({"format": format, "path": str(out)}, f"Wrote {out}")
    elif wants_json():
        show({"format": format, "diagram": picture.decode()}, "")
    else:
        click.echo(picture, nl=False)


def save(picture: bytes, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(picture)


def _draw_instance(reference: str, id: str, format: Format, *, sequence: bool, **options: Any) -> bytes:
    machine = stored(catalogue.lifecycle(reference))
    with Project.open() as project, project.journal.reading() as view:
        current = state_name(view.get(machine, id).state)
        events = timelines.story(view, machine, id, parts=sequence)
    if sequence:
        return draw_sequence(f"{machine.name} {id}", events, format)
    return draw(machine, format, history=[(e.event, e.state) for e in events], current=current, **options)
