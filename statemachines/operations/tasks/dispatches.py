"""Dispatches, for whoever launches the workers. A repeated report changes nothing, so a lost reply is safe to retry."""

import os
from collections.abc import Sequence
from hashlib import sha256
from typing import TYPE_CHECKING, Annotated

from attrs import evolve

from statemachines.deferring import deferred
from statemachines.kernel import documents
from statemachines.kernel.documents import Text
from statemachines.kernel.errors import InvalidInput, require
from statemachines.kernel.ledger import Ledger
from statemachines.operations.declaration import (
    Arg,
    Caller,
    Document,
    M,
    Service,
    Why,
    document,
    method,
    verb,
)
from statemachines.operations.tasks.describing import dispatch_view
from statemachines.operations.tasks.endings import settlement
from statemachines.operations.tasks.gathering import facts_of
from statemachines.operations.tasks.opened import OpenedTask, named_by_content, task_folder
from statemachines.operations.tasks.opening import commit, open_task
from statemachines.operations.tasks.views import DispatchView
from statemachines.operations.tasks.widening import needs_of
from statemachines.tasks.commands import dispatching
from statemachines.tasks.documents import handoff
from statemachines.tasks.facts import Evidence
from statemachines.tasks.machines import budget, dispatch
from statemachines.tasks.machines.budget import BUDGET, Metric
from statemachines.tasks.machines.dispatch import DISPATCH, Dispatch, Usage
from statemachines.tasks.task.table import TASK
from statemachines.tasks.vocabulary import Handoff, Kind, Review
from statemachines.workspace import evidence

if TYPE_CHECKING:
    from statemachines.operations.tasks import prompts
else:
    globals().update(deferred(__package__, "prompts"))

PERSON = Caller.PERSON
attestation = verb(PERSON, is_a_decision=False)
Id = Annotated[str, Arg("ID", "The dispatch's id.", flag="--dispatch")]
Used = Annotated[
    Usage | Document | None, document("JSON with any of durationMs, toolCalls, tokens, costUsd, model and effort.")
]


