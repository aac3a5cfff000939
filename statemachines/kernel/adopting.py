"""Makes a `Lifecycle` of a machine that was written for the `transitions` library.

The library still judges each condition, by its own rules, but on a stand-in for the model that is built from the
instance's data. So the user's model is never touched, and a step stays a pure function.
"""

from collections.abc import Collection, Iterator, MutableMapping, MutableSequence, MutableSet, Sequence
from contextlib import suppress
from copy import deepcopy
from dis import get_instructions
from enum import Enum
from functools import partial
from inspect import getattr_static, iscoroutinefunction, isfunction, ismethod
from itertools import pairwise
from types import CodeType, MethodType, SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

from attrs import frozen
from transitions.core import Condition, EventData, Machine

from statemachines.deferring import Deferred
from statemachines.kernel import foreign
from statemachines.kernel.definition import Trigger, trigger_type
from statemachines.kernel.errors import DefinitionError, Reason
from statemachines.kernel.foreign import ForeignRow, ForeignState
from statemachines.kernel.lifecycle import Lifecycle
from statemachines.kernel.table import name_of, on

if TYPE_CHECKING:
    from statemachines.kernel.charts import adopting as charts
else:
    charts = Deferred("statemachines.kernel.charts.adopting")

_BEFORE, _AFTER = "before_state_change", "after_state_change"
_STEPS = ("enter", "exit", "execute", "trigger", "_change_state", "_eval_conditions", "_trigger", "_process")
_CONTAINERS = (MutableMapping, MutableSequence, MutableSet)
_UNPLACED = ("prepare_event", "finalize_event", "on_exception", "on_final")


def adopt(
    machine: Machine,
    name: str | None = None,
    *,
    pure: Collection[object] = (),
    leave_out: Collection[object] = (),
    failures: Sequence[str] = (),
) -> Lifecycle[Any, dict[str, Any], Trigger]:
    """Convert a machine of the `transitions` library into a `Lifecycle` with the same states, triggers and conditions.

    An instance's data holds the model's attributes, and an event's data holds the trigger's keyword arguments. Every
    callback must be listed in either `pure` or `leave_out`.

    Args:
        machine: A `transitions` `Machine` or `HierarchicalMachine`.
        name: The name under which instances are stored.
        pure: The callbacks that only change the model. They become reducers.
        leave_out: The callbacks to drop, such as those that do I/O.
        failures: The states that diagrams show as failures.

    Raises:
        DefinitionError: Some part cannot be converted (`not-adoptable`). Every such part is listed.
    """
    states, rows = foreign.states_of(machine), foreign.rows_of(machine)
    name = name or foreign.name_of_machine(machine)
    model, is_nested = _Model(machine), any(state.parent for state in states)
    callbacks = [each for each in _callbacks(machine, states, rows) if not _is_among(each.function, leave_out)]
    problems = [*_callback_problems(callbacks, pure, is_nested), *_feature_problems(machine)]
    conditions = [condition.func for row in rows for condition in row.own.conditions]
    problems += model.problems(conditions, [each.function for each in callbacks if _is_among(each.function, pure)])
    problems += charts.problems(states, rows, foreign.initial_of(machine)) if is_nested else ()
    exact = charts.exact_states(states) if is_nested else {state.name: state.own.value for state in states}
    for row in (row for row in rows if row.source not in exact):
        problems += model.state_problems([each.func for each in row.own.conditions], row.source)
    problems += _subclass_problems(machine, states, rows)
    if problems:
        raise DefinitionError(*(_unadoptable(name, *problem) for problem in dict.fromkeys(problems)))

    by_name = {state.name: state.own for state in states}
    events = {trigger: trigger_type(trigger) for trigger in {row.trigger for row in rows}}

    def table_row(row: ForeignRow) -> Any:
        guards = [_Asked(model, exact.get(row.source), each.func, each.target) for each in row.own.conditions]
        calls = tuple(call for call in _in_order(machine, by_name, row) if not _is_among(call[1], leave_out))
        return on(
            events[row.trigger], row.source, row.dest, guards=guards, apply=_Called(model, calls) if calls else None
        )

    # The library lets a final state be left, and then it is no end.
    left = {row.source for row in rows}
    parallel = {state.name for state in states if state.is_parallel}
    final = [
        s.name for s in states if s.own.final and s.name not in left and not s.initial and s.parent not in parallel
    ]
    parts: Any = {"final": final, "failures": failures, "transitions": [*map(table_row, rows)]}
    if is_nested:
        return charts.chart(name, states, initial=foreign.initial_of(machine), **parts)
    return Lifecycle(name, dict[str, Any], states=by_name, initial=next(iter(foreign.initial_of(machine)), ""), **parts)


