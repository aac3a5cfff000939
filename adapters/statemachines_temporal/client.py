"""Creates instances on Temporal and sends them events, with a journal's answers and refusals."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, TypeVar

from temporalio.client import Client, WorkflowHandle, WorkflowUpdateFailedError
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from statemachines import Instance, Lifecycle, Reason, Refused, Unavailable
from statemachines.adapter.workflows import (
    Repeat,
    already_exists,
    checked_name,
    encode,
    is_repeat,
    key_conflict,
    not_found,
    stamped,
)
from statemachines_temporal.wire import Answer, Machine, Sent, Start, from_temporal, workflow_id
from statemachines_temporal.workflow import first_plan

S = TypeVar("S", bound=Hashable)
D = TypeVar("D")
E = TypeVar("E")


class TemporalMachines:
    """A client for machines that run on Temporal, in place of a journal. Each instance is one Temporal workflow.

    `create`, `send` and `get` work like those of `AsyncJournal`, except that a key belongs to one instance.

    Args:
        client: A connected `temporalio` client.
        task_queue: The queue that a `temporal_worker` serves.
    """

    def __init__(self, client: Client, task_queue: str) -> None:
        self._client, self._task_queue = client, task_queue

    async def create(self, machine: Lifecycle[S, D, E], id: str, data: D, key: str | None = None) -> Instance[S, D]:
        """Start a new instance's workflow, and return the instance. A taken id is refused (`already-exists`)."""
        machine.start(data)
        sent = Sent("", encode(machine.data_type, data)[0], _checked(key))
        first = first_plan(machine, sent).value
        try:
            with _explained(machine, id):
                await self._client.start_workflow(
                    machine.name,
                    Start(id, sent),
                    id=workflow_id(machine, checked_name("id", id)),
                    task_queue=self._task_queue,
                    id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                )
        except WorkflowAlreadyStartedError:
            if key is None or not (answer := await self._look(machine, id, key)).first:
                raise already_exists(machine.name, id) from None
            return _result(machine, answer, sent, machine.data_type, data)
        return first.read(machine)

    async def send(self, machine: Lifecycle[S, D, E], id: str, event: E, key: str | None = None) -> Instance[S, D]:
        """Send an event, and return the instance as it is afterwards. Raises `Refused` as `Journal.send` does."""
        sent = Sent.of(stamped(event, lambda _: datetime.now(UTC)), _checked(key))
        try:
            with _explained(machine, id):
                answer = await self._handle(machine, id).execute_update("send", sent, result_type=Answer)
        except WorkflowUpdateFailedError as error:
            if failure := from_temporal(error.cause):
                raise failure from None
            answer = await self._once_ended(machine, id, sent)
        except Refused:  # Temporal says the same of a workflow that has ended as of one that never was
            answer = await self._once_ended(machine, id, sent)
        return _result(machine, answer, sent, type(event), event)

    async def get(self, machine: Lifecycle[S, D, E], id: str) -> Instance[S, D]:
        """Return an instance as it is now. An unknown id is refused (`not-found`)."""
        return (await self._look(machine, id, None)).value.read(machine)

    async def stuck(self, machine: Machine, id: str) -> dict[str, str]:
        """Return the error of each piece of stuck work, by the name of its state."""
        with _explained(machine, id):
            errors: dict[str, str] = await self._handle(machine, id).query("stuck")
        return errors

    async def retry(self, machine: Machine, id: str) -> None:
        """Try an instance's stuck work again. An effect keeps its key."""
        with _explained(machine, id):
            await self._handle(machine, id).signal("retry")

    async def _once_ended(self, machine: Machine, id: str, sent: Sent) -> Answer:
        if (answer := await self._look(machine, id, sent.key)).first:
            return answer
        reasons = machine.why_not(answer.value.read(machine), sent.read(machine))
        raise Refused(*reasons) if reasons else _closed(machine, id)

    async def _look(self, machine: Machine, id: str, key: str | None) -> Answer:
        with _explained(machine, id):
            answer: Answer = await self._handle(machine, id).query("look", key, result_type=Answer)
        return answer

    def _handle(self, machine: Machine, id: str) -> WorkflowHandle[Any, Any]:
        return self._client.get_workflow_handle(workflow_id(machine, checked_name("id", id)))


def _result(machine: Machine, answer: Answer, sent: Sent, kind: Any, content: object) -> Instance[Any, Any]:
    if (first := answer.first) is None:
        return answer.value.read(machine)
    if first.name != sent.name or not is_repeat(kind, content, first.body):
        raise key_conflict(str(sent.key))
    return Repeat(*answer.value.read(machine))


def _checked(key: str | None) -> str | None:
    return None if key is None else checked_name("key", key)


@contextmanager
def _explained(machine: Machine, id: str) -> Iterator[None]:
    """The Temporal server answers, and a worker serves the task queue."""
    try:
        yield
    except RPCError as error:
        if error.status == RPCStatusCode.NOT_FOUND:
            raise not_found(machine.name, id) from None
        fix = "check the server and its workers, then repeat; a command with the same key takes effect only once"
        raise Unavailable(Reason("temporal-unreachable", f"Temporal says: {error}", fix, retryable=True)) from error


def _closed(machine: Machine, id: str) -> Unavailable:
    """An instance's Temporal workflow keeps running until the instance has ended."""
    message = f"the workflow of {machine.name} {id} was closed before it reached a final state"
    return Unavailable(Reason("workflow-closed", message, "reset the workflow in Temporal"))