class Dispatches(Service[M]):
    """Report on agents that your own program launches.

    A dispatch is one launch of one worker, and `task start` or `task advance` reserves it. Claim the dispatch, run the
    worker, and then complete the dispatch.

    Each command is safe to repeat. It exits 0 once the outcome is recorded, even if that outcome is FAILED. None runs
    in an agent's session, so that no agent can vouch for itself.
    """

    @method
    def show(self, id: str) -> DispatchView:
        """Return the dispatch as it is now."""
        return self._view(id)

    @method
    def prompt(self, id: str, *, may_reply: bool = False) -> str:
        """Return the prompt to give to the dispatch's worker.

        With `may_reply`, the worker may report in its last message. Pass that message to `complete` as `reply`.
        """
        opened = open_task(self._context, self._context.journal.get(DISPATCH, id).data.task)[1]
        return prompts.launch_of(self._context, opened, id, may_reply=may_reply).prompt

    @attestation
    def claim(
        self,
        id: Id,
        session: Annotated[Text, Arg("S", "An id for your program's session.")],
        tool_use: Annotated[Text, Arg("T", "An id for this launch, unique within that session.")],
        *,
        role: str | None = None,
    ) -> DispatchView:
        """Record that you are about to launch a worker.

        If this is a review, and the work has changed since the review was reserved, the dispatch fails instead.
        """
        event = dispatch.Claim(session, tool_use, role)
        opened, reserved = self._opened(id)
        facts = (
            facts_of(open_task(self._context, reserved.task)[1])
            if reserved.kind is Kind.REVIEW and not reserved.session
            else None
        )
        require(
            commit(
                self._context,
                lambda ledger: dispatching.claim(ledger, opened.task.id, id, event, facts, opened.settings),
            )
        )
        return self._view(id)

    @method
    def identify(self, id: str, agent_id: str, effort: str | None = None) -> DispatchView:
        """Record which agent is running a claimed dispatch and, if you know it, at what reasoning effort."""
        event = dispatch.Identify(documents.load(Text, agent_id, "agentId"), effort)
        task = self._context.journal.get(DISPATCH, id).data.task
        commit(self._context, lambda ledger: dispatching.identify(ledger, task, id, event))
        return self._view(id)

    @attestation
    def complete(
        self,
        id: Id,
        agent_id: Annotated[
            Text, Arg("A", "An id for the agent that ran. A reviewer's must differ from an implementer's.")
        ],
        usage: Used = None,
        *,
        cut_off: str | None = None,
        response_sha256: str | None = None,
        reply: str = "",
    ) -> DispatchView:
        """Record that a worker has ended.

        The worker's report, its handoff file, decides whether the dispatch is COMPLETED or FAILED. A worker that was
        cut off counts as failed.
        """
        opened, current = self._opened(id)
        observed = _usage(usage, current)
        if self._context.journal.get(DISPATCH, id).state is not dispatch.CLAIMED:
            return self._settle(id, dispatch.Finish(agent_id=agent_id))
        _keep_as_handoff(opened, current, reply)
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
        commit(self._context, settlement(opened, id, event), opened, runtime)
        return self._view(id)

    @attestation
    def fail(self, id: Id, reason: Why, usage: Used = None) -> DispatchView:
        """Record that a worker crashed or could not start.

        The dispatch still counts against the task's budget.
        """
        state, current = self._context.journal.get(DISPATCH, id)
        observed = _usage(usage, current)
        return self._settle(
            id, dispatch.Reject(reason) if state is dispatch.RESERVED else dispatch.Fail(reason, observed)
        )

    @method
    def reject(self, id: Id, reason: Why) -> DispatchView:
        """Record that a launch was refused. This fails the dispatch only if nothing has claimed it."""
        return self._settle(id, dispatch.Reject(reason))

    @verb(PERSON)
    def cancel(
        self,
        id: Id,
        reason: Why,
        *,
        also: Annotated[Sequence[str], Arg("ID", "Another dispatch to cancel with it.")] = (),
    ) -> DispatchView:
        """Cancel a dispatch that was never claimed. It still counts against the task's budget."""
        commit(self._context, lambda ledger: dispatching.cancel(ledger, (id, *also), reason))
        return self._view(id)

    @attestation
    def measure(
        self, id: Id, usage: Annotated[Usage | Document, document("JSON with durationMs, costUsd or both.")]
    ) -> DispatchView:
        """Supply a finished worker's unknown time or cost.

        A task with a limit on time or cost cannot launch another worker until these are known.
        """
        opened, current = self._opened(id)
        given = documents.dump(_usage(usage, current))
        measured = {metric.value: given[metric] for metric in Metric if given[metric] is not None}
        if not measured:
            raise InvalidInput.of("usage: has neither durationMs nor costUsd")

        def supply(ledger: Ledger) -> None:
            for owner in opened.task.lineage:
                ledger.send(BUDGET, owner, budget.Supply(id, measured))

        commit(self._context, supply)
        return self._view(id)

    def _view(self, id: str) -> DispatchView:
        return dispatch_view(self._opened(id)[0], self._context.journal.get(DISPATCH, id))

    def _settle(self, id: str, ending: dispatch.Ending) -> DispatchView:
        commit(self._context, settlement(self._opened(id)[0], id, ending))
        return self._view(id)

    def _opened(self, id: str) -> tuple[OpenedTask, Dispatch]:
        journal = self._context.journal
        found = journal.get(DISPATCH, id).data
        return OpenedTask(self._context.workspace, journal.get(TASK, found.task).data, journal), found


def _usage(given: Usage | Document | None, current: Dispatch) -> Usage:
    usage = Usage() if given is None else documents.load(Usage, given, "usage")
    return evolve(usage, effort=usage.effort or current.usage.effort)


def _keep_as_handoff(opened: OpenedTask, current: Dispatch, reply: str) -> None:
    """A worker's last message is its handoff if it is written as one, unless the worker wrote the file itself."""
    content = reply.encode(errors="replace")
    if handoff.is_meant_as_one(content) and not os.path.lexists(opened.home / current.handoff_path):
        opened.write(Evidence(current.handoff_path, sha256(content).hexdigest()), content)


def _read_handoff(opened: OpenedTask, current: Dispatch) -> tuple[Handoff | None, Review | None]:
    if (content := evidence.read(opened.home, current.handoff_path, handoff.MAX_BYTES)) is None:
        return None, None
    read = handoff.read_handoff(Evidence(current.handoff_path, sha256(content).hexdigest()), content)
    if current.kind is Kind.IMPLEMENTATION:
        read = evolve(read, needs=needs_of(opened, handoff.read_needs(content), current.write_paths))
    if current.kind is not Kind.REVIEW:
        return read, None
    return read, handoff.read_review(content, current.task, current.contract_hash, current.snapshot)