class _Model:
    """Builds stand-ins. An attribute that an instance's data lacks is as the model had it when it was adopted."""

    def __init__(self, machine: Any) -> None:
        self._machine = machine
        self._originals = machine.models
        original = machine.models[0] if machine.models else SimpleNamespace()
        self._class = type(original)
        given = {key: value for key, value in vars(original).items() if key != machine.model_attribute}
        libraries = vars(Machine(model=None)) if original is machine else {}
        self._queries = {k: v for k, v in given.items() if isinstance(v, partial) and v.func == machine.is_state}
        self._plain = deepcopy({k: v for k, v in given.items() if k not in libraries and _is_plain(v)})
        self._shared = {k: v for k, v in given.items() if k not in self._plain and not isinstance(v, partial)}
        self._unstorable = [k for k, v in self._shared.items() if k not in libraries and isinstance(v, _CONTAINERS)]
        self._objects = {k for k, v in self._shared.items() if k not in libraries and _is_changeable(v)}
        self._triggers = {k for k, v in given.items() if isinstance(v, partial)} - self._queries.keys()

    def stand_in(self, data: dict[str, Any]) -> Any:
        model = object.__new__(self._class) if self._originals else SimpleNamespace()
        vars(model).update(self._shared, **deepcopy({**self._plain, **data}))
        vars(model).update({key: partial(query.func, query.args[0], model) for key, query in self._queries.items()})
        return model

    def data_of(self, model: object) -> dict[str, Any]:
        ours = {*self._queries, self._machine.model_attribute}
        return {k: v for k, v in vars(model).items() if k not in ours and self._shared.get(k, self) is not v}

    def call(self, model: object, state: object, event: Trigger) -> EventData:
        """What the library gives to its conditions and callbacks."""
        if state is not None:
            setattr(model, self._machine.model_attribute, state)
        trigger = self._machine.events.get(type(event).__name__)
        return EventData(
            None if state is None else self._machine.get_state(state), trigger, self._machine, model, (), {**event}
        )

    def bound(self, function: Any, model: object) -> Any:
        is_models = ismethod(function) and any(function.__self__ is each for each in self._originals)
        return MethodType(function.__func__, model) if is_models else function

    def problems(self, conditions: Sequence[Any], reducers: Sequence[Any]) -> Iterator[tuple[str, str]]:
        for key in self._unstorable if reducers else ():
            yield (
                f"a callback could change {key} in place, and JSON cannot hold it",
                "make it a list or dict of plain values",
            )
        if len({*map(type, self._originals)}) > 1:
            yield "it has models of several classes", "adopt one machine for each class"
        for function in (*conditions, *reducers):
            found = getattr(self._class, function, None) if isinstance(function, str) else function
            if iscoroutinefunction(found):
                yield f"{name_of(function)} is a coroutine", "make it a plain function, and send what it awaits as data"
            if self._reaches_the_live(function):
                yield f"{name_of(function)} reads the live model, not the instance", "make it a method of the model"
            for name in sorted(self._names_in(function) & self._triggers):
                yield f"{name_of(function)} calls the machine's own {name}", "send that event yourself, or add a row"
        for function in reducers:
            for name in sorted(self._names_in(function) & self._objects):
                fact = f"{name_of(function)} could change {name} in place, and JSON cannot hold it"
                yield fact, "make it a list or dict of plain values"

    def state_problems(self, conditions: Sequence[Any], source: str) -> Iterator[tuple[str, str]]:
        for function in conditions:
            if self._names_in(function) & {self._machine.model_attribute, *self._queries}:
                fact = f"{name_of(function)} asks for the model's state, which a row from {source} does not tell"
                yield fact, "give the row a narrower source, in place of that condition"

    def _reaches_the_live(self, function: Any) -> bool:
        """Also by way of the model's other methods, or of an object that every stand-in shares with it."""
        used = self._names_in(function)
        methods = [each for name in used if not _is_libraries(each := getattr(self._class, name, None))]
        own = [each for each in (function, *methods) if not isinstance(each, str)]
        names = tuple({name for each in own for name in _names_of(getattr(each, "fget", each))})
        shared = _held_by([self._shared[name] for name in used & self._shared.keys()], names)
        if any(held is live for held in shared for live in self._originals):
            return True
        lives = self._machine, *self._originals
        return any(held is live for each in own for held in _held_by(each) for live in lives)

    def _names_in(self, function: Any) -> set[str]:
        """The attributes that it is seen to use, also by way of the model's other methods."""
        found: set[str] = set()
        pending = [function]
        while pending:
            each = pending.pop()
            if isinstance(each, str):
                pending += [] if each in found else [getattr(self._class, each, None)]
                found.add(each)
            code = getattr(getattr(each, "fget", each), "__code__", each)
            if isinstance(code, CodeType) and not _is_libraries(each):
                pending += _attributes_used(code, {"model", *code.co_varnames[:1]})
        return found


