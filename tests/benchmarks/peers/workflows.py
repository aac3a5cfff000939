"""A workflow of three empty effects. A contender takes how many to start at once and a store, and gives `run(id)`."""

import asyncio
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import pairwise

from statemachines import GaveUp, Journal, Lifecycle, Worker, during, on

STATES = "first", "second", "third", "APPROVED"


@dataclass(frozen=True)
class Step:
    number: int


@dataclass(frozen=True)
class Stepped:
    number: int


def step(effect, key):
    return Stepped(effect.number + 1)


def rows():
    for source, dest in pairwise(STATES):
        yield from (during(source, Step), on(Stepped, source, dest, apply=lambda _, event: event.number))
    yield on(GaveUp, "*", "failed")


FLOW = Lifecycle("flow", int, initial="first", final=["APPROVED", "failed"], transitions=rows())


def names(id, at_once):
    return [f"{id}-{number:03}" for number in range(at_once)]


def ours(at_once, store, together=False):
    """Each start is a commit of its own, as it is for the peers, unless they go `together`."""
    worker = Worker(journal := Journal.open(store), [FLOW], {Step: step}, concurrency=100)

    def run(id):
        with journal.transaction() if together else nullcontext():
            for name in names(id, at_once):
                journal.create(FLOW, name, 0)
        worker.drain()
        ((state, _),) = {journal.get(FLOW, name) for name in names(id, at_once)}
        return state

    return run


def dbos(at_once, store):
    from dbos import DBOS, SetWorkflowID

    url = store if "://" in store else f"sqlite:///{store}"
    quiet = {"run_admin_server": False, "enable_otlp": False, "log_level": "ERROR"}
    DBOS(config={"name": "flows", "application_version": "1", "system_database_url": url, **quiet})
    count = DBOS.step(name="count")(lambda number: number + 1)

    @DBOS.workflow(name="flow")
    def flow():
        return STATES[count(count(count(0)))]

    def start(name):
        with SetWorkflowID(name):
            return flow() if at_once == 1 else DBOS.start_workflow(flow)

    def run(id):
        started = [*map(start, names(id, at_once))]
        (state,) = {each if at_once == 1 else each.get_result() for each in started}
        return state

    DBOS.launch()
    return run


def temporal(at_once, address):
    """Our own adapter."""
    from temporalio.client import Client

    from statemachines_temporal import TemporalMachines, temporal_worker

    async def connect():
        client, queue = await Client.connect(address), f"flows-{at_once}"
        await temporal_worker(client, [FLOW], {Step: step}, task_queue=queue).__aenter__()
        return client, TemporalMachines(client, queue)

    async def one(name):
        await machines.create(FLOW, name, 0)
        return (await client.get_workflow_handle(f"flow/{name}").result())["state"]

    async def run(id):
        (state,) = set(await asyncio.gather(*map(one, names(id, at_once))))
        return state

    runner = asyncio.Runner()
    client, machines = runner.run(connect())
    return lambda id: runner.run(run(id))
