"""Eight processes writing to one SQLite file: how long the unluckiest send waits."""

import multiprocessing
import tempfile
import time
from contextlib import closing
from itertools import count

from statemachines import Journal
from tests.benchmarks.harness import Row, interleave
from tests.benchmarks.peers.bare import Bare
from tests.benchmarks.ticket import EVENTS, STEPS, TICKET, open_tickets

WRITERS = 8


def keep(barrier):
    global together
    together = barrier


def slowest_send(send, events, ids):
    together.wait()
    slowest = 0
    for id in ids:
        for event in events:
            started = time.perf_counter()
            send(id, event)
            slowest = max(slowest, time.perf_counter() - started)
    together.wait()
    return slowest


def ours(path, ids):
    with Journal.open(path) as journal:
        open_tickets(journal, ids)
        TICKET.accepts(TICKET.initial)  # loads the table, which is no part of waiting
        return slowest_send(lambda id, event: journal.send(TICKET, id, event), EVENTS, ids)


def plain(path, ids):
    with closing(Bare(path)) as bare:
        bare.open_tickets(ids)
        return slowest_send(bare.send, STEPS, ids)


def measure(quick):
    tickets, numbers = 50 if quick else 200, count()
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder, context.Pool(WRITERS, keep, [context.Barrier(WRITERS)]) as pool:
        Bare(f"{folder}/plain.db").close()

        def slowest(writer):
            """A busy error in any writer is raised here."""
            path = f"{folder}/{writer.__name__}.db"
            shares = [(path, [f"ticket-{next(numbers):07}" for _ in range(tickets)]) for _ in range(WRITERS)]
            return max(pool.starmap_async(writer, shares, 1).get(300))

        seconds = interleave({ours: lambda: slowest(ours), plain: lambda: slowest(plain)}, 1 if quick else 7)
    detail = f"{seconds[ours] * 1000:,.0f} and {seconds[plain] * 1000:,.0f} ms; no busy error"
    work = "8 writer processes: the slowest send, against plain SQLite's"
    return [Row(work, seconds[ours] / seconds[plain], detail, at_most=0.2)]