@frozen
class _Asked:
    model: _Model
    state: object
    function: Any
    target: bool

    def __call__(self, data: dict[str, Any], event: Trigger) -> Reason | None:
        """In a machine adopted from the `transitions` library, each condition of the transition is true."""
        model = self.model.stand_in(data)
        condition = Condition(self.model.bound(self.function, model), self.target)
        if condition.check(self.model.call(model, self.state, event)):
            return None
        return Reason("condition-failed", f"{name_of(self.function)} is not {self.target}", "change what it depends on")

    @property
    def __name__(self) -> str:
        return ("" if self.target else "not ") + name_of(self.function)


@frozen
class _Called:
    model: _Model
    calls: tuple[tuple[object, Any], ...]
    """Each callback, after the state that it finds the model in."""

    def __call__(self, data: dict[str, Any], event: Trigger) -> dict[str, Any]:
        model = self.model.stand_in(data)
        for state, function in self.calls:
            given = self.model.call(model, state, event)
            given.machine.callback(self.model.bound(function, model), given)
        return self.model.data_of(model)

    @property
    def __name__(self) -> str:
        return ", ".join(name_of(function) for _, function in self.calls)


def _in_order(machine: Any, states: dict[str, Any], row: ForeignRow) -> Iterator[tuple[object, Any]]:
    if (source := states.get(row.source)) and (dest := states.get(row.dest or row.source)):
        leaving, entering = (source.on_exit, dest.on_enter) if row.dest else ((), ())
        yield from ((source.value, each) for each in (*getattr(machine, _BEFORE), *row.own.before, *leaving))
        yield from ((dest.value, each) for each in (*entering, *row.own.after, *getattr(machine, _AFTER)))


class _Callback(NamedTuple):
    function: Any
    moment: str
    owner: str


def _callbacks(machine: Any, states: Sequence[ForeignState], rows: Sequence[ForeignRow]) -> Iterator[_Callback]:
    places: list[tuple[object, str, Sequence[str]]] = [(machine, "the machine", (_BEFORE, _AFTER, *_UNPLACED))]
    places += [(state.own, state.name, ("on_enter", "on_exit", "on_final", "on_timeout")) for state in states]
    places += [(row.own, row.trigger, foreign.CALLBACKS) for row in rows]
    for holder, owner, moments in places:
        yield from (
            _Callback(each, moment, owner) for moment in moments for each in getattr(holder, moment, None) or ()
        )


def _is_among(function: object, named: Collection[object]) -> bool:
    return function in named or name_of(function) in named


def _callback_problems(
    callbacks: Sequence[_Callback], pure: Collection[object], is_nested: bool
) -> Iterator[tuple[str, str]]:
    for function, moment, owner in callbacks:
        can_run = not is_nested and moment not in (*_UNPLACED, "prepare", "on_timeout")
        if not (can_run and _is_among(function, pure)):
            lists = "pure= if it only changes the model, or else in leave_out=" if can_run else "leave_out="
            yield (
                f"{name_of(function)} is a callback ({moment} of {owner})",
                f"call statemachines.adopt, and name it in {lists}",
            )


