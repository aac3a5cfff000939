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
from psycopg.pq import ExecStatus, PipelineStatus
from psycopg.pq.abc import PGresult

from statemachines.journal.writes import Rows

_MOST_WAITING = 500
_MOST_PREPARED, _MOST_PARAMETERS = 200, 20  # a list of ids makes another statement for each length
_TEXT, _FAILED, _OFF = PyFormat.TEXT, ExecStatus.FATAL_ERROR, PipelineStatus.OFF


class Pipeline:
    """Statements wait here until somebody needs an answer. One that fails stops those behind it, and is raised."""

    def __init__(self, db: psycopg.Connection[Any]) -> None:
        self.prepares = False
        """Whether the server may keep statements, with their plans, for the next time."""
        self._db, self._values = db, Transformer(db)
        self._waiting: list[tuple[str, Sequence[Any]]] = []
        self._prepared: dict[str, bytes] = {}
        self._numbers = count()

    def add(self, sql: str, parameters: Sequence[object] = ()) -> None:
        if len(self._waiting) >= _MOST_WAITING:
            self.flush()
        self._waiting.append((sql, parameters and self._values.dump_sequence(parameters, [_TEXT] * len(parameters))))

    def clear(self) -> None:
        self._waiting.clear()

    def flush(self) -> Rows:
        """Run the statements that are waiting, and give the last one's rows."""
        try:
            last = self._db.wait(self._exchange())
        except BaseException:
            if self._db.closed or self._db.pgconn.pipeline_status != _OFF:  # later answers would be out of step
                self._db.close()
            raise
        if not last or not last.ntuples:
            return []
        self._values.set_pgresult(last)
        return self._values.load_rows(0, last.ntuples, tuple)

    def _exchange(self) -> Generator[Any, Any, PGresult | None]:
        wire, known = self._db.pgconn, len(self._prepared)
        wire.enter_pipeline_mode()
        waiting, self._waiting = self._waiting, []
        for sql, values in waiting:
            if name := self._prepared.get(sql) or self._prepare(sql, len(values)):
                wire.send_query_prepared(name, values)
            else:
                wire.send_query_params(_numbered(sql), values)
        wire.pipeline_sync()
        yield from send(wire)
        results = []
        for _ in range(len(waiting) + len(self._prepared) - known + 1):  # the sync has an answer too
            results += yield from fetch_many(wire)
        wire.exit_pipeline_mode()
        for result in results:
            if result.status == _FAILED:
                while len(self._prepared) > known:  # the server may have passed over these
                    self._prepared.popitem()
                raise psycopg.errors.error_from_result(result)
        return results[-2] if waiting else None

    def _prepare(self, sql: str, parameters: int) -> bytes | None:
        if not self.prepares or parameters > _MOST_PARAMETERS or len(self._prepared) >= _MOST_PREPARED:
            return None
        self._prepared[sql] = name = b"journal%d" % next(self._numbers)
        self._db.pgconn.send_prepare(name, _numbered(sql))
        return name


@lru_cache(maxsize=512)
def _numbered(sql: str) -> bytes:
    """With its placeholders in the server's own spelling."""
    numbers = count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", sql).encode()
