"""Which way of working a task needs. It follows from declared facts, never from the task's size."""

from collections.abc import Iterator
from enum import Enum

from attrs import frozen

from statemachines.kernel.documents import Text
from statemachines.kernel.errors import Reason, require


class Route(Enum):
    ORDINARY = "ordinary execution"
    GOAL = "Goal"
    CER = "CER Workflow"
    BLOCKED = "blocked"


@frozen(kw_only=True)
class Facts:
    authority_clear: bool
    acceptance_clear: bool
    reversible: bool
    formal_acceptance: bool = False
    """The result will be taken as formal data, a decision, a handoff or a public claim."""
    external_effect: bool = False
    authorized: bool = False
    """The user has allowed what is external or irreversible."""
    owner_disputed: bool = False
    long_running: bool = False
    endpoint_clear: bool = True
    goal_available: bool = True
    remote: bool = False
    missing: tuple[Text, ...] = ()
    """Any other safety boundary, root or permission that is lacking."""
    current: Route | None = None
    open_batch: bool = False
    writer_stopped: bool = False
    results_persisted: bool = False
    truth_conflict: bool = False


@frozen(kw_only=True)
class Handover:
    """The checkpoint for a change of route: what carries over from a cycle. It is no authority."""

    direction: str
    outcome: str
    unfinished: tuple[str, ...]
    accepted: tuple[str, ...]
    working_material: tuple[str, ...]
    forbidden: tuple[str, ...]
    readbacks: tuple[str, ...]
    risks: tuple[str, ...]
    next: str


@frozen
class Routing:
    route: Route
    reason: str
    checkpoint: Handover | None = None

    def __str__(self) -> str:
        return f"Route: {self.route.value} — {self.reason}"


def route(facts: Facts) -> Routing:
    consequential = facts.external_effect or not facts.reversible
    rules = [
        (facts.remote, Route.BLOCKED, "only a local task can be routed"),
        (facts.missing, Route.BLOCKED, f"missing: {' '.join(', '.join(facts.missing).split())}"),
        (not facts.authority_clear, Route.BLOCKED, "no source of authority is known"),
        (not facts.acceptance_clear, Route.BLOCKED, "nothing says how the result will be accepted"),
        (consequential and not facts.authorized, Route.BLOCKED, "an external or irreversible step is not authorized"),
        (consequential, Route.CER, "the next step is external or irreversible"),
        (facts.formal_acceptance, Route.CER, "the result is about to be accepted formally"),
        (facts.owner_disputed, Route.CER, "who owns the outcome is disputed"),
        (not facts.endpoint_clear, Route.ORDINARY, "the endpoint must be narrowed first"),
        (facts.long_running and facts.goal_available, Route.GOAL, "it is long, with a clear endpoint and check"),
        (True, Route.ORDINARY, "one writer, reversible changes and existing acceptance are enough"),
    ]
    routing = next(Routing(chosen, reason) for applies, chosen, reason in rules if applies)
    require(change_is_safe(facts, routing.route))
    return routing


def change_is_safe(facts: Facts, to: Route) -> Iterator[Reason]:
    """The earlier writer has stopped and, to leave CER, results are saved and no batch or contradiction is open."""
    down = facts.current is Route.CER and to in (Route.ORDINARY, Route.GOAL)
    up = facts.current in (Route.ORDINARY, Route.GOAL) and to is Route.CER
    if (down or up) and not facts.writer_stopped:
        yield Reason("route-change-unsafe", "the earlier writer is not proven stopped", "stop it, and read it back")
    if down and facts.open_batch:
        yield Reason("route-change-unsafe", "a batch is open", "judge or supersede it")
    if down and not facts.results_persisted:
        yield Reason("route-change-unsafe", "the results are not persisted", "have them written, and read them back")
    if down and facts.truth_conflict:
        yield Reason("route-change-unsafe", "a contradiction is open", "have it corrected, and read that back")
