"""Machines written as TOML or JSON files. Their events carry a JSON object, which `when` asserts on."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal

from attrs import field, frozen

from statemachines.deferring import deferred
from statemachines.kernel import documents
from statemachines.kernel.clauses import Change, When, reducer
from statemachines.kernel.documents import NOT_EMPTY, Rule, between, spelt
from statemachines.kernel.formats import parse_file
from statemachines.kernel.lifecycle import Lifecycle
from statemachines.kernel.table import ANY, DONE, SAME, Transition, listed, on
from statemachines.kernel.timers import SPANS, after, duration

if TYPE_CHECKING:
    from statemachines.kernel.charts import files
else:
    globals().update(deferred("statemachines.kernel.charts", "files"))

Word = Annotated[
    str,
    Rule(str.strip, "must not be blank"),
    Rule(lambda text: len(text) <= 200 and "\0" not in text, "must be at most 200 characters, none of them NUL"),
]
Words = Word | Annotated[tuple[Word, ...], NOT_EMPTY]


class Trigger(dict[str, Any]):
    """A file's event, which is its own data. Each trigger is a subclass with its name."""

    def __repr__(self) -> str:
        return f"{type(self).__name__} {super().__repr__()}"


def trigger_type(name: str) -> type[Trigger]:
    return type(name, (Trigger,), {})


@frozen
class StateTable:
    name: Word
    children: "tuple[Word | StateTable, ...]" = ()
    parallel: "tuple[Word | StateTable, ...]" = ()
    history: Literal["shallow", "deep"] | None = None
    initial: Words | None = None
    final: bool = False
    on_enter: tuple[Change, ...] = field(default=(), metadata=spelt("on_enter"))
    on_exit: tuple[Change, ...] = field(default=(), metadata=spelt("on_exit"))

    def problems(self) -> Iterator[tuple[str, str]]:
        if sum(map(bool, (self.children, self.parallel, self.history))) > 1:
            yield "", "may have only one of children, parallel and history"
        if self.history and (self.on_enter or self.on_exit):
            yield "", "is a history state, which is never entered or left itself"


def _tables(states: tuple[str | StateTable, ...], path: str) -> Iterator[tuple[str, StateTable]]:
    """Each state at any depth, with its path in the file."""
    for n, state in enumerate(states):
        yield f"{path}[{n}]", (table := StateTable(state) if isinstance(state, str) else state)
        yield from _tables(table.children, f"{path}[{n}].children")
        yield from _tables(table.parallel, f"{path}[{n}].parallel")


@frozen(kw_only=True)
class Row:
    trigger: Word | None = None
    always: bool = False
    after: str | None = None
    source: Words
    dest: Words | None = ""
    internal: bool = False
    """The same as a `dest` of null, which TOML cannot spell."""
    when: tuple[When, ...] = ()
    apply: tuple[Change, ...] = ()

    def problems(self) -> Iterator[tuple[str, str]]:
        if self.internal == bool(self.dest) and self.dest is not None:
            yield "dest", "cannot go with internal" if self.internal else "is required, unless internal = true"
        if self.after is not None:
            if self.trigger or self.always:
                yield "after", "cannot go with trigger or always"
            elif duration(self.after) is None:
                yield "after", f"must be {SPANS}"
            elif any(when.of != "instance" for when in self.when):
                yield "when", 'needs of = "instance", because a timer carries no data'
        elif self.always == bool(self.trigger):
            yield "trigger", "cannot go with always" if self.always else "is required"

    def transition(self, events: Mapping[str | None, type]) -> Transition[Any, Any]:
        rest: Any = {"guards": self.when, "apply": reducer(self.apply)}
        if self.after is not None and (delay := duration(self.after)) is not None:
            return after(delay, self.source, self.dest or None, **rest)
        return on(events[self.trigger], self.source, self.dest or None, **rest)


@frozen
class Rename:
    version: int
    """The first that has the new name."""
    old: Word = field(metadata=spelt("from"))
    new: Word = field(metadata=spelt("to"))


