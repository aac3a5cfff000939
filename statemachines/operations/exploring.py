"""The explorer's scenario for a machine that is named on the command line."""

from collections.abc import Collection, Iterator, Sequence
from decimal import Decimal
from typing import Any

from attrs import evolve

from statemachines.kernel import documents, sampling
from statemachines.kernel.definition import Promise, Trigger
from statemachines.kernel.errors import InvalidInput
from statemachines.kernel.explorer import Scenario, default_goals, scenario_of
from statemachines.kernel.schedule import family
from statemachines.kernel.storing.kinds import fields_of, is_record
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
    given = [each.partition("=")[::2] for each in events]
    sent = [*_given(machine, given), *_made_up(machine, dict(given))]
    results = {object: [None]}  # any event that a handler could give is sent anyway
    with running_rules():
        first = _first_data(machine, data)
        found = scenario_of(machine, first, sent, invariants=invariants, goals=goals, results=results)
    bounds = f"one instance, and {len(sent):,} events in every order"
    return evolve(found, bounds=bounds + (f", with your data for {', '.join(dict(given))}" if given else ""))


def _first_data(machine: AnyMachine, data: object) -> Any:
    fix = "give the data that an instance starts with, as --data JSON"
    if data is None and (read := sampling.first_data_read(machine)):
        problem = f"--data: is needed, since assertions read {', '.join(read)}, which only the first data can supply"
        raise InvalidInput.of(problem, fix=fix)
    try:
        return typed_as(machine.data_type, data)
    except InvalidInput as error:
        raise InvalidInput.of(*(reason.message for reason in error.reasons), fix=fix) from None


def _given(machine: AnyMachine, given: Sequence[tuple[str, str]]) -> Iterator[Any]:
    kinds = {kind: name for each in family([machine]).values() for name, kind in each.event_by_name.items()}
    if unknown := [name for name, _ in given if name not in kinds.values()]:
        raise InvalidInput.of(*(f"--event: {machine.name} has no event {name}" for name in unknown))
    for name, text in given:
        plain = documents.parse(text or "{}", f"--event {name}", Decimal)
        yield from (event_of(kind, plain) for kind in kinds if kinds[kind] == name)


def _made_up(machine: AnyMachine, given: Collection[str]) -> Iterator[Any]:
    """Asks for an event wherever made-up data could not stand for all that the event can carry."""
    lacking: dict[str, str] = {}
    for owner in family([machine]).values():
        for name, kind in owner.event_by_name.items():
            if issubclass(kind, Addressed):  # the explorer plays those itself
                continue
            if name not in given and (need := _need(owner, kind)):
                lacking[name] = need
            elif issubclass(kind, Trigger):
                samples = [*sampling.samples(owner, kind)]
                yield from samples if samples != [{}] or name not in given else ()
            elif name not in given:
                yield event_of(kind, None)
    if lacking:
        problems = (f"{name}: {need}" for name, need in lacking.items())
        raise InvalidInput.of(*problems, fix="give each as --event NAME=JSON")


def _need(machine: AnyMachine, kind: Any) -> str | None:
    if issubclass(kind, Trigger) and sampling.feeds_a_sum(machine, kind):
        return "is part of a sum that an assertion reads, so it needs the amounts that matter"
    try:
        event_of(kind, None)
    except InvalidInput:
        return "needs data"
    carries_data = issubclass(kind, Trigger) or (is_record(kind) and fields_of(kind))
    if carries_data and sampling.reaches_code(machine, kind):
        return "may carry data that a guard or reducer reads, so it needs the values that matter"
    return None
