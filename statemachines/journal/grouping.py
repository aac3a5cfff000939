"""Group commit: where writers take turns anyway, the commands that arrive together share one sync."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any, NamedTuple, TypeVar

from statemachines.journal.journal import Journal
from statemachines.journal.transaction import Transaction

T = TypeVar("T")

MAX_GROUP = 500  # so that other processes get their turn


class _Outcome(NamedTuple):
    value: Any = None
    error: BaseException | None = None


class _Waiting(NamedTuple):
    command: Callable[[Transaction], Any]
    answer: asyncio.Future[_Outcome]


class GroupCommit:
    def __init__(self, journal: Journal, threads: Executor) -> None:
        self._journal, self._threads = journal, threads
        self._waiting: list[_Waiting] = []
        self._committer: asyncio.Task[None] | None = None

    async def run(self, command: Callable[[Transaction], T]) -> T:
        """A command that raises is undone alone. None is answered before its group is durable."""
        answer = asyncio.get_running_loop().create_future()
        self._waiting.append(_Waiting(command, answer))
        if self._committer is None or self._committer.done():
            self._committer = asyncio.create_task(self._commit_groups())
        outcome = await answer
        if outcome.error:
            raise outcome.error
        value: T = outcome.value
        return value

    async def drained(self) -> None:
        if self._committer:
            await asyncio.wait([self._committer])

    async def _commit_groups(self) -> None:
        while self._waiting:
            group, self._waiting = self._waiting[:MAX_GROUP], self._waiting[MAX_GROUP:]
            try:
                outcomes = await asyncio.wrap_future(self._threads.submit(self._commit, group))
            except Exception as error:
                outcomes = [_Outcome(error=error)] * len(group)
            except asyncio.CancelledError:
                for waiting in (*group, *self._waiting):
                    waiting.answer.cancel()
                raise
            for waiting, outcome in zip(group, outcomes, strict=True):
                if not waiting.answer.cancelled():
                    waiting.answer.set_result(outcome)

    def _commit(self, group: list[_Waiting]) -> list[_Outcome]:
        with self._journal.transaction() as transaction:
            return [_Outcome() if answer.cancelled() else _attempt(command, transaction) for command, answer in group]


def _attempt(command: Callable[[Transaction], Any], transaction: Transaction) -> _Outcome:
    try:
        with transaction.savepoint():
            return _Outcome(command(transaction))
    except BaseException as error:
        return _Outcome(error=error)
