"""What a proof rests on besides its promises: that a journal would take each step, and which rows were tried."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from statemachines.kernel.errors import InvalidInput
from statemachines.kernel.ledger import checked_name
from statemachines.kernel.numbering import Numbering
from statemachines.kernel.storing import values
from statemachines.kernel.table import Transition, listed, state_name
from statemachines.kernel.world import Write


class Storability:
    """Asks once about each distinct value."""

    def __init__(self, number: Numbering) -> None:
        self._number = number
        self._read_back: dict[tuple[Any, int], int] = {}

    def check(self, writes: Iterable[Write]) -> None:
        """Raises `InvalidInput`, as a journal would."""
        for write in writes:
            if write.before is None:
                checked_name("machine", write.machine.name)
                checked_name("id", write.id)
            else:
                self._check(type(write.event), write.event)
            self._check(write.machine.data_type, write.after.data)

    def as_stored(self, kind: Any, value: object) -> Any:
        """What a journal would read back. What it would refuse stays as it is, for `check` to report."""
        with suppress(InvalidInput):
            return self._number.values[self._check(kind, value)]
        return value

    def _check(self, kind: Any, value: object) -> int:
        if (known := (kind, self._number(value))) not in self._read_back:
            self._read_back[known] = self._number(values.encode(kind, value)[1])
        return self._read_back[known]


class Rows:
    def __init__(self) -> None:
        self._untaken: dict[str, dict[int, Transition[Any, Any]]] = {}

    def note(self, writes: Iterable[Write]) -> None:
        for machine, _, before, event, _ in writes:
            if machine.name not in self._untaken:
                self._untaken[machine.name] = dict(enumerate(machine.transitions))
            left = self._untaken[machine.name]
            if any(machine.nested or (before and row.event is type(event)) for row in left.values()):
                trace = machine.trace_start(event) if before is None else machine.trace(before, event)
                for position in trace.rows:
                    left.pop(position, None)

    def untaken(self) -> dict[str, tuple[str, ...]]:
        return {name: tuple(_named(left)) for name, left in self._untaken.items() if left}


def _named(rows: dict[int, Transition[Any, Any]]) -> Iterator[str]:
    for position, row in rows.items():
        sources, dest = (", ".join(map(state_name, listed(end))) or "=" for end in (row.sources, row.dest))
        yield f"{row.event.__name__}: {sources} -> {dest} (transitions[{position}])"
