"""A chart's `step` beside its peers', in CPU time: two regions under two levels, with a guard on every other step."""

import subprocess
import time
import tracemalloc
from pathlib import Path
from random import Random

import statemachine
from transitions.extensions import HierarchicalMachine

from statemachines import Parallel, State, Statechart, on
from tests.benchmarks.harness import Row, interleave
from tests.benchmarks.ticket import Ticket, is_allowed
from tests.charts.samples import wide

ROUND = "mute", "dim", "mute", "dim"
REGIONS = {"sound": ("mute", "loud", "muted"), "screen": ("dim", "lit", "dark")}


def ours(rounds):
    kinds = {name: type(name, (), {}) for name in ROUND}
    rows = [on(kinds[event], one, other, guards=[is_allowed]) for event, one, other in REGIONS.values()]
    rows += [on(kinds[event], other, one) for event, one, other in REGIONS.values()]
    playing = Parallel("playing", [State(name, states) for name, (_, *states) in REGIONS.items()])
    chart = Statechart("player", Ticket, states=[State("on", [playing, "idle"]), "off"], transitions=rows)
    value, events = chart.start(Ticket()), [kinds[name]() for name in ROUND] * rounds
    started = time.process_time()
    for event in events:
        value = chart.step(value, event)
    seconds = time.process_time() - started
    assert chart.step(value, events[0]).active == ("muted", "lit")
    return seconds


def hierarchical(rounds):
    regions = [
        {
            "name": name,
            "initial": one,
            "children": [one, other],
            "transitions": [[event, one, other, lambda: True], [event, other, one]],
        }
        for name, (event, one, other) in REGIONS.items()
    ]
    inside = [{"name": "playing", "parallel": regions}, "idle"]
    machine = HierarchicalMachine(
        states=[{"name": "on", "initial": "playing", "children": inside}, "off"], initial="on"
    )
    seconds = sending(machine.trigger, rounds)
    assert machine.state == ["on_playing_sound_muted", "on_playing_screen_lit"]
    return seconds


class Player(statemachine.StateChart):
    class on(statemachine.State.Compound):
        class playing(statemachine.State.Parallel):
            class sound(statemachine.State.Compound):
                loud, muted = statemachine.State(initial=True), statemachine.State()
                mute = loud.to(muted, cond="allowed") | muted.to(loud)

            class screen(statemachine.State.Compound):
                lit, dark = statemachine.State(initial=True), statemachine.State()
                dim = lit.to(dark, cond="allowed") | dark.to(lit)

    allowed = True


def python_statemachine(rounds):
    seconds = sending((player := Player()).send, rounds)
    assert {"muted", "lit"} <= set(player.configuration_values)
    return seconds


def sending(send, rounds):
    started = time.process_time()
    for name in ROUND * rounds:
        send(name)
    seconds = time.process_time() - started
    send(ROUND[0])
    return seconds


def xstate(rounds):
    return float(subprocess.check_output(["node", Path(__file__).parent / "peers/xstate_chart.mjs", str(rounds)]))


def twenty_regions(steps):
    """Seconds to load, steps a second, and the most bytes held, on a walk that hardly meets a configuration twice."""

    def walk():
        value, pick = chart.start(0), Random(0).choice
        for _ in range(steps):
            value = chart.step(value, pick(events))

    started = time.process_time()
    chart, events = wide()
    loaded = time.process_time()
    walk()
    rate = steps / (time.process_time() - loaded)
    tracemalloc.start()
    chart, events = wide()
    walk()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return loaded - started, rate, peak


def measure(quick):
    def rate(contender, rounds):
        rounds //= 10 if quick else 1
        return lambda: len(ROUND) * rounds / contender(rounds)

    peers = {
        "XState's actor": (rate(xstate, 5_000), 5),
        "`HierarchicalMachine`": (rate(hierarchical, 250), 50),
        "python-statemachine": (rate(python_statemachine, 250), None),
    }
    rates = interleave(
        {"ours": rate(ours, 25_000), **{name: run for name, (run, _) in peers.items()}}, 1 if quick else 7
    )
    steps = 500 if quick else 6_000
    load, walk, peak = twenty_regions(steps)
    return [
        *(
            Row(
                f"A chart's `step`, against {name}",
                rates["ours"] / rates[name],
                f"{rates['ours']:,.0f} and {rates[name]:,.0f} steps/s",
                target,
            )
            for name, (_, target) in peers.items()
        ),
        Row("Twenty regions of ten states: loading", 1000 * load, "200 rows", unit=" ms"),
        Row(f"The same: most memory in {steps:,} random steps", peak / 2**20, f"{walk:,.0f} steps/s", unit=" MiB"),
    ]
