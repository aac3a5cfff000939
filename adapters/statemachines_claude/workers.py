"""Keeps a bound session's dispatches in step with its subagents, on the client's evidence alone."""

from collections.abc import Iterator
from typing import Self

from statemachines import Project, Reason, Refused
from statemachines.adapter import objections, require
from statemachines.adapter.sessions import advice
from statemachines.adapter.tasks import CLAIMED, DispatchView, InFlight, Scene, reserved_for
from statemachines_claude import endings, launches
from statemachines_claude.events import PASS, PRE_TOOL_USE, Answer, Event, at, text_at
from statemachines_claude.guard import bound_session
from statemachines_claude.guard.uses import Actor, Use
from statemachines_claude.records import Records

_REFUSED = "the launch was refused after it was claimed"


class Workers:
    def __init__(self, project: Project, scene: Scene, event: Event) -> None:
        self.scene, self._project, self._event = scene, project, event
        self._records = Records(event.transcript_path)
        claimed = (flight for flight in scene.in_flight if flight.state is CLAIMED)
        self._claimed = {f.dispatch.tool_use or "": f for f in claimed if f.dispatch.session == event.session_id}
        """This session's own, by the tool use that launched each."""

    @classmethod
    def of(cls, project: Project, event: Event) -> Self | None:
        """None for a free session. Launching a reserved worker binds one, or nothing would hold that worker."""
        scene = project.tasks.scene(event.session_id)
        is_launch = event.hook_event_name == PRE_TOOL_USE and event.tag and not event.agent_id
        if scene is None and is_launch and (task := reserved_for(project, event.tag)):
            project.tasks.bind(task, event.session_id)
            scene = project.tasks.scene(event.session_id)
        return cls(project, scene, event) if scene else None

    def admit(self, use: Use) -> Answer:
        """Refuse a tool use that the guard objects to, and record what one that it passes means for the dispatches."""
        event = self._event
        actor = Actor(self._project, self.scene, self._identify() if event.agent_id else None)
        require(objections(bound_session.RULES, actor, use))
        if event.is_launch:
            return launches.of_a_reader(event) or self._launch()
        if use.calls and not event.agent_id:
            self.catch_up()
        return PASS

    def _launch(self) -> Answer:
        """A dispatch whose launch was refused is not launched again."""
        flight = self._tagged()
        if flight.state is CLAIMED and self._fail_if_refused(flight):
            way = ("get a new launch from:", advice.advance(flight.dispatch.task))
            raise Refused(Reason.mended_by("dispatch-required", f"{flight.dispatch.id} is spent: {_REFUSED}", *way))
        answer = launches.of_a_worker(self._project, flight, self._event)  # first, so that a failure claims nothing
        self._claim(flight)
        return answer

    def _claim(self, flight: InFlight) -> None:
        """Claim the dispatch that an Agent call names. A refusal fails it, unless something else has claimed it."""
        event = self._event
        id, role = flight.dispatch.id, event.argument("subagent_type") or "general-purpose"
        try:
            require(launches.runs_in_the_checkout(flight, event))
            self._project.dispatches.claim(id, event.session_id, event.tool_use_id, role=role)
        except Refused as refusal:
            if flight.state is CLAIMED and self._claimed.get(event.tool_use_id) is not flight:
                raise Refused(_launched_before(flight), *refusal.reasons) from None
            if not reserved_for(self._project, id):
                raise
            self._project.dispatches.reject(id, f"not launched: {refusal.reasons[0].message}")
            way = ("that attempt is spent; get a new launch from:", advice.advance(flight.dispatch.task))
            raise Refused(*(Reason.mended_by(r.code, r.message, *way) for r in refusal.reasons)) from None

    def _identify(self) -> InFlight | None:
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

    def returned(self) -> DispatchView | None:
        """An Agent call gave its result: the worker has ended, or has gone to the background."""
        response = self._event.tool_response
        if (flight := self._claimed.get(self._event.tool_use_id)) is None:
            return None
        if not endings.still_running(response):
            return self._settle(flight, endings.of_response(response))
        if agent_id := text_at(response, "agentId"):
            self._project.dispatches.identify(flight.dispatch.id, agent_id)
        return None

    def failed(self) -> DispatchView | None:
        """An Agent call ended in an error."""
        if flight := self._claimed.get(self._event.tool_use_id):
            return self._project.dispatches.fail(flight.dispatch.id, endings.of_error(self._event.error).value)
        return None

    def never_started(self) -> Iterator[DispatchView]:
        """A batch of calls is over. A launch that another hook or the user refused shows here, as bare text."""
        for call in self._event.tool_calls:
            flight = self._claimed.get(tool_use := text_at(call, "tool_use_id"))
            was_refused = flight and flight.dispatch.agent_id is None and isinstance(at(call, "tool_response"), str)
            if flight and was_refused and not self._records.has_started(tool_use):
                yield self._project.dispatches.fail(flight.dispatch.id, _REFUSED)

    def catch_up(self) -> bool:
        """Settle each worker whose end is in the transcript, though no hook told us. True if there was one."""
        found = [(flight, ending) for flight in self._claimed.values() if (ending := self._recorded_end(flight))]
        for flight, ending in found:
            self._settle(flight, ending)
        refused = [flight for flight in self._claimed.values() if self._fail_if_refused(flight)]
        return bool(found or refused)

    def _fail_if_refused(self, flight: InFlight) -> bool:
        """Another hook or the user refused its launch, after we had passed it."""
        tool_use, records = flight.dispatch.tool_use or "", self._records
        if flight.dispatch.agent_id or tool_use == self._event.tool_use_id or tool_use not in self._claimed:
            return False
        records.awaited(lambda: records.has_started(tool_use) or endings.failed_on_record(records, tool_use))
        if records.has_started(tool_use) or not endings.failed_on_record(records, tool_use):
            return False
        self._project.dispatches.fail(flight.dispatch.id, _REFUSED)
        return True

    def interrupted(self) -> list[InFlight]:
        """Asked between turns, when only a worker in the background can still be running."""
        is_over = self._event.hook_event_name == "SessionEnd" or self._event.source in ("startup", "resume")
        claimed = self._claimed.values()
        return [f for f in claimed if is_over or not (self._in_background(f) or self._listed_as_running(f))]

    def _in_background(self, flight: InFlight) -> bool:
        return self._records.in_background(flight.dispatch.agent_id or "")

    def _listed_as_running(self, flight: InFlight) -> bool:
        return any(text_at(task, "id") == flight.dispatch.agent_id for task in self._event.background_tasks)

    def _recorded_end(self, flight: InFlight) -> endings.WorkerEnding | None:
        def read() -> endings.WorkerEnding | None:
            return endings.on_record(self._records, flight.dispatch.tool_use or "")

        # A notification is written only after its own prompt's hook, so it is worth waiting for on later events.
        may_be_due = self._event.hook_event_name in (PRE_TOOL_USE, "Stop") and not self._listed_as_running(flight)
        return self._records.awaited(read) if may_be_due and self._in_background(flight) else read()

    def _settle(self, flight: InFlight, ending: endings.WorkerEnding) -> DispatchView:
        dispatches, id = self._project.dispatches, flight.dispatch.id
        if not ending.agent_id:
            return dispatches.fail(id, endings.Diagnosis.UNRECOGNISED.value)
        usage = endings.usage(ending, self._records)
        return dispatches.complete(
            id,
            ending.agent_id,
            usage,
            cut_off=ending.cut_off,
            response_sha256=ending.response_sha256,
            reply=ending.reply,
        )

    def _tagged(self) -> InFlight:
        """A subagent's prompt starts with the tag of an open dispatch, of the session's task or a related one."""
        task, tag = self.scene.task.id, self._event.tag
        if flight := next((f for f in self.scene.in_flight if f.dispatch.id == tag), None):
            return flight
        fact = f"{tag} is not reserved" if tag else "the prompt does not start with [NCCGS-DISPATCH:ID]"
        way = ("launch the agent and the prompt that this gives:", advice.advance(task))
        raise Refused(Reason.mended_by("dispatch-required", f"this session is working on {task}, and {fact}", *way))


def _launched_before(flight: InFlight) -> Reason:
    """A dispatch is launched only once."""
    fact = f"{flight.dispatch.id} is no longer reserved, and a dispatch is launched once"
    return Reason.mended_by("dispatch-required", fact, *advice.wait_or_recover(flight.dispatch.task))
