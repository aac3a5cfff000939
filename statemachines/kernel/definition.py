"""Machines written as TOML or JSON files. Their events carry a JSON object, which `when` asserts on."""

import json
from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any

from attrs import field, frozen

from statemachines.kernel import documents
from statemachines.kernel.documents import NOT_EMPTY, Rule, between, spelt
from statemachines.kernel.errors import Reason
from statemachines.kernel.formats import parse_file
from statemachines.kernel.lifecycle import Lifecycle
from statemachines.kernel.pointer import Op, Pointer, is_number, mismatch
from statemachines.kernel.table import ANY, SAME, on

Word = Annotated[
    str,
    Rule(str.strip, "must not be blank"),
    Rule(lambda text: len(text) <= 200 and "\0" not in text, "must be at most 200 characters, none of them NUL"),
]


class Trigger(dict[str, Any]):
    """A file's event, which is its own data. Each trigger is a subclass with its name."""

    def __repr__(self) -> str:
        return f"{type(self).__name__} {super().__repr__()}"


def trigger_type(name: str) -> type[Trigger]:
    return type(name, (Trigger,), {})


@frozen
class When:
    """An entry of `when`, which is also the guard that enforces it."""

    pointer: Pointer
    op: Op
    value: Any = field(eq=repr)

    def __call__(self, _: object, event: Trigger) -> Reason | None:
        """The event's data meets each assertion of the transition's `when`."""
        if (fact := mismatch(event, self.pointer, self.op, self.value)) is None:
            return None
        return Reason("guard-failed", fact, f"send it with --data in which {self.__name__}")

    @property
    def __name__(self) -> str:
        return f"{self.pointer} {self.op.sign} {json.dumps(self.value, ensure_ascii=False)}"

    def implies(self, other: object) -> bool:
        """Whether `other` holds whenever this does."""
        if not isinstance(other, When) or other.pointer != self.pointer or self.op not in (Op.EQ, other.op):
            return False
        return mismatch(self.value, "", other.op, other.value) is None

    def problems(self) -> Iterator[tuple[str, str]]:
        if self.op is not Op.EQ and not is_number(self.value):
            yield "value", f"must be a number for {self.op}"
        try:
            json.dumps(self.value)
        except TypeError:
            yield "value", "must not hold a date or time, which JSON lacks; put it in quotes"


@frozen
class Row:
    trigger: Word
    source: Word | Annotated[tuple[Word, ...], NOT_EMPTY]
    dest: Word | None
    when: tuple[When, ...] = ()

    @property
    def sources(self) -> tuple[str, ...]:
        return (self.source,) if isinstance(self.source, str) else self.source


@frozen
class Rename:
    version: int
    """The first that has the new name."""
    old: Word = field(metadata=spelt("from"))
    new: Word = field(metadata=spelt("to"))


@frozen
class Definition:
    name: Word
    initial: Word
    states: Annotated[tuple[Word, ...], NOT_EMPTY]
    transitions: tuple[Row, ...]
    final: tuple[Word, ...] = ()
    version: Annotated[int, between(1, 1000)] = 1
    renames: tuple[Rename, ...] = ()

    def problems(self) -> Iterator[tuple[str, str]]:
        known = set(self.states)
        named = [("initial", self.initial), *((f"final[{n}]", state) for n, state in enumerate(self.final))]
        for n, row in enumerate(self.transitions):
            named += [(f"transitions[{n}].source", state) for state in row.sources if state != ANY]
            named += [(f"transitions[{n}].dest", row.dest)] if row.dest and row.dest != SAME else []
        yield from ((path, f"is {state!r}, which is not in states") for path, state in named if state not in known)
        for n, rename in enumerate(self.renames):
            if not 2 <= rename.version <= self.version:
                yield f"renames[{n}].version", f"must be from 2 to the file's version, which is {self.version}"
            elif rename.version == self.version and rename.new not in known:
                yield f"renames[{n}].to", f"is {rename.new!r}, which is not in states"

    def lifecycle(self) -> Lifecycle[str, dict[str, Any], Trigger]:
        events = {name: trigger_type(name) for name in {row.trigger for row in self.transitions}}
        return Lifecycle(
            self.name,
            dict[str, Any],
            initial=self.initial,
            final=self.final,
            states=self.states,
            transitions=[on(events[row.trigger], row.sources, row.dest, guards=row.when) for row in self.transitions],
            version=self.version,
            upgrades={old: partial(self._upgrade, old + 1) for old in range(1, self.version)},
        )

    def _upgrade(self, version: int, state: str, data: Any) -> tuple[str, Any]:
        return next((r.new for r in self.renames if (r.version, r.old) == (version, state)), state), data


def parse(content: bytes, source: str) -> Lifecycle[str, dict[str, Any], Trigger]:
    """The machine in a file's content: TOML if `source`, the file's name, says so, and otherwise JSON."""
    return documents.load(Definition, parse_file(content, source), source).lifecycle()
