"""Dispatches, for whoever launches the workers. A repeated report changes nothing, so a lost reply is safe to retry."""

from hashlib import sha256

from attrs import evolve

from statemachines.kernel import documents
from statemachines.kernel.documents import Text
from statemachines.kernel.errors import InvalidInput, require
from statemachines.kernel.ledger import Ledger
from statemachines.operations.tasks.describing import dispatch_view
from statemachines.operations.tasks.endings import settlement
from statemachines.operations.tasks.opened import OpenedTask, named_by_content, task_folder
from statemachines.operations.tasks.reading import Document, Service
from statemachines.operations.tasks.views import DispatchView
from statemachines.tasks.commands import dispatching
from statemachines.tasks.facts import Evidence
from statemachines.tasks.machines import budget, dispatch
from statemachines.tasks.machines.budget import BUDGET, Metric
from statemachines.tasks.machines.dispatch import DISPATCH, Dispatch, Usage
from statemachines.tasks.task.table import TASK
from statemachines.tasks.vocabulary import Handoff, Kind, Review
from statemachines.workspace import evidence


class Dispatches(Service):
    def show(self, id: str) -> DispatchView:
        return dispatch_view(self._site(id)[0], self._project.journal.get(DISPATCH, id))

    def claim(self, id: str, session: str, tool_use: str, *, role: str | None = None) -> DispatchView:
        """Claim a dispatch just before launching its worker. A review whose work is no longer ready fails instead."""
        event = dispatch.Claim(
            documents.load(Text, session, "session"), documents.load(Text, tool_use, "toolUse"), role
        )
        opened, reserved = self._site(id)
        facts = self._open(reserved.task)[1].facts() if reserved.kind is Kind.REVIEW and not reserved.session else None
        require(
            self._commit(lambda ledger: dispatching.claim(ledger, opened.task.id, id, event, facts, opened.settings))
        )
        return self.show(id)

    def identify(self, id: str, agent_id: str, effort: str | None = None) -> DispatchView:
        """Tie a claimed dispatch to its worker."""
        event = dispatch.Identify(documents.load(Text, agent_id, "agentId"), effort)
        task = self._project.journal.get(DISPATCH, id).data.task
        self._commit(lambda ledger: dispatching.identify(ledger, task, id, event))
        return self.show(id)

    def complete(
        self,
        id: str,
        agent_id: str,
        usage: Usage | Document | None = None,
        *,
        cut_off: str | None = None,
        response_sha256: str | None = None,
    ) -> DispatchView:
        """The worker has ended. It has FAILED if `cut_off` gives a cause, or if its handoff is not complete."""
        documents.load(Text, agent_id, "agentId")
        opened, current = self._site(id)
        observed = _usage(usage, current)
        if self._project.journal.get(DISPATCH, id).state is not dispatch.CLAIMED:
            return self._settle(id, dispatch.Finish(agent_id=agent_id))
        try:
            handoff, review = _read_handoff(opened, current)
        except InvalidInput as error:
            handoff, review, cut_off = None, None, cut_off or error.reasons[0].message
        observation: dict[str, object] = {
            "dispatch": id,
            "session": current.session,
            "toolUse": current.tool_use,
            "agentId": agent_id,
            "usage": observed,
            "cutOff": cut_off,
            "responseSha256": response_sha256,
        }
        runtime = named_by_content(f"{task_folder(current.task)}/observations/{id}", ".json", observation)
        event = dispatch.Finish(
            agent_id=agent_id, usage=observed, cut_off=cut_off, handoff=handoff, review=review, runtime=runtime[0]
        )
        self._commit(settlement(opened, id, event), opened, runtime)
        return self.show(id)

    def fail(self, id: str, reason: str, usage: Usage | Document | None = None) -> DispatchView:
        """The launch or the worker failed. Its slot stays spent."""
        documents.load(Text, reason, "reason")
        state, current = self._project.journal.get(DISPATCH, id)
        observed = _usage(usage, current)
        return self._settle(
            id, dispatch.Reject(reason) if state is dispatch.RESERVED else dispatch.Fail(reason, observed)
        )

    def reject(self, id: str, reason: str) -> DispatchView:
        """A launch was refused. This fails the dispatch only if nothing has claimed it."""
        return self._settle(id, dispatch.Reject(documents.load(Text, reason, "reason")))

    def cancel(self, id: str, reason: str) -> DispatchView:
        """Give up a dispatch that was never claimed. Its slot stays spent."""
        return self._settle(id, dispatch.Cancel(documents.load(Text, reason, "reason")))

    def measure(self, id: str, usage: Usage | Document) -> DispatchView:
        """For an operator: supply the time or cost of a settled attempt, where it is unknown."""
        opened, current = self._site(id)
        given = documents.dump(_usage(usage, current))
        measured = {metric.value: given[metric] for metric in Metric if given[metric] is not None}
        if not measured:
            raise InvalidInput.of("usage: has neither durationMs nor costUsd")

        def supply(ledger: Ledger) -> None:
            for owner in opened.task.lineage:
                ledger.send(BUDGET, owner, budget.Supply(id, measured))

        self._commit(supply)
        return self.show(id)

    def _settle(self, id: str, ending: dispatch.Ending) -> DispatchView:
        self._commit(settlement(self._site(id)[0], id, ending))
        return self.show(id)

    def _site(self, id: str) -> tuple[OpenedTask, Dispatch]:
        journal = self._project.journal
        found = journal.get(DISPATCH, id).data
        return OpenedTask(self._project.workspace, journal.get(TASK, found.task).data, journal), found


def _usage(given: Usage | Document | None, current: Dispatch) -> Usage:
    usage = Usage() if given is None else documents.load(Usage, given, "usage")
    return evolve(usage, effort=usage.effort or current.usage.effort)


def _read_handoff(opened: OpenedTask, current: Dispatch) -> tuple[Handoff | None, Review | None]:
    from statemachines.tasks.documents import handoff

    if (content := evidence.read(opened.home, current.handoff_path, handoff.MAX_BYTES)) is None:
        return None, None
    read = handoff.read_handoff(Evidence(current.handoff_path, sha256(content).hexdigest()), content)
    if current.kind is not Kind.REVIEW:
        return read, None
    return read, handoff.read_review(content, current.task, current.contract_hash, current.snapshot)
