"""Workflows of three effects beside DBOS, with a sync at every commit; and on Temporal's development server."""

import shutil
import tempfile
from contextlib import ExitStack
from functools import partial
from itertools import count

from tests.benchmarks.harness import Row, interleave
from tests.benchmarks.peers import durable, workflows
from tests.journal.server import Server
from tests.temporal import server as temporal

WAL, DEVELOPMENT = "DBOS with a write-ahead log", "the same table on Temporal's development server"
PACES = {1: "one by one", 100: "100 at once"}


def compare(where, place, peers, at_once, targets, rounds):
    """`place()` gives a new store, and `peers` has each one's function and store."""
    starts = {"": False, ", started in one transaction": True} if at_once > 1 else {"": False}
    ours = {name: (partial(workflows.ours, together=together), place()) for name, together in starts.items()}
    runs = 1 if at_once > 1 else 5 if DEVELOPMENT in peers else 30
    with ExitStack() as stack:
        contenders = {
            name: stack.enter_context(durable.contender(partial(library, at_once), store, runs, tuned=name == WAL))
            for name, (library, store) in (ours | peers).items()
        }
        interleave(contenders, 1)  # warms up
        rates = {name: rate * at_once / 3 for name, rate in interleave(contenders, rounds).items()}
    for peer in peers:
        for start in ours if peer in targets else [""]:
            work = f"Three effects on {where}, {PACES[at_once]}{start}, against {peer}"
            detail = f"{rates[start]:,.0f} and {rates[peer]:,.0f} workflows/s"
            yield Row(work, rates[start] / rates[peer], detail, targets.get(peer))


def measure(quick):
    rounds, numbers = 3 if quick else 11, count()
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:

        def file():
            return f"{folder}/{next(numbers)}.db"

        def database():
            return stack.enter_context(server.database())

        for at_once, target in (1, 5), (100, 20):
            peers = {name: (workflows.dbos, file()) for name in ("DBOS", WAL)}
            yield from compare("SQLite", file, peers, at_once, {"DBOS": target}, rounds)
        server = stack.enter_context(Server.started(durable=True))
        for at_once in PACES:
            yield from compare(
                "PostgreSQL", database, {"DBOS": (workflows.dbos, database())}, at_once, {"DBOS": 3}, rounds
            )
        if shutil.which("temporal"):
            durably = "--sqlite-pragma", "journal_mode=WAL", "--sqlite-pragma", "synchronous=FULL"
            peers = {
                DEVELOPMENT: (
                    workflows.temporal,
                    stack.enter_context(temporal.started("--db-filename", file(), *durably)),
                )
            }
            for at_once in PACES:
                yield from compare("SQLite", file, peers, at_once, {}, 3)
