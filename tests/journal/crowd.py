"""Many processes at one journal: racing, or killed at random points."""

import multiprocessing
import os
import random
import time
from contextlib import suppress
from importlib import import_module
from pkgutil import walk_packages

from statemachines import Refused

KILLS = int(os.environ.get("STATEMACHINES_TEST_KILLS", "25"))


def context(*more):
    """Children are forked from a process that has the imports, but none of this one's threads or connections."""
    server = multiprocessing.get_context("forkserver")
    packages = [
        import_module(f"statemachines.{name}") for name in ("journal", "runtime", "tasks", "workspace", "operations")
    ]
    ours = [module.name for each in packages for module in walk_packages(each.__path__, f"{each.__name__}.")]
    server.set_forkserver_preload(["pytest", "transitions", "tests.journal.machines", *ours, *more])
    return server


def race(attempt, *arguments, racers=32):
    """`attempt(number, start, *arguments)` in each process, which calls `start()` when it is ready.

    Gives "won", or the codes of the refusal, for each. Any other error is raised.
    """
    server = context()
    with server.Pool(racers, _keep, [server.Barrier(racers)]) as pool:
        return pool.starmap_async(_attempt, [(attempt, number, arguments) for number in range(racers)], 1).get(300)


def _keep(barrier):
    global _barrier
    _barrier = barrier


def _attempt(attempt, number, arguments):
    try:
        attempt(number, lambda: _barrier.wait(120), *arguments)
    except Refused as refusal:
        return refusal.codes
    return "won"


def kills(work, *arguments, within, times=KILLS):
    """Runs `work(round, acknowledge, *arguments)` and kills it, again and again. Yields what each acknowledged.

    The kill falls at a random time `within` so many seconds of the first acknowledgement.
    """
    server, chance = context(), random.Random(0)
    for round in range(times):
        reader, writer = server.Pipe(duplex=False)
        process = server.Process(target=work, args=[round, writer.send, *arguments])
        process.start()
        writer.close()
        acknowledged = [reader.recv()]
        time.sleep(chance.uniform(0, within))
        process.kill()
        process.join()
        assert process.exitcode == -9
        with reader, suppress(EOFError):
            while True:
                acknowledged.append(reader.recv())
        yield acknowledged
