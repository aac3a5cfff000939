"""What a new definition would do to the instances that a journal holds."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from statemachines.journal.journal import Journal
from statemachines.journal.transaction import View
from statemachines.kernel.comparing import Difference, Machine, Prospects, differences, forgotten
from statemachines.kernel.errors import Reason, Unavailable
from statemachines.kernel.lifecycle import Instance, where


class Casualty(NamedTuple):
    id: str
    state: str | None
    """Under the old definition, if that can read it."""
    problem: Literal["stranded", "unreadable", "undecided"]


class Comparison(NamedTuple):
    machine: str
    changes: tuple[Difference, ...]
    live: int
    """How many instances have not ended."""
    instances: tuple[Casualty, ...]
    lost: int
    """How many of those that have ended could no longer be read."""
    reasons: tuple[Reason, ...]


def compare(journal: Journal, old: Machine, new: Machine, max_moves: int) -> Comparison:
    before, after, changes = Prospects(old, max_moves), Prospects(new, max_moves), (*differences(old, new),)
    live, lost, found = 0, 0, {}
    with journal.reading() as view:
        for id, was, now in _readings(view, old, new):
            if was and was.state in old.final:
                lost += isinstance(now, str)
                continue
            live += 1
            state = where(was.state) if was else None
            if isinstance(now, str):
                found[Casualty(id, state, "unreadable")] = _unreadable(now)
            elif memories := forgotten(old, new, now):
                facts = (f"{name} remembers {', '.join(kept)}" for name, kept in memories.items())
                found[Casualty(id, state, "unreadable")] = _unreadable(
                    f"{new.name} {id} would forget that {' and '.join(facts)}"
                )
            elif (stuck := after.stuck_in(now)) is None and changes:
                found[Casualty(id, state, "undecided")] = _undecided(new, id, max_moves)
            elif stuck:
                already = before.stuck_in(was) if was else []
                if not already or (len(stuck) > len(already) and not old.final):  # then each region counts
                    found[Casualty(id, state, "stranded")] = _stranded(new, id, now, stuck)
    return Comparison(old.name, changes, live, (*found,), lost, (*found.values(),))


def _readings(
    view: View, old: Machine, new: Machine
) -> Iterator[tuple[str, Instance[Any, Any] | None, Instance[Any, Any] | str]]:
    """Each instance as either definition reads it. Where the new one cannot, the fact."""
    for id in view.ids(old):
        was = None
        with suppress(Unavailable):
            was = view.get(old, id)
        if old.name != new.name:
            yield id, was, f"{old.name} {id} would not be found under the name {new.name}"
            continue
        try:
            yield id, was, view.get(new, id)
        except Unavailable as misfit:
            if misfit.codes != ("definition-mismatch",):
                raise
            yield id, was, misfit.reasons[0].message


def _unreadable(fact: str) -> Reason:
    """A machine's new definition can read every unfinished instance."""
    fix = "keep the machine's name, and raise its version with a rename or an upgrade; or first move the instance on"
    return Reason("unreadable-instance", fact, fix)


def _undecided(machine: Machine, id: str, max_moves: int) -> Reason:
    """The search finds each live instance a way to finish within its limit of moves."""
    fact = f"{max_moves:,} moves showed {machine.name} {id} no way to a final state, nor that there is none"
    return Reason("undecided-instance", fact, f"search further, with --max-moves {10 * max_moves}")


def _stranded(machine: Machine, id: str, now: Instance[Any, Any], stuck: list[str]) -> Reason:
    """A machine's new definition leaves no unfinished instance in a dead end."""
    fact = f"{machine.name} {id} would be in {' and '.join(stuck)}, which would lead to "
    fact += "no final state" if machine.final else "nothing"
    fix = "keep a transition out of that state, or first move the instance on"
    if machine.nested:
        fact += f"; its whole state is {now.state}" * (str(now.state) != ", ".join(stuck))
        fix += "; an eventless row or a completion is taken only after some event"
    return Reason("stranded-instance", fact, fix)