@frozen
class Promise:
    never: tuple[Word, ...] = ()
    """States that are not to be active all at once."""
    reachable: Word | None = None
    """A state that is to stay within reach."""

    def problems(self) -> Iterator[tuple[str, str]]:
        if bool(self.never) == bool(self.reachable):
            yield "", "must have either never or reachable"


@frozen
class Definition:
    name: Word
    states: Annotated[tuple[Word | StateTable, ...], NOT_EMPTY]
    transitions: tuple[Row, ...]
    initial: Words | None = None
    final: tuple[Word, ...] = ()
    failures: tuple[Word, ...] = ()
    promises: tuple[Promise, ...] = ()
    version: Annotated[int, between(1, 1000)] = 1
    renames: tuple[Rename, ...] = ()

    def problems(self) -> Iterator[tuple[str, str]]:
        if self.initial is None and not self.is_chart:
            yield "initial", "is required"
        tables = dict(_tables(self.states, "states"))
        known = {table.name for table in tables.values()}
        named = [("initial", state) for state in listed(self.initial)]
        named += [(f"{path}.initial", state) for path, table in tables.items() for state in listed(table.initial)]
        for key, states in ("final", self.final), ("failures", self.failures):
            named += [(f"{key}[{n}]", state) for n, state in enumerate(states)]
        for n, promise in enumerate(self.promises):
            named += [(f"promises[{n}]", state) for state in promise.never or listed(promise.reachable)]
        for n, row in enumerate(self.transitions):
            named += [(f"transitions[{n}].source", state) for state in listed(row.source) if state != ANY]
            named += [(f"transitions[{n}].dest", state) for state in listed(row.dest or None) if row.dest != SAME]
        yield from ((path, f"is {state!r}, which is not in states") for path, state in named if state not in known)
        for n, rename in enumerate(self.renames):
            if not 2 <= rename.version <= self.version:
                yield f"renames[{n}].version", f"must be from 2 to the file's version, which is {self.version}"
            elif rename.version == self.version and rename.new not in known:
                yield f"renames[{n}].to", f"is {rename.new!r}, which is not in states"

    @property
    def is_chart(self) -> bool:
        forks = any(isinstance(each, tuple) for each in (self.initial, *(row.dest for row in self.transitions)))
        return forks or any(row.always for row in self.transitions) or StateTable in map(type, self.states)

    def lifecycle(self) -> Lifecycle[Any, dict[str, Any], Trigger]:
        tables = [table for _, table in _tables(self.states, "")]
        events = {name: self._event(name) for name in {row.trigger for row in self.transitions if not row.after}}
        build: Any = files.chart if self.is_chart else Lifecycle
        machine: Lifecycle[Any, dict[str, Any], Trigger] = build(
            self.name,
            dict[str, Any],
            initial=self.initial or tables[0].name,
            final=dict.fromkeys([*self.final, *(table.name for table in tables if table.final)]),
            failures=self.failures,
            states=self.states,
            transitions=[row.transition(events) for row in self.transitions],
            version=self.version,
            upgrades={old: partial(self._upgrade, old + 1) for old in range(1, self.version)},
        )
        return machine

    def _event(self, trigger: str | None) -> type:
        if trigger is None:
            return files.Always
        if trigger.startswith(DONE) and self.is_chart:
            return files.completion_of(trigger.removeprefix(DONE))
        return trigger_type(trigger)

    def _upgrade(self, version: int, state: str, data: Any) -> tuple[str, Any]:
        new_names = {rename.old: rename.new for rename in reversed(self.renames) if rename.version == version}
        return files.renamed(state, new_names) if self.is_chart else new_names.get(state, state), data


def parse(content: bytes, source: str) -> Lifecycle[Any, dict[str, Any], Trigger]:
    """The machine in a file's content: TOML if `source`, the file's name, says so, and otherwise JSON."""
    return read(content, source).lifecycle()


def read(content: bytes, source: str) -> Definition:
    return documents.load(Definition, parse_file(content, source), source)
