"""The explorer's scenario for a machine that is named on the command line."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

from attrs import evolve

from statemachines.kernel import documents, sampling
from statemachines.kernel.definition import Promise, Trigger
from statemachines.kernel.errors import InvalidInput
from statemachines.kernel.explorer import Scenario, default_goals, scenario_of
from statemachines.kernel.schedule import family
from statemachines.kernel.table import Addressed
from statemachines.operations import catalogue
from statemachines.operations.machines import AnyMachine, event_of, running_rules, typed_as


def scenario(
    reference: str, *, never: Sequence[str], reachable: Sequence[str], data: object, events: Sequence[str]
) -> Scenario[None]:
    """`never` holds states joined by commas, and `events` holds NAME=JSON. A file's own promises count too."""
    promises = [Promise(reachable=state) for state in reachable]
    if catalogue.is_file(reference):
        definition = sampling.without_idle_counters(catalogue.read(reference))
        machine, promises = definition.lifecycle(), [*definition.promises, *promises]
    elif ":" in reference:
        machine = catalogue.lifecycle(reference)
    else:
        fix = "give tasks, cer, a .toml or .json file, or module:attribute"
        raise InvalidInput.of(f"{reference}: is not a protocol or a machine of your own", fix=fix)
    for names in never:
        promises.append(
            Promise(never=(names,) if names in machine.state_by_name else (*map(str.strip, names.split(",")),))
        )
    invariants = [sampling.never(machine, each.never) for each in promises if each.never]
    goals = [*default_goals(machine), *(sampling.reachable(machine, p.reachable) for p in promises if p.reachable)]
    sent = [*_events(machine, events)]
    with running_rules():
        found = scenario_of(machine, typed_as(machine.data_type, data), sent, invariants=invariants, goals=goals)
    return evolve(found, bounds=f"one instance, and {len(sent):,} events in every order")


def _events(machine: AnyMachine, given: Sequence[str]) -> Iterator[Any]:
    named = [each.partition("=")[::2] for each in given]
    kinds = {name: kind for each in reversed(family([machine]).values()) for name, kind in each.event_by_name.items()}
    if unknown := [name for name, _ in named if name not in kinds]:
        raise InvalidInput.of(*(f"--event: {machine.name} has no event {name}" for name in unknown))
    for name, text in named:
        yield event_of(kinds[name], documents.parse(text or "{}", f"--event {name}", Decimal))
    lacking = []
    for name, kind in kinds.items():
        if issubclass(kind, Trigger):
            if name not in dict(named) and sampling.feeds_a_sum(machine, kind):
                lacking.append(f"{name}: adds to a sum that an assertion reads, so it needs the amounts that matter")
            samples = [*sampling.samples(machine, kind)]
            yield from samples if samples != [{}] or name not in dict(named) else ()
        elif name not in dict(named) and not issubclass(kind, Addressed):  # the explorer plays those itself
            try:
                yield event_of(kind, None)
            except InvalidInput:
                lacking.append(f"{name}: needs data")
    if lacking:
        raise InvalidInput.of(*lacking, fix="give each as --event NAME=JSON")
