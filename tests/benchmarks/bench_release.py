"""A durable `send` beside that of the first release, which git supplies. Each runs in a process of its own."""

import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from tests.benchmarks.harness import Row, interleave

RELEASE = "b34cc5a"
ROOT = Path(__file__).parents[2]
SENDER = """
import sys, time
sys.path[:] = [*sys.argv[3:], *sys.path, sys.argv[2]]
from statemachines import Journal
from tests.benchmarks.ticket import EVENTS, TICKET, open_tickets

with Journal.open(sys.argv[1]) as journal:
    for round, keyed in enumerate(sys.stdin):
        open_tickets(journal, ids := [f"ticket-{round:04}{number:03}" for number in range(50)])
        started = time.perf_counter()
        for id in ids:
            for step, event in enumerate(EVENTS):
                journal.send(TICKET, id, event, key=f"{id}/{step}" if keyed == "True\\n" else None)
        print(3 * len(ids) / (time.perf_counter() - started), flush=True)
"""


def sender(stack, store, keyed, *source):
    command = [sys.executable, "-P", "-c", SENDER, store, ROOT, *source]
    process = stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))

    def contender():
        print(keyed, file=process.stdin, flush=True)
        return float(process.stdout.readline())

    return contender


def measure(quick):
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        archive = subprocess.check_output(["git", "archive", RELEASE, "statemachines"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        contenders = {
            (name, keyed): sender(stack, f"{folder}/{name}-{keyed}.db", keyed, *source)
            for name, source in {"now": [], "then": [folder]}.items()
            for keyed in (False, True)
        }
        interleave(contenders, 5)  # until every log has reached its size
        rates = interleave(contenders, 10 if quick else 150)
    return [
        Row(
            f"Durable `send`{' with a key' * keyed}, against release 0.1.0",
            rates["now", keyed] / rates["then", keyed],
            f"{rates['now', keyed]:,.0f} and {rates['then', keyed]:,.0f} transitions/s",
            0.95,
        )
        for keyed in (False, True)
    ]
