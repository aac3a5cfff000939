"""Several workers, killed at random. STATEMACHINES_TEST_KILLS says how often."""

import logging
import os
import random
import time
from collections import defaultdict
from datetime import timedelta

from attrs import frozen

from statemachines import AllEnded, GaveUp, Journal, Lifecycle, Retry, Worker, after, during, on, spawn
from tests.journal.crowd import KILLS, context

WORKERS = 3
MOMENT = timedelta(milliseconds=5)


@frozen
class Do:
    what: str


@frozen
class Did:
    key: str


def effect(state, dest):
    return (
        during(state, lambda data: Do(f"{data[0]}:{state}"), retry=Retry(attempts=1000, first=MOMENT, factor=1)),
        on(Did, state, dest, apply=lambda data, event: [*data, event.key]),
        on(GaveUp, state, "failed"),
    )


PART = Lifecycle("part", list[str], initial="make", final=["done", "failed"], transitions=effect("make", "done"))
JOB = Lifecycle(
    "job",
    list[str],
    initial="first",
    final=["done", "failed"],
    transitions=[
        *effect("first", "pause"),
        after(MOMENT, "pause", "parts"),
        spawn("parts", PART, lambda data: [[f"{data[0]}/1"], [f"{data[0]}/2"]]),
        on(AllEnded, "parts", "last"),
        *effect("last", "done"),
    ],
)


def worker_of(journal, ledger, chance):
    def do(effect, key):
        time.sleep(chance.uniform(0, 0.002))
        if chance.random() < 0.1:
            raise ConnectionError
        os.write(ledger, f"{effect.what} {key}\n".encode())
        time.sleep(chance.uniform(0, 0.002))
        return Did(key)

    return Worker(journal, [JOB], {Do: do}, lease=30 * MOMENT, concurrency=4)


def work(store, ledger, seed, begun):
    logging.disable(logging.WARNING)
    worker = worker_of(Journal.open(store), os.open(ledger, os.O_WRONLY | os.O_APPEND), random.Random(seed))
    begun.close()
    worker.run()


def test_no_effect_is_lost_and_none_is_applied_twice(store, tmp_path):
    (ledger := tmp_path / "ledger").touch()
    server, chance, workers = context("psycopg", __name__), random.Random(0), []
    with Journal.open(store) as journal:
        try:
            for number in range(KILLS + WORKERS - 1):
                reader, begun = server.Pipe(duplex=False)
                workers.append(process := server.Process(target=work, args=[store, ledger, number, begun]))
                process.start()
                begun.close()
                with reader:
                    reader.poll(60)
                for id in (f"{number}a", f"{number}b"):
                    journal.create(JOB, id, [id])
                time.sleep(chance.uniform(0, 0.02))
                if len(workers) == WORKERS:
                    (victim := workers.pop(chance.randrange(WORKERS))).kill()
                    victim.join()
                    assert victim.exitcode == -9
        finally:
            for process in workers:
                process.kill()
                process.join()
        with ledger.open("ab") as file:
            last = worker_of(journal, file.fileno(), chance)
            while left := journal.pending():
                assert "stuck" not in {each.status for each in left}
                last.drain()
                time.sleep(0.01)
        keys, lines = defaultdict(set), ledger.read_text().splitlines()
        for what, key in map(str.split, lines):
            keys[what].add(key)
        for machine, states, events in (JOB, ["first", "last"], 5), (PART, ["make"], 2):
            for id, (state, (_, *applied)) in journal.list(machine).items():
                assert (state, [{key} for key in applied]) == ("done", [keys[f"{id}:{each}"] for each in states])
                assert len(journal.history(machine, id)) == events
        assert len(set().union(*keys.values())) == len(keys) == 4 * 2 * (KILLS + WORKERS - 1)
        assert journal.verify([JOB, PART]).problems == ()
        print(f"{KILLS} kills, {len(keys)} effects, {len(lines) - len(keys)} repeated calls")
