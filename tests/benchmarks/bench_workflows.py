"""Workflows of three effects beside DBOS, with a sync at every commit; and on Temporal's development server."""

import shutil
import tempfile
from contextlib import ExitStack
from functools import partial

from tests.benchmarks.harness import Row, interleave
from tests.benchmarks.peers import durable, workflows
from tests.journal.server import Server
from tests.temporal import server as temporal

PACES = {1: "one by one", 100: "100 at once"}


def compare(where, peer, stores, at_once, quick, target=None):
    """`stores` are ours and the peer's."""
    runs = 1 if at_once > 1 else 5 if peer is workflows.temporal else 40
    with ExitStack() as stack:
        contenders = {
            library: stack.enter_context(durable.contender(partial(library, at_once), store, runs))
            for library, store in zip((workflows.ours, peer), stores, strict=True)
        }
        interleave(contenders, 1)  # warms up
        ours, theirs = (rate * at_once / 3 for rate in interleave(contenders, 3 if quick else 9).values())
    name = "DBOS" if peer is workflows.dbos else "the same table on Temporal's development server"
    work = f"Three effects, {PACES[at_once]}, on {where}, against {name}"
    return Row(work, ours / theirs, f"{ours:,.0f} and {theirs:,.0f} workflows/s", target)


def measure(quick):
    with tempfile.TemporaryDirectory() as folder:
        for at_once, target in (1, 5), (100, 20):
            stores = f"{folder}/ours-{at_once}.db", f"{folder}/dbos-{at_once}.db"
            yield compare("SQLite", workflows.dbos, stores, at_once, quick, target)
        with Server.started(durable=True) as server:
            for at_once in PACES:
                with server.database() as ours, server.database() as theirs:
                    yield compare("PostgreSQL", workflows.dbos, (ours, theirs), at_once, quick, 3)
        if shutil.which("temporal"):
            durably = "--sqlite-pragma", "journal_mode=WAL", "--sqlite-pragma", "synchronous=FULL"
            with temporal.started("--db-filename", f"{folder}/temporal.db", *durably) as address:
                for at_once in PACES:
                    stores = f"{folder}/ours-{at_once}.db", address
                    yield compare("SQLite", workflows.temporal, stores, at_once, quick=True)
