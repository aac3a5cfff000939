"""`send` on SQLite beside a bare commit and the durable peers, all with a write-ahead log and a sync per commit."""

import asyncio
import tempfile
import time
from contextlib import ExitStack, closing
from itertools import count

from statemachines import AsyncJournal, Journal
from tests.benchmarks.harness import Row, interleave
from tests.benchmarks.peers import durable
from tests.benchmarks.peers.bare import Bare
from tests.benchmarks.ticket import EVENTS, STEPS, TICKET, approve, open_tickets

PEERS = {
    "DBOS": durable.dbos,
    "LangGraph": durable.langgraph,
    "Burr": durable.burr,
    "eventsourcing": durable.eventsourcing,
}


def sends_alone(store, ids):
    for id in ids:
        approve(store, id)


def sends_with_keys(journal, ids):
    for id in ids:
        for step, event in zip(STEPS, EVENTS, strict=True):
            journal.send(TICKET, id, event, key=f"{id}/{step}")


def sends_by_the_hundred(journal, ids):
    for first in range(0, len(ids), 100):
        for event in EVENTS:
            with journal.transaction() as tx:
                for id in ids[first : first + 100]:
                    tx.send(TICKET, id, event)


def sends_from_100_coroutines(journal, ids):
    async def work(shared, own):
        for id in own:
            for event in EVENTS:
                await shared.send(TICKET, id, event)

    async def main():
        async with AsyncJournal.open(journal.store.where) as shared:
            await asyncio.gather(*(work(shared, ids[number::100]) for number in range(100)))

    asyncio.run(main())


def bare_commits(bare, ids):
    for id in ids:
        for step in STEPS:
            bare.send(id, step)


def rate(store, prepare, send, tickets):
    """Sends a second, to tickets that exist already."""
    numbers = count()

    def contender():
        prepare(store, ids := [f"ticket-{next(numbers):07}" for _ in range(tickets)])
        started = time.perf_counter()
        send(store, ids)
        return 3 * tickets / (time.perf_counter() - started)

    return contender


def measure(quick):
    tickets = 100 if quick else 400
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        bare = stack.enter_context(closing(Bare(f"{folder}/bare.db")))
        contenders = {"bare": rate(bare, Bare.open_tickets, bare_commits, tickets)}
        for send in (sends_alone, sends_with_keys, sends_by_the_hundred, sends_from_100_coroutines):
            journal = stack.enter_context(Journal.open(f"{folder}/{send.__name__}.db"))
            contenders[send] = rate(
                journal, open_tickets, send, tickets * (1 if send in (sends_alone, sends_with_keys) else 3)
            )
        for name, library in {"whole": durable.ours, **PEERS}.items():
            contenders[name] = stack.enter_context(durable.contender(library, f"{folder}/{name}.db", tickets // 4))
        interleave(contenders, 1)  # until every log has reached its size
        rates = interleave(contenders, 3 if quick else 11)
    fastest = max(PEERS, key=rates.get)

    def row(work, one, other, at_least=None):
        detail = f"{rates[one]:,.0f} and {rates[other]:,.0f} transitions/s"
        return Row(
            f"{work}, against {'a bare commit' if other == 'bare' else other}",
            rates[one] / rates[other],
            detail,
            at_least,
        )

    return [
        row("Durable `send`", sends_alone, "bare", 0.85),
        row("Durable `send` with a key", sends_with_keys, "bare", 0.75),
        *(row("`create` and three sends", "whole", peer, 5 if peer in ("DBOS", "LangGraph") else 1) for peer in PEERS),
        row("100 sends per transaction", sends_by_the_hundred, "bare", 2.5),
        row("100 sends per transaction", sends_by_the_hundred, fastest, 2),
        row("100 coroutines sending at once", sends_from_100_coroutines, fastest, 2),
    ]
