"""What an Agent call becomes in a bound session."""

from collections.abc import Iterator

from statemachines import Project, Reason
from statemachines.adapter.sessions import advice
from statemachines.adapter.tasks import InFlight
from statemachines.adapter.workspace import inside
from statemachines_claude.events import Answer, Event

_READERS = ("Explore", "Plan")
_ELSEWHERE = ("name", "team_name", "mode", "isolation")
"""With a name the client starts a teammate, which is a session of its own that nothing would hold."""
_THE_PROFILES = ("model", "effort")


def of_a_reader(event: Event) -> Answer | None:
    """The client's own readers need no dispatch, since the guard lets a subagent without one only read."""
    if event.tag or event.argument("subagent_type") not in _READERS:
        return None
    return _without(event, _ELSEWHERE, event.argument("prompt"))


def of_a_worker(project: Project, flight: InFlight, event: Event) -> Answer:
    """The worker gets its dispatch's prompt and its role's model, whatever else the coordinator typed."""
    id, typed = flight.dispatch.id, event.argument("prompt")
    is_whole = typed.strip() != advice.tag(id) and typed.strip() == project.dispatches.prompt(id).strip()
    prompt = typed if is_whole else project.dispatches.prompt(id, may_reply=True)
    return _without(event, (*_ELSEWHERE, *_THE_PROFILES), prompt)


def runs_in_the_checkout(flight: InFlight, event: Event) -> Iterator[Reason]:
    """A worker runs in its task's checkout, not in a copy."""
    if event.tool_input.get("isolation") or inside(flight.checkout, event.argument("cwd")) != ".":
        yield Reason("dispatch-required", f"the worker must run in {flight.checkout}, with no isolation or cwd")


def _without(event: Event, options: tuple[str, ...], prompt: str) -> Answer:
    dropped = [option for option in options if event.tool_input.get(option)]
    kept = {key: value for key, value in event.tool_input.items() if key not in dropped} | {"prompt": prompt}
    told = f"statemachines left out {', '.join(dropped)}: the task and the project's profile decide that."
    return Answer(to_agent=told if dropped else "", instead=None if kept == event.tool_input else kept)
