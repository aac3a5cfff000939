"""Keeps a bound session's dispatches in step with its subagents, on the client's evidence alone."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from attrs import evolve

from statemachines.kernel.errors import Reason, Refused, require
from statemachines.kernel.table import objections
from statemachines.tasks import advice
from statemachines.tasks.machines.dispatch import CLAIMED, DISPATCH, RESERVED, Claim, same_invocation
from statemachines.workspace.paths import inside
from statemachines_claude import endings
from statemachines_claude.events import PRE_TOOL_USE, Event, at, text_at
from statemachines_claude.records import Records

if TYPE_CHECKING:
    from statemachines.operations.project import Project
    from statemachines.operations.tasks.sessions import InFlight, Scene
    from statemachines.operations.tasks.views import DispatchView


class Workers:
    def __init__(self, project: "Project", scene: "Scene", event: Event) -> None:
        self.scene, self._project, self._event = scene, project, event
        self._records = Records(event.transcript_path)
        claimed = (flight for flight in scene.in_flight if flight.state is CLAIMED)
        self._claimed = {f.dispatch.tool_use or "": f for f in claimed if f.dispatch.session == event.session_id}
        """This session's own, by the tool use that launched each."""

    def claim(self) -> None:
        """Claim the dispatch that an Agent call names. A refusal fails it, unless something else has claimed it."""
        event = self._event
        flight = self._tagged()
        role = event.argument("subagent_type") or "general-purpose"
        try:
            require(runs_in_the_checkout(flight, event))
            self._project.dispatches.claim(flight.dispatch.id, event.session_id, event.tool_use_id, role=role)
        except Refused as refusal:
            if self._project.journal.get(DISPATCH, flight.dispatch.id).state is not RESERVED:
                raise
            self._project.dispatches.reject(flight.dispatch.id, f"not launched: {refusal.reasons[0].message}")
            fix = f"that attempt is spent; get a new launch from: {advice.advance(flight.dispatch.task)}"
            raise Refused(*(evolve(reason, fix=fix) for reason in refusal.reasons)) from None

    def identify(self) -> "InFlight | None":
        """The dispatch of the subagent in this event. Order and role prove nothing; the client's record does."""
        agent_id = self._event.agent_id
        if known := next((f for f in self._claimed.values() if f.dispatch.agent_id == agent_id), None):
            return known
        if not any(flight.dispatch.agent_id is None for flight in self._claimed.values()):
            return None
        flight = self._claimed.get(self._records.awaited(lambda: self._records.launch_of(agent_id)))
        if flight is None or flight.dispatch.agent_id is not None:
            return None
        self._project.dispatches.identify(flight.dispatch.id, agent_id, text_at(self._event.effort, "level") or None)
        return flight

    def returned(self) -> "DispatchView | None":
        """An Agent call gave its result: the worker has ended, or has gone to the background."""
        response = self._event.tool_response
        if (flight := self._claimed.get(self._event.tool_use_id)) is None:
            return None
        if not endings.still_running(response):
            return self._settle(flight, endings.of_response(response))
        if agent_id := text_at(response, "agentId"):
            self._project.dispatches.identify(flight.dispatch.id, agent_id)
        return None

    def failed(self) -> "DispatchView | None":
        """An Agent call ended in an error."""
        if flight := self._claimed.get(self._event.tool_use_id):
            return self._project.dispatches.fail(flight.dispatch.id, endings.of_error(self._event.error))
        return None

    def never_started(self) -> Iterator["DispatchView"]:
        """A batch of calls is over. A launch that another hook or the user refused shows only here, as bare text."""
        for call in self._event.tool_calls:
            flight = self._claimed.get(tool_use := text_at(call, "tool_use_id"))
            was_refused = flight and flight.dispatch.agent_id is None and isinstance(at(call, "tool_response"), str)
            if flight and was_refused and not self._records.has_started(tool_use):
                yield self._project.dispatches.fail(flight.dispatch.id, "the launch was refused after it was claimed")

    def catch_up(self) -> bool:
        """Settle each worker whose end is in the transcript, though no hook told us. True if there was one."""
        found = [(flight, ending) for flight in self._claimed.values() if (ending := self._recorded_end(flight))]
        for flight, ending in found:
            self._settle(flight, ending)
        return bool(found)

    def interrupted(self) -> list["InFlight"]:
        """Asked between turns, when only a worker in the background can still be running."""
        is_over = self._event.hook_event_name == "SessionEnd" or self._event.source in ("startup", "resume")
        claimed = self._claimed.values()
        return [f for f in claimed if is_over or not (self._in_background(f) or self._listed_as_running(f))]

    def _in_background(self, flight: "InFlight") -> bool:
        return self._records.in_background(flight.dispatch.agent_id or "")

    def _listed_as_running(self, flight: "InFlight") -> bool:
        return any(text_at(task, "id") == flight.dispatch.agent_id for task in self._event.background_tasks)

    def _recorded_end(self, flight: "InFlight") -> endings.Ending | None:
        def read() -> endings.Ending | None:
            return endings.on_record(self._records, flight.dispatch.tool_use or "")

        # A notification is written only after its own prompt's hook, so it is worth waiting for on later events.
        may_be_due = self._event.hook_event_name in (PRE_TOOL_USE, "Stop") and not self._listed_as_running(flight)
        return self._records.awaited(read) if may_be_due and self._in_background(flight) else read()

    def _settle(self, flight: "InFlight", ending: endings.Ending) -> "DispatchView":
        dispatches, id = self._project.dispatches, flight.dispatch.id
        if not ending.agent_id:
            return dispatches.fail(id, endings.UNRECOGNISED)
        usage = endings.usage(ending, self._records)
        return dispatches.complete(
            id, ending.agent_id, usage, cut_off=ending.cut_off, response_sha256=ending.response_sha256
        )

    def _tagged(self) -> "InFlight":
        """In a bound session, an Agent call starts with the tag of a dispatch that is reserved in its tree."""
        task, tag = self.scene.task.id, self._event.tag
        flight = next((f for f in self.scene.in_flight if f.dispatch.id == tag), None)
        fix = f"launch the agent and the prompt that this gives: {advice.advance(task)}"
        if flight is None:
            fact = f"{tag} is not reserved" if tag else "the prompt does not start with [NCCGS-DISPATCH:ID]"
            raise Refused(Reason("dispatch-required", f"this session is working on {task}, and {fact}", fix))
        if flight.state is CLAIMED and self._claimed.get(self._event.tool_use_id) is not flight:
            fact = f"{tag} is no longer reserved, and a dispatch is launched once"
            unreserved = Reason.mended_by("dispatch-required", fact, *advice.wait_or_recover(flight.dispatch.task))
            claim = Claim(self._event.session_id, self._event.tool_use_id)
            raise Refused(unreserved, *objections([same_invocation], flight.dispatch, claim))
        return flight


def runs_in_the_checkout(flight: "InFlight", event: Event) -> Iterator[Reason]:
    """A worker runs in its task's checkout, not in a copy."""
    if event.tool_input.get("isolation") or inside(flight.checkout, event.argument("cwd")) != ".":
        yield Reason("dispatch-required", f"the worker must run in {flight.checkout}, with no isolation or cwd")
