"""Which task an agent's session is working on."""

from enum import StrEnum

from attrs import frozen

from statemachines.kernel.errors import Reason
from statemachines.kernel.lifecycle import Lifecycle
from statemachines.kernel.table import on
from statemachines.tasks.advice import advance, operator_command


class SessionState(StrEnum):
    FREE = "FREE"
    BOUND = "BOUND"


@frozen
class Binding:
    lineage: tuple[str, ...] = ()
    """The bound task, then its ancestors."""


@frozen
class Bind:
    lineage: tuple[str, ...]
    still_open: str | None
    """The nearest task in the session's present lineage that has not ended."""


@frozen
class Unbind:
    pass


def stays_in_its_tree(binding: Binding, event: Bind) -> Reason | None:
    """A session takes up an unrelated task only after its own task has ended."""
    if event.still_open and binding.lineage[-1] != event.lineage[-1]:
        fix = "finish it:", advance(event.still_open), "or", operator_command(event.still_open, "unbind")
        return Reason.mended_by("session-bound", f"this session is working on {event.still_open}", *fix)
    return None


def follow(binding: Binding, event: Bind) -> Binding:
    return Binding(event.lineage)


def forget(binding: Binding, event: Unbind) -> Binding:
    return Binding()


FREE, BOUND = SessionState

# fmt: off
SESSION = Lifecycle[SessionState, Binding, Bind | Unbind]("task-session", Binding, initial=FREE, transitions=[
    on(Bind,   FREE,  BOUND, apply=follow),
    on(Bind,   BOUND, None,  guards=[stays_in_its_tree], apply=follow),
    on(Unbind, BOUND, FREE,  apply=forget),
])
# fmt: on
