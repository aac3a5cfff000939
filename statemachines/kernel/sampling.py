"""What the explorer needs for a definition file: events that meet and miss each assertion, and the promises."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise, product
from math import inf, nextafter, prod
from typing import Any

from attrs import asdict, evolve, field, frozen

from statemachines.kernel.clauses import Change, Changes, When, changes_in, overlap
from statemachines.kernel.definition import Definition, StateTable, Trigger
from statemachines.kernel.errors import InvalidInput
from statemachines.kernel.lifecycle import Instance, Lifecycle
from statemachines.kernel.pointer import MISSING, Comparison, is_number, replaced, resolve
from statemachines.kernel.table import Automatic, Transition

MAX_SAMPLES = 4096
Promise = Callable[[Instance[Any, Any]], bool]


def never(machine: Lifecycle[Any, Any, Any], names: Sequence[str]) -> Promise:
    states = _states(machine, names)

    def promise(instance: Instance[Any, Any]) -> bool:
        return not all(map(instance.is_in, states))

    return _named(promise, "never", f"It is never in {' and '.join(names)}{' at once' * (len(names) > 1)}.")


def reachable(machine: Lifecycle[Any, Any, Any], name: str) -> Promise:
    (state,) = _states(machine, [name])
    return _named(lambda instance: instance.is_in(state), "reachable", f"{name} can be reached.")


@frozen
class _Capped(Change):
    """Adds, but no further than `cap`."""

    cap: float = field(kw_only=True)

    def __call__(self, data: Any, event: object) -> Any:
        data = super().__call__(data, event)
        total: Any = resolve(data, self.pointer)
        return replaced(data, self.pointer, min(total, self.cap))


@frozen
class _Unkept(Change):
    """Refuses whatever the change would, but leaves the data alone."""

    def __call__(self, data: Any, event: object) -> Any:
        super().__call__(data, event)
        return data


def without_idle_counters(definition: Definition) -> Definition:
    """Sums would make the search endless. One decides nothing if no assertion reads it, or once it has passed all."""
    read = [when for row in definition.transitions for when in row.when if when.of == "instance"]
    machine = definition.lifecycle()
    sums = [change for change in changes_in(machine, machine.transitions) if change.op == "add"]
    may_fall = {change.pointer for change in sums if change.source is not None or change.value < 0}

    def bounded(change: Change) -> Change:
        readers = [when for when in read if f"{change.pointer}/".startswith(f"{when.pointer}/")]
        if change.op != "add" or any(when.pointer != change.pointer or when.pointer in may_fall for when in readers):
            return change
        if not readers:
            return _Unkept(**asdict(change, recurse=False))
        highest = max(filter(is_number, _named_in(readers)), default=0)
        return _Capped(**asdict(change, recurse=False), cap=_above(highest))

    def needed(changes: tuple[Change, ...]) -> tuple[Change, ...]:
        return tuple(map(bounded, changes))

    def states(tables: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(table if isinstance(table, str) else state(table) for table in tables)

    def state(table: StateTable) -> StateTable:
        table = evolve(table, children=states(table.children), parallel=states(table.parallel))
        return evolve(table, on_enter=needed(table.on_enter), on_exit=needed(table.on_exit))

    rows = tuple(evolve(row, apply=needed(row.apply)) for row in definition.transitions)
    return evolve(definition, states=states(definition.states), transitions=rows)


def samples(machine: Lifecycle[Any, Any, Any], kind: type[Trigger]) -> Iterator[Trigger]:
    """One event for each combination of answers that the assertions which see it can give."""
    rows = _rows_that_see(machine, kind)
    direct = [guard for row in rows for guard in row.guards if isinstance(guard, When) and guard.of == "event"]
    later = _on_the_instance(machine)
    asked: dict[str, list[When]] = {}
    for when in direct:
        asked.setdefault(when.pointer, []).append(when)
    for change in changes_in(machine, rows):  # a value that is copied is asserted on where it lands
        if change.source is not None:
            for pointer, when in _traced_back(change, later):
                asked.setdefault(change.source + pointer, []).append(when)
    objects = {"", *(outer for outer in asked for inner in asked if inner.startswith(f"{outer}/"))}
    choices = {pointer: _telling_values(asked[pointer], pointer in objects) for pointer in sorted(asked)}
    if (size := prod(map(len, choices.values()))) > MAX_SAMPLES:
        raise InvalidInput.of(f"{kind.__name__}: needs {size:,} samples, past the limit of {MAX_SAMPLES:,}")
    for values in product(*choices.values()):
        data: Any = {}
        with suppress(LookupError, TypeError, ValueError):  # one pointer leads through another's value
            for pointer, value in zip(choices, values, strict=True):
                data = data if value is MISSING else replaced(data, pointer, value)
            yield kind(data)


def _traced_back(copy: Change, later: Iterable[When]) -> Iterator[tuple[str, When]]:
    """The assertions on a copied value, each with its pointer into that value."""
    yield from (("", When("", Comparison.EQ, 1)), ("", When("", Comparison.EXISTS, True)))
    for when in later:
        if f"{when.pointer}/".startswith(f"{copy.pointer}/"):
            yield when.pointer.removeprefix(copy.pointer), when
        elif overlap(when.pointer, copy.pointer):  # it compares an object that the value is part of
            parts = (resolve(whole, copy.pointer.removeprefix(when.pointer)) for whole in _named_in([when]))
            yield from (("", When("", Comparison.EQ, part)) for part in parts if part is not MISSING)


def feeds_a_sum(machine: Lifecycle[Any, Any, Any], kind: type[Trigger]) -> bool:
    """Whether its data starts or joins a sum that an assertion reads. No few samples can stand for every total."""
    fed = [change.pointer for change in changes_in(machine, _rows_that_see(machine, kind)) if change.source is not None]
    sums = [change.pointer for change in changes_in(machine, machine.transitions) if change.op == "add"]
    read = [sum for sum in sums if any(overlap(sum, when.pointer) for when in _on_the_instance(machine))]
    return any(overlap(sum, pointer) for sum in read for pointer in fed)


def reaches_code(machine: Any, kind: type) -> bool:
    """Whether a guard or reducer that is written in Python sees such an event. What that reads cannot be known."""
    rules = [rule for row in _rows_that_see(machine, kind) for rule in (*row.guards, row.apply)]
    rules += [each for node in machine.tree.nodes for each in (node.entry, node.exit)] if machine.nested else []
    return not all(rule is None or isinstance(rule, When | Changes) for rule in rules)


def first_data_read(machine: Lifecycle[Any, Any, Any]) -> list[str]:
    """The pointers that an assertion reads, and at which only an instance's first data can put a value."""

    def is_written(pointer: str) -> bool:
        free = (row for row in machine.transitions if not any(_needs(guard, pointer) for guard in row.guards))
        return any(overlap(pointer, change.pointer) for change in changes_in(machine, free))

    return sorted({when.pointer for when in _on_the_instance(machine) if not is_written(when.pointer)})


