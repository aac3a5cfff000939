"""Durable peers. Each takes a store and gives `run(id)`, which creates a ticket, approves it and gives its state.

All but eventsourcing keep the ticket in memory between its steps, and Burr never commits its creation.
"""

import multiprocessing
import os
import sqlite3
import time
from contextlib import contextmanager
from functools import partial
from typing import TypedDict
from uuid import uuid4

from attrs import asdict
from eventsourcing.domain import Aggregate, event

from statemachines import Journal
from tests.benchmarks.ticket import STEPS, TICKET, Ticket, approve

FRESH = {**asdict(Ticket()), "state": "NEW"}


def moved(ticket, step):
    source, dest = STEPS[step]
    assert (ticket["state"], ticket["allowed"]) == (source, True)
    return {"state": dest, "moves": ticket["moves"] + 1}


def ours(store):
    journal = Journal.open(store)

    def run(id):
        journal.create(TICKET, id, Ticket())
        return approve(journal, id)

    return run


def dbos(store):
    from dbos import DBOS, SetWorkflowID

    url = store if "://" in store else f"sqlite:///{store}"
    quiet = {"run_admin_server": False, "enable_otlp": False, "log_level": "ERROR"}
    DBOS(config={"name": "tickets", "application_version": "1", "system_database_url": url, **quiet})
    move = DBOS.step(name="move")(moved)

    @DBOS.workflow(name="approve")
    def workflow(ticket):
        for step in STEPS:
            ticket = ticket | move(ticket, step)
        return ticket["state"]

    def run(id):
        with SetWorkflowID(id):
            return workflow(FRESH)

    DBOS.launch()
    return run


def langgraph(path):
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.graph import StateGraph

    builder = StateGraph(TypedDict("Fields", {name: type(value) for name, value in FRESH.items()}))
    builder.add_sequence([(step, partial(moved, step=step)) for step in STEPS]).set_entry_point("start")
    graph = builder.compile(SqliteSaver(sqlite3.connect(path, check_same_thread=False)))
    return lambda id: graph.invoke(FRESH, {"configurable": {"thread_id": id}}, durability="sync")["state"]


def burr(path):
    from burr.core import ApplicationBuilder, GraphBuilder, State, action
    from burr.core.persistence import SQLitePersister

    @action(reads=["state", "allowed", "moves"], writes=["state", "moves"])
    def move(state, step):
        return state.update(**moved(state, step))

    (persister := SQLitePersister.from_values(path)).initialize()
    actions = GraphBuilder().with_actions(**{step: move.bind(step=step) for step in STEPS})
    graph = actions.with_transitions(("start", "submit"), ("submit", "approve")).build()

    def run(id):
        builder = ApplicationBuilder().with_graph(graph).with_entrypoint("start").with_state(State(FRESH))
        *_, state = (
            builder.with_identifiers(app_id=id).with_state_persister(persister).build().run(halt_after=["approve"])
        )
        return state["state"]

    return run


class Sourced(Aggregate):
    def __init__(self, fields):
        self.fields = fields

    @event("Moved")
    def move(self, changes):
        self.fields = self.fields | changes


def eventsourcing(path):
    from eventsourcing.application import Application

    application = Application({"PERSISTENCE_MODULE": "eventsourcing.sqlite", "SQLITE_DBNAME": path})

    def run(_):
        application.save(ticket := Sourced(FRESH))
        for step in STEPS:
            ticket = application.repository.get(ticket.id)
            ticket.move(moved(ticket.fields, step))
            application.save(ticket)
        return ticket.fields["state"]

    return run


@contextmanager
def contender(library, store, tickets, writers=1, tuned=True):
    """Transitions a second, from processes of the library's own, where its threads slow no other contender."""
    context = multiprocessing.get_context("spawn")
    with context.Pool(writers, _keep, [context.Barrier(writers)]) as pool:
        pool.starmap(_set_up, [(library, store, tuned and library is not ours)] * writers, 1)

        def rate():
            spans = pool.map_async(_work, [tickets // writers] * writers, 1).get(300)
            return (
                3 * (tickets // writers) * writers / (max(end for _, end in spans) - min(start for start, _ in spans))
            )

        yield rate


def _keep(barrier):
    global _together
    _together = barrier


def _set_up(library, store, tuned):
    global _run
    os.environ.update(LANGSMITH_TRACING="false", BURR_TELEMETRY_ENABLED="false")
    if tuned:
        sqlite3.connect = sqlite3.dbapi2.connect = partial(_connect_durably, sqlite3.connect)
    place = _together.wait(120)
    for turn in range(_together.parties):  # one at a time, because the first makes the tables
        if turn == place:
            _run = library(store)
        _together.wait(120)


def _connect_durably(connect, *arguments, **options):
    """Every peer gets our durability, whatever its default."""
    connection = connect(*arguments, **options)
    connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
    return connection


def _work(tickets):
    prefix = uuid4().hex[:8]
    _together.wait()
    started = time.monotonic()
    assert {_run(f"{prefix}-{number:06}") for number in range(tickets)} == {"APPROVED"}
    return started, time.monotonic()
