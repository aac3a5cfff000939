"""`step` beside in-memory peers, in CPU time, and the memory that a live instance takes."""

import subprocess
import time
import tracemalloc
from pathlib import Path

from tests.benchmarks.harness import Row, interleave
from tests.benchmarks.peers import memory
from tests.benchmarks.ticket import EVENTS, TICKET, Ticket, count_move, ticket_machine


def ours(machine):
    step, (start, submit, approve) = machine.step, EVENTS

    def drive(values):
        for value in values:
            last = step(step(step(value, start), submit), approve)
        return last.state.name

    return lambda: machine.start(Ticket()), drive


def count_move_by_hand(ticket, event):
    return Ticket(ticket.title, ticket.owner, ticket.allowed, ticket.moves + 1)


def reducer_rate(count):
    """The floor of a step with a reducer: `attrs.evolve`, and no machine."""
    ticket, started = Ticket(), time.process_time()
    for _ in range(count):
        count_move(count_move(count_move(ticket, None), None), None)
    return 3 * count / (time.process_time() - started)


def rate(count, new, drive):
    def contender():
        tickets = [new() for _ in range(count)]
        started = time.process_time()
        assert drive(tickets) == "APPROVED"
        return 3 * count / (time.process_time() - started)

    return contender


def xstate_rate(count):
    return 3 * count / float(subprocess.check_output(["node", Path(__file__).parent / "peers/xstate.mjs", str(count)]))


def bytes_per_instance(count):
    machine, data = ticket_machine(None), Ticket()
    machine.step(machine.start(data), EVENTS[0])
    tracemalloc.start()
    live = [machine.step(machine.start(data), EVENTS[0]) for _ in range(count)]
    used = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return used / len(live)


def measure(quick):
    count = 2_000 if quick else 10_000
    contenders = {
        "step": rate(count, *ours(ticket_machine(None))),
        "transitions": rate(count, *memory.transitions()),
        "Automat": rate(count, *memory.automat()),
        "XState's actor": lambda: xstate_rate(count),
        "step with a reducer": rate(count, *ours(TICKET)),
        "step with a constructor": rate(count, *ours(ticket_machine(count_move_by_hand))),
        "the reducer alone": lambda: reducer_rate(count),
        "transitions with a callback": rate(count, *memory.transitions(counting=True)),
    }
    rates = interleave(contenders, 1 if quick else 9)

    def row(work, one, peer, at_least=None):
        detail = f"{rates[one]:,.0f} and {rates[peer]:,.0f} transitions/s"
        return Row(f"{work}, against {peer}", rates[one] / rates[peer], detail, at_least)

    size = bytes_per_instance(100_000)
    return [
        row("`step`, one guard", "step", "transitions", 8),
        row("`step`, one guard", "step", "Automat", 2.5),
        row("`step`, one guard", "step", "XState's actor", 1),
        row("`step` with a reducer that calls `evolve`", "step with a reducer", "transitions with a callback", 8),
        row("That reducer alone", "the reducer alone", "transitions with a callback"),
        row("`step` with a reducer that calls the class", "step with a constructor", "transitions with a callback"),
        Row("100,000 live instances, each", size, "without their data", at_most=200, unit=" bytes"),
    ]
