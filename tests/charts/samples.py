from pathlib import Path

from statemachines import Parallel, State, Statechart, on
from statemachines.kernel.definition import trigger_type

FOLDER = Path(__file__).parents[2] / "docs/charts"
FILES = sorted(file for file in FOLDER.iterdir() if file.suffix in (".toml", ".json"))


def wide(regions=20, size=10):
    """Each region is a ring of states, with an event of its own."""
    events = [trigger_type(f"turn{r}") for r in range(regions)]
    rings = [State(f"r{r}", [f"r{r}s{s}" for s in range(size)]) for r in range(regions)]
    rows = [on(events[r], f"r{r}s{s}", f"r{r}s{(s + 1) % size}") for r in range(regions) for s in range(size)]
    return Statechart("wide", object, states=[Parallel("all", rings)], transitions=rows), [kind() for kind in events]
