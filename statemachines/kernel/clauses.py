"""The guards and reducers that a definition file can hold: assertions on JSON data, and changes to it."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Any, Literal

from attrs import field, frozen

from statemachines.kernel.documents import NOT_EMPTY, spelt
from statemachines.kernel.errors import Reason, Refused
from statemachines.kernel.pointer import MISSING, Comparison, Pointer, is_number, mismatch, replaced, resolve
from statemachines.kernel.table import Transition


@frozen
class When:
    """An entry of `when`, which is also the guard that enforces it."""

    pointer: Pointer
    op: Comparison
    value: Any = field(eq=repr)
    of: Literal["event", "instance"] = "event"

    def __call__(self, data: object, event: object) -> Reason | None:
        """The data of the event, or of the instance, meets each assertion of the transition's `when`."""
        if (fact := mismatch(event if self.of == "event" else data, self.pointer, self.op, self.value)) is None:
            return None
        fix = f"send it with --data in which {self.__name__}"
        if self.of == "instance":
            fact, fix = f"the instance's {fact}", "first send the events that change the instance's data"
        return Reason("guard-failed", fact, fix)

    @property
    def __name__(self) -> str:
        return f"{'instance ' * (self.of == 'instance')}{self.pointer} {self.op.sign} {_json(self.value)}"

    def implies(self, other: object) -> bool:
        """Whether `other` holds whenever this does."""
        if not isinstance(other, When) or (other.of, other.pointer) != (self.of, self.pointer):
            return False
        if self.op in (Comparison.EQ, Comparison.IN):
            possible = self.value if self.op is Comparison.IN else [self.value]
            return not any(mismatch(value, "", other.op, other.value) for value in possible)
        if not (self.op.orders and other.op.orders and self.op.sign[0] == other.op.sign[0]):
            return self == other
        is_strict = self.op in (Comparison.GT, Comparison.LT)
        return (is_strict and self.value == other.value) or not mismatch(self.value, "", other.op, other.value)

    def is_touched_by(self, reducer: object) -> bool:
        """Whether it may change the part of the instance's data that this looks at."""
        return not isinstance(reducer, Changes) or any(overlap(self.pointer, each.pointer) for each in reducer.each)

    def problems(self) -> Iterator[tuple[str, str]]:
        if self.op.orders and not is_number(self.value):
            yield "value", f"must be a number for {self.op}"
        if self.op is Comparison.IN and not isinstance(self.value, list):
            yield "value", "must be a list for in"
        if self.op is Comparison.EXISTS and not isinstance(self.value, bool):
            yield "value", "must be true or false for exists"
        yield from _undated(self.value)


@frozen
class Change:
    """An entry of `apply`, `on_enter` or `on_exit`, which is also the reducer that makes it."""

    pointer: Annotated[Pointer, NOT_EMPTY]
    op: Literal["set", "add"]
    value: Any = field(default=MISSING, eq=repr)
    source: Pointer | None = field(default=None, metadata=spelt("from"))
    """Where in the event's data the value is."""

    def __call__(self, data: Any, event: object) -> Any:
        value: Any = (
            self.value if self.source is None else resolve(event if isinstance(event, dict) else {}, self.source)
        )
        if value is MISSING:
            raise self._impossible(f"the event has no {self.source}")
        if self.op == "add":
            before: Any = 0 if (found := resolve(data, self.pointer)) is MISSING else found
            if not (is_number(before) and is_number(value)):
                raise self._impossible(f"{_json(before):.80} and {_json(value):.80} are not both numbers")
            value += before
        try:
            return replaced(data, self.pointer, json.loads(json.dumps(value)))  # a plain copy, shared with nothing
        except LookupError:
            raise self._impossible(f"the instance's data has no place for {self.pointer}") from None

    @property
    def __name__(self) -> str:
        value = _json(self.value) if self.source is None else f"event {self.source}"
        return f"add {value} to {self.pointer}" if self.op == "add" else f"set {self.pointer} to {value}"

    def problems(self) -> Iterator[tuple[str, str]]:
        if (self.value is MISSING) == (self.source is None):
            yield "", "must have either value or from"
        elif self.source is None:
            yield from _undated(self.value)
            if self.op == "add" and not is_number(self.value):
                yield "value", "must be a number for add"

    def _impossible(self, fact: str) -> Refused:
        """Each change in a transition's `apply` finds the values that it needs in the data."""
        return Refused(Reason("change-failed", f"cannot {self.__name__}: {fact}", "send it with other --data"))


@frozen
class Changes:
    """Several, as one reducer."""

    each: tuple[Change, ...]

    def __call__(self, data: Any, event: object) -> Any:
        for change in self.each:
            data = change(data, event)
        return data

    @property
    def __name__(self) -> str:
        return ", ".join(change.__name__ for change in self.each)


def reducer(changes: tuple[Change, ...]) -> Changes | None:
    return Changes(changes) if changes else None


def changes_in(machine: Any, rows: Iterable[Transition[Any, Any]]) -> list[Change]:
    """Those that `rows` make, and those that any entry or exit does."""
    reducers = [row.apply for row in rows]
    reducers += [each for node in machine.tree.nodes for each in (node.entry, node.exit)] if machine.nested else []
    return [change for each in reducers if isinstance(each, Changes) for change in each.each]


def are_implied(guards: Sequence[Any], by: Sequence[Any]) -> bool:
    """A guard implies itself, and one from a file also knows that `>= 90` implies `>= 80`."""
    implications = [other.implies for other in by if hasattr(other, "implies")]
    return all(guard in by or any(implies(guard) for implies in implications) for guard in guards)


def closed_rows(machine: Any, data: object) -> frozenset[int]:
    """The rows with an assertion that fails on a part of this instance's data which nothing changes."""
    failing = [
        (position, guard.pointer)
        for position, row in enumerate(machine.transitions)
        for guard in row.guards
        if isinstance(guard, When) and guard.of == "instance" and guard(data, None)
    ]
    changed = [change.pointer for change in changes_in(machine, machine.transitions)] if failing else []
    return frozenset(n for n, read in failing if not any(overlap(read, each) for each in changed))


def overlap(one: str, other: str) -> bool:
    return f"{one}/".startswith(f"{other}/") or f"{other}/".startswith(f"{one}/")


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _undated(value: object) -> Iterator[tuple[str, str]]:
    try:
        json.dumps(value)
    except TypeError:
        yield "value", "must not hold a date or time, which JSON lacks; put it in quotes"
