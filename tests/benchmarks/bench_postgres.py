"""`create` and three sends on PostgreSQL, beside a DBOS workflow of three steps on the same server."""

from contextlib import ExitStack

from tests.benchmarks.harness import Row, interleave
from tests.benchmarks.peers import durable
from tests.journal.server import Server


def compare(server, writers, quick):
    with ExitStack() as stack:
        contenders = {}
        for library in (durable.ours, durable.dbos):
            url = stack.enter_context(server.database())
            contenders[library] = stack.enter_context(durable.contender(library, url, 40 if quick else 160, writers))
        interleave(contenders, 1)  # warms up
        rates = interleave(contenders, 1 if quick else 15)
    ours, dbos = rates[durable.ours], rates[durable.dbos]
    work = f"PostgreSQL, {writers} writer{'s' * (writers > 1)}, against DBOS"
    return Row(work, ours / dbos, f"{ours:,.0f} and {dbos:,.0f} transitions/s", at_least=3)


def measure(quick):
    with Server.started(durable=True) as server:
        return [compare(server, writers, quick) for writers in (1, 2, 8)]