def _feature_problems(machine: Any) -> Iterator[tuple[str, str]]:
    for kind in machine.state_cls.__mro__:
        if kind.__module__ == "transitions.extensions.states" and kind.__name__ in ("Error", "Volatile", "Retry"):
            yield f"its states have the {kind.__name__} feature", "take it off, and write rows in its place"


def _subclass_problems(
    machine: Any, states: Sequence[ForeignState], rows: Sequence[ForeignRow]
) -> Iterator[tuple[str, str]]:
    for part in (*(each.own for each in states), *(each.own for each in rows), *machine.events.values()):
        for kind in (kind for kind in type(part).__mro__ if not _is_libraries(kind)):
            for step in (step for step in _STEPS if step in vars(kind)):
                yield f"{kind.__name__}.{step} replaces a step of the library's", "make it a condition or a callback"


def _is_libraries(code: object) -> bool:
    return str(getattr(code, "__module__", "")).partition(".")[0] == "transitions"


def _is_changeable(value: object) -> bool:
    is_frozen = isinstance(value, Enum) or isfunction(type(value).__setattr__)
    return hasattr(value, "__dict__") and not (callable(value) or is_frozen)


def _attributes_used(code: CodeType, owners: Collection[str]) -> Iterator[str]:
    """Those that it reads from anything with one of these names."""
    for before, step in pairwise(get_instructions(code)):
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD") and _last_loaded(before.argval) in owners:
            yield step.argval
    for inner in code.co_consts:
        yield from _attributes_used(inner, owners) if isinstance(inner, CodeType) else ()


def _last_loaded(names: object) -> str:
    """From Python 3.13, one instruction may load two names."""
    return str(names[-1] if isinstance(names, tuple) and names else names)


def _names_of(function: Any) -> Iterator[str]:
    """Those that its code spells out, also in an inner function, or as a string for `getattr`."""
    if isinstance(code := getattr(function, "__code__", function), CodeType):
        yield from code.co_names
        for constant in code.co_consts:
            yield from [constant] if isinstance(constant, str) else _names_of(constant)


def _held_by(function: Any, names: tuple[str, ...] = ()) -> Iterator[object]:
    """What a function is seen to reach besides its arguments: through helpers, containers and named attributes."""
    pending: list[tuple[Any, tuple[str, ...]]] = [(function, names)]
    seen: dict[tuple[int, tuple[str, ...]], object] = {}
    while pending:
        held, names = pending.pop()
        if isfunction(held):
            names = tuple(_names_of(held))
        if (id(held), names) not in seen:
            seen[id(held), names] = held  # which keeps its id from being used again
            onward = [*_inside(held, names)]
            pending += ((each, names) for each in onward)
            # A condition may be one of the model's own methods, which is then bound to the copy.
            yield from () if held is function and ismethod(held) else onward


def _inside(held: Any, names: Sequence[str]) -> Iterator[object]:
    if isinstance(held, partial):
        yield from (held.func, *held.args, *held.keywords.values())
    elif isinstance(held, property):
        yield held.fget
    elif ismethod(held):
        yield from (held.__func__, held.__self__)
    elif isfunction(held):
        yield from (held.__globals__[name] for name in names if name in held.__globals__)
        yield from (*(held.__defaults__ or ()), *(held.__kwdefaults__ or {}).values())
        for cell in held.__closure__ or ():
            with suppress(ValueError):  # the variable has no value yet
                yield cell.cell_contents
    elif isinstance(held, dict | list | tuple | set):
        yield from held.values() if isinstance(held, dict) else held
    else:
        yield from (found for name in names if (found := getattr_static(held, name, None)) is not None)


def _is_plain(value: object) -> bool:
    if isinstance(value, dict):
        return all(isinstance(key, str) and _is_plain(each) for key, each in value.items())
    return all(map(_is_plain, value)) if isinstance(value, list) else type(value) in (str, int, float, bool, type(None))


def _unadoptable(name: str, fact: str, fix: str) -> Reason:
    """Every part of a `transitions` machine can be converted to pure functions, or is listed in `leave_out`."""
    return Reason("not-adoptable", f"{name or 'the machine'}: {fact}", fix)
