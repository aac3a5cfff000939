"""Sends PostgreSQL several statements in one round trip.

It drives libpq's pipeline mode through psycopg's low-level objects. `Connection.pipeline` would spend more time on each
statement than the server does, and forget its prepared statements at every rollback.
"""

import re
from collections.abc import Generator, Sequence
from functools import lru_cache
from itertools import count
from typing import Any

import psycopg
from psycopg.adapt import PyFormat, Transformer
from psycopg.generators import fetch_many, send
from psycopg.pq import ExecStatus, PipelineStatus, TransactionStatus

_Answer = list[tuple[Any, ...]]

_MOST_WAITING = 500
_MOST_PREPARED, _MOST_PARAMETERS = 200, 20  # a list of ids makes another statement for each length
_TEXT, _FAILED = PyFormat.TEXT, ExecStatus.FATAL_ERROR


class Pipeline:
    """Statements wait here until somebody needs an answer. One that fails stops those behind it, and is raised."""

    def __init__(self, db: psycopg.Connection[Any]) -> None:
        self.prepares = False
        """Whether the server may keep statements, with their plans, for the next time."""
        self._db, self._values = db, Transformer(db)
        self._waiting: list[tuple[str, Sequence[Any], _Answer | None]] = []
        self._prepared: dict[str, bytes] = {}
        self._numbers = count()
        self._sent, self._replan_at = 0, _MOST_WAITING

    def add(self, sql: str, parameters: Sequence[object] = (), answer: _Answer | None = None) -> None:
        """By the next `flush`, its rows will have been added to `answer`."""
        if len(self._waiting) >= _MOST_WAITING:
            self.flush()
        values = self._values.dump_sequence(parameters, [_TEXT] * len(parameters)) if parameters else []
        self._waiting.append((sql, values, answer))

    def refresh_plans(self) -> None:
        """Each time that its work has doubled. A plan that suited a small table may read all of a large one."""
        if self.prepares and self._sent >= self._replan_at:
            self._replan_at = 2 * self._sent
            self.add("DISCARD PLANS")

    def clear(self) -> None:
        self._waiting.clear()

    def flush(self) -> None:
        try:
            self._db.wait(self._exchange())
        except BaseException:
            # Otherwise later answers may be out of step, or the BEGIN may be among what was lost.
            wire = self._db.pgconn
            if wire.transaction_status != TransactionStatus.INERROR or wire.pipeline_status != PipelineStatus.OFF:
                self._db.close()
            raise

    def _exchange(self) -> Generator[Any, Any, None]:
        wire, known = self._db.pgconn, len(self._prepared)
        wire.enter_pipeline_mode()
        waiting, self._waiting = self._waiting, []
        self._sent += len(waiting)
        answers: list[_Answer | None] = []
        for sql, values, answer in waiting:
            if sql not in self._prepared and self._prepare(sql, len(values)):
                answers.append(None)
            if name := self._prepared.get(sql):
                wire.send_query_prepared(name, values)
            else:
                wire.send_query_params(_numbered(sql), values)
            answers.append(answer)
        wire.pipeline_sync()
        yield from send(wire)
        failure = None
        for answer in (*answers, None):  # the sync has a result too
            for result in (yield from fetch_many(wire)):
                if result.status == _FAILED:
                    failure = failure or result
                elif answer is not None and result.ntuples:
                    self._values.set_pgresult(result)
                    answer += self._values.load_rows(0, result.ntuples, tuple)
        wire.exit_pipeline_mode()
        if failure:
            while len(self._prepared) > known:  # the server may have passed over these
                self._prepared.popitem()
            raise psycopg.errors.error_from_result(failure)

    def _prepare(self, sql: str, parameters: int) -> bool:
        if not self.prepares or parameters > _MOST_PARAMETERS or len(self._prepared) >= _MOST_PREPARED:
            return False
        self._prepared[sql] = name = b"journal%d" % next(self._numbers)
        self._db.pgconn.send_prepare(name, _numbered(sql))
        return True


@lru_cache(maxsize=512)
def _numbered(sql: str) -> bytes:
    """With its placeholders in the server's own spelling."""
    numbers = count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", sql).encode()
