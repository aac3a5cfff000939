"""`journal verify`, `export` and `import` at two sizes: the time should grow in step, and the memory not at all."""

import subprocess
import sys
import tempfile
from pathlib import Path

from statemachines import Journal
from tests.benchmarks.harness import Row, interleave
from tests.benchmarks.ticket import approve, open_tickets

# A fresh process for each run, which times the work alone, so that start-up cannot flatter the ratio.
WORK = {
    "verify": "assert not Journal.open(path).verify([TICKET]).problems",
    "export": "Journal.open(path).export(open(path + '.jsonl', 'wb'))",
    "import": "Journal.restore(path + '.copy', open(path + '.jsonl', 'rb'))",
}
SCRIPT = """
import sys, time
sys.path.append({root!r})
from statemachines import Journal
from statemachines.journal import audit, sqlite, transfer
from tests.benchmarks.ticket import TICKET
path, _ = {path!r}, TICKET.edges
started = time.process_time()
{work}
print(time.process_time() - started, open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def build(path, events):
    with Journal.open(path) as journal:
        for first in range(0, events // 4, 500):
            open_tickets(journal, ids := [f"ticket-{number:07}" for number in range(first, first + 500)])
            with journal.transaction() as tx:
                for id in ids:
                    approve(tx, id)


def compare(name, paths, rounds):
    peaks = {}

    def run(size):
        Path(f"{paths[size]}.copy").unlink(missing_ok=True)
        script = SCRIPT.format(root=str(Path(__file__).parents[2]), path=paths[size], work=WORK[name])
        seconds, kibibytes = subprocess.check_output([sys.executable, "-P", "-c", script]).split()
        peaks[size] = int(kibibytes) / 1024
        return float(seconds)

    small, large = paths
    seconds = interleave({size: lambda size=size: run(size) for size in paths}, rounds)
    times = f"{seconds[large]:.2f} s of CPU for {large:,} events, and {seconds[small]:.2f} s for {small:,}"
    work = f"`journal {name}` at ten times the size"
    yield Row(f"{work}: time", seconds[large] / seconds[small], times, at_most=11)
    yield Row(
        f"{work}: memory", peaks[large] / peaks[small], f"{peaks[large]:.0f} and {peaks[small]:.0f} MiB", at_most=1.2
    )


def measure(quick):
    with tempfile.TemporaryDirectory() as folder:
        paths = {size: f"{folder}/{size}.db" for size in ((2_000, 20_000) if quick else (30_000, 300_000))}
        for size, path in paths.items():
            build(path, size)
        return [row for name in WORK for row in compare(name, paths, 1 if quick else 3)]
