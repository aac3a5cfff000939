"""Events in the order that they happened, with one lifeline for each instance."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from attrs import frozen

from statemachines.kernel.world import Sent


class Message(NamedTuple):
    lifeline: int
    event: str
    state: str | None
    """None when the event left the state as it was."""


@frozen
class Sequence:
    name: str
    lifelines: tuple[str, ...]
    """The caller's is the first."""
    lines: tuple[Message | str, ...]
    """Text stands as a heading."""


def sequence(name: str, happenings: Iterable[Sent | str]) -> Sequence:
    lifelines = {("caller", ""): 0}
    states: dict[int, str] = {}

    def lines() -> Iterator[Message | str]:
        for sent in happenings:
            if isinstance(sent, str):
                yield sent
                continue
            lifeline = lifelines.setdefault((sent.machine, sent.id), len(lifelines))
            yield Message(lifeline, sent.event, None if states.get(lifeline) == sent.state else sent.state)
            states[lifeline] = sent.state

    found = tuple(lines())
    return Sequence(name, tuple(f"{machine} {id}".strip() for machine, id in lifelines), found)