def _needs(guard: object, pointer: str) -> bool:
    """Whether it passes only if the instance already has a value there."""
    return isinstance(guard, When) and (guard.of, guard.pointer) == ("instance", pointer) and bool(guard({}, None))


def _rows_that_see(machine: Lifecycle[Any, Any, Any], kind: type) -> list[Transition[Any, Any]]:
    return [row for row in machine.transitions if row.event is kind or issubclass(row.event, Automatic)]


def _on_the_instance(machine: Lifecycle[Any, Any, Any]) -> list[When]:
    return [g for row in machine.transitions for g in row.guards if isinstance(g, When) and g.of == "instance"]


def _telling_values(assertions: Iterable[When], is_object: bool) -> list[Any]:
    """One value for each combination of their answers. Other pointers lead through one that `is_object`."""
    probes = [When("/value", when.op, when.value) for when in assertions]
    named = _named_in(probes)
    numbers = sorted(filter(is_number, named))
    near = [each for number in numbers for each in (-_above(-number), _above(number))]
    near += [(a + b) / 2 for a, b in pairwise(numbers)]
    others = [{"another": "value"}] * is_object + ["another value"]
    found: dict[tuple[bool, ...], Any] = {}
    for value in (MISSING, *named, *near, *others):
        event = {} if value is MISSING else {"value": value}
        found.setdefault(tuple(probe(None, event) is None for probe in probes), value)
    return [*found.values()]


def _above(number: float) -> float:
    """Adding one changes nothing in a very large float."""
    return number + 1 if number + 1 > number else nextafter(number, inf)


def _named_in(assertions: Iterable[When]) -> list[Any]:
    return [value for when in assertions for value in (when.value if when.op is Comparison.IN else [when.value])]


def _states(machine: Any, names: Sequence[str]) -> list[Any]:
    if unknown := [name for name in names if name not in machine.state_by_name]:
        raise InvalidInput.of(*(f"promise: {machine.name} has no state {name}" for name in unknown))
    if machine.nested and (histories := [n for n in names if machine.tree.by_name[n].history]):
        raise InvalidInput.of(*(f"promise: {name} is a history state, which is never active" for name in histories))
    return [machine.state_by_name[name] for name in names]


def _named(promise: Promise, name: str, sentence: str) -> Promise:
    promise.__name__, promise.__doc__ = name, sentence
    return promise
