"""Reads a stored instance under today's definition of its machine."""

from collections.abc import Hashable
from contextlib import suppress
from typing import Any, TypeVar

from statemachines.journal import faults, recent
from statemachines.kernel import codec
from statemachines.kernel.errors import InvalidInput, Reason, Unavailable
from statemachines.kernel.lifecycle import Instance, Lifecycle
from statemachines.kernel.storing import outlines, values

S = TypeVar("S", bound=Hashable)
D = TypeVar("D")


def with_outline(kind: Any, text: str) -> str:
    """Data as it is stored: a line of JSON, then its outline. Format 1 has the first line alone."""
    return f"{text}\n{outlines.outline_of(kind)}"


def next_data(kind: Any, data: D, before: str) -> tuple[str, D]:
    """What to store in place of `before`, and the data as that reads back."""
    if len(before) > recent.LARGE and (known := recent.find(kind, before.partition("\n")[0])):
        with suppress(InvalidInput):  # which is said better of the whole
            text, data = known.encode(data)
            return with_outline(kind, text), data
    try:
        text, data = values.encode(kind, data)
    except InvalidInput:
        if not _needs_format_1(kind, before):
            raise
        return values.encode(kind, data, loose=True)
    return with_outline(kind, text), data


def _needs_format_1(kind: Any, stored: str) -> bool:
    """Whether it holds what only that format took, and so keeps that form for as long as it does."""
    if "\n" not in stored:
        try:
            values.decode(kind, codec.loads(stored))
        except Exception:
            return True
    return False


def plain_data(machine: str, id: str, data: str) -> Any:
    try:
        return codec.loads(data.partition("\n")[0])
    except (ValueError, TypeError, AttributeError):
        raise faults.damaged("the journal", f"{machine} {id} cannot be read") from None


def revive(machine: Lifecycle[S, D, Any], id: str, version: int, state: str, data: str) -> Instance[S, D]:
    """Upgrades happen in memory. The stored instance keeps its version until its next event."""
    kind: Any = machine.data_type
    try:
        text, _, outline = data.partition("\n")
        outdated = range(version, machine.version)
        is_large = len(text) > recent.LARGE and not outdated and outline == outlines.outline_of(kind)
        known = recent.find(kind, text) if is_large else None
        plain = None if known else codec.loads(text)
    except (ValueError, TypeError, AttributeError):
        raise faults.damaged("the journal", f"{machine.name} {id} cannot be read") from None
    if version > machine.version:
        problem = f"it was written by version {version}, and this is version {machine.version}"
        raise _misfit(machine, id, problem, "use the newer definition")
    for old in outdated:
        if old not in machine.upgrades:
            raise _misfit(machine, id, f"it has version {version}", f"give the machine upgrades={{{old}: FUNCTION}}")
    try:
        for old in outdated:
            state, plain = machine.upgrades[old](state, plain)
        current = machine.read_state(state, upgraded=bool(outdated))
        if known:
            return Instance(current, known.decode())
        if outline and outdated:
            outlines.check_upgraded(codec.loads(text), plain, outline, kind)
        elif outline:
            outlines.check(plain, outline, kind)
        value = values.decode(kind, plain, loose=not outline)
        if is_large:
            recent.remember(kind, text, plain, value)
        return Instance(current, value)
    except Exception as error:
        fix = "restore the definition, or raise its version and give it an upgrade function that makes it fit"
        raise _misfit(machine, id, values.describe(error), fix) from error


def _misfit(machine: Lifecycle[Any, Any, Any], id: str, problem: str, fix: str) -> Unavailable:
    """A stored instance fits its machine's definition, once upgraded."""
    message = f"{machine.name} {id} does not fit its definition: {problem}"
    return Unavailable(Reason("definition-mismatch", message, fix))
