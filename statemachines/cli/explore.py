"""`statemachines explore`: the promises of a protocol or a machine, checked in every reachable state."""

import json
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import click
from attrs import evolve

from statemachines.cli import completion
from statemachines.cli.deriving import read_json
from statemachines.cli.diagram import OUT, save
from statemachines.cli.output import Command, show, show_unmet
from statemachines.drawing.diagram import Format, draw_violation
from statemachines.kernel import documents, errors
from statemachines.kernel.errors import InvalidInput, Reason
from statemachines.kernel.explorer import MAX_STATES, Exploration, Scenario, Violation
from statemachines.kernel.promises import sentence
from statemachines.operations import exploring
from statemachines.operations.declaration import Caller

_PROTOCOLS, _MACHINE_STATES = ("tasks", "cer"), 50_000


@click.command(cls=Command, caller=Caller.READER)
@click.argument("reference", metavar="tasks|cer|MACHINE", shell_complete=completion.machines)
@click.option("--never", multiple=True, metavar="A,B", help="Promise that these states are never active together.")
@click.option(
    "--reachable",
    multiple=True,
    metavar="STATE",
    shell_complete=completion.states,
    help="Promise that this state always stays within reach.",
)
@click.option("--data", metavar="JSON", callback=read_json, help="The instance's first data, or a file that holds it.")
@click.option("--event", "events", multiple=True, metavar="NAME=JSON", help="Also send this event, with this data.")
@click.option(
    "--bound",
    type=click.IntRange(1, 9),
    default=1,
    help="How much may happen in a run. The default, 1, takes seconds; each step up takes many times longer.",
)
@click.option(
    "--max-states",
    type=click.IntRange(1),
    show_default=f"{MAX_STATES:,}, or {_MACHINE_STATES:,} for a machine",
    help="Stop a scenario here, and say so. For a machine, that exits 1.",
)
@click.option("--out", type=OUT, help="Draw the first violation's trace in this .mmd, .dot, .svg or .png file.")
def explore(reference: str, bound: int, max_states: int | None, out: Path | None, **asked: Any) -> None:
    """Search every reachable state for a broken promise.

    With `tasks` or `cer`, it checks that built-in protocol. It runs the real commands in every order, among crashes,
    edits, and lost, repeated and reordered messages. With a MACHINE of your own, it sends every event in every order,
    with data that passes and fails each assertion.

    If a promise is broken, it exits 1 and shows the shortest sequence of steps that breaks it.
    """
    format = Format.of(out)
    scenarios: list[Scenario[Any]]
    if reference not in _PROTOCOLS:
        scenarios, max_states = [exploring.scenario(reference, **asked)], max_states or _MACHINE_STATES
    elif any(asked.values()):
        raise InvalidInput.of(f"{reference}: has promises and events of its own", fix="leave those options out")
    else:
        scenarios = import_module(f"statemachines.{reference}.exploration.scenarios").scenarios(bound)
        max_states = max_states or MAX_STATES
    runs = [(s, _run(s, f"{n}/{len(scenarios)} {s.name}", max_states)) for n, s in enumerate(scenarios, 1)]
    violations = [violation for _, run in runs for violation in run.violations]
    untaken = _untaken([run for _, run in runs])
    result = {
        "states": sum(run.states for _, run in runs),
        "complete": all(run.complete for _, run in runs),
        "violations": violations,
        "untaken": untaken,
        "scenarios": [{"name": s.name, "bounds": s.bounds, **documents.dump(run)} for s, run in runs],
    }
    paragraphs = [_promises(scenarios), *(f"{s.name}: {s.bounds}\n  {evolve(run, untaken={})}" for s, run in runs)]
    if violations:
        if out is not None:
            save(draw_violation(violations[0], format), out)
        show_unmet(result, "\n\n".join([*paragraphs, "Broken:"]), map(_broken, violations))
    if rows := [f"  {machine} {row}" for machine, left in untaken.items() for row in left]:
        paragraphs.append("\n".join(["No scenario took these rows, so nothing is proved about them:", *rows]))
    verdict = "no violation" if result["complete"] else "no violation so far, but --max-states cut the search short"
    text = "\n\n".join([*paragraphs, f"{result['states']:,} states in all: {verdict}"])
    if not result["complete"] and reference not in _PROTOCOLS:
        show_unmet(result, text, [_unfinished(reference, max_states, asked)])
    show(result, text)


def _run(scenario: Scenario[Any], title: str, max_states: int) -> Exploration:
    """A terminal shows one line of progress, which is wiped at the end."""
    if not sys.stderr.isatty():
        return scenario.explore(max_states=max_states)

    def write(line: str) -> None:
        click.echo(f"\r\x1b[K{line}", nl=False, err=True)

    try:
        return scenario.explore(
            max_states=max_states,
            on_progress=lambda found, left: write(f"{title:.40}: {found:,} states, {left:,} to visit"),
        )
    finally:
        write("")


def _untaken(runs: list[Exploration]) -> dict[str, list[str]]:
    """By machine, the rows that every run with that machine left."""
    left: dict[str, list[str]] = {}
    for run in runs:
        for machine in run.reached:
            rows = run.untaken.get(machine, ())
            left[machine] = [row for row in left.get(machine, rows) if row in rows]
    return {machine: rows for machine, rows in left.items() if rows}


def _promises(scenarios: list[Scenario[Any]]) -> str:
    always: list[Any] = [promise for s in scenarios for promise in (*s.invariants, *s.step_invariants)]
    goals = [goal for scenario in scenarios for goal in scenario.goals]
    lines = []
    for heading, promises in {"Always true:": always, "Always within reach:": goals}.items():
        lines += [heading, *dict.fromkeys(f"  {sentence(promise)}" for promise in promises)] if promises else []
    return "\n".join(lines) or "Nothing is promised, except that no rule raises an exception."


def _unfinished(reference: str, max_states: int, asked: dict[str, Any]) -> Reason:
    """The explorer visits every reachable state of your machine before it reaches its limit."""
    given = {"--never": asked["never"], "--reachable": asked["reachable"], "--event": asked["events"]}
    given["--data"] = () if asked["data"] is None else [json.dumps(asked["data"], default=float)]
    words = [word for option, values in given.items() for value in values for word in (option, value)]
    return Reason.mended_by(
        "proof-unfinished",
        f"the search stopped at {max_states:,} states, so nothing is proved",
        "if the data can grow without end, bound it with a guard; otherwise search further:",
        errors.Command.of("explore", reference, *words, "--max-states", 10 * max_states),
    )


def _broken(violation: Violation) -> Reason:
    """Each promise of a protocol or a machine holds in every state that the explorer reaches."""
    fix = "follow the trace, or draw it with --out trace.svg"
    return Reason("promise-broken", f"{violation.rule}: {violation.message}", fix)
