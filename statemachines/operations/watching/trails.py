"""What only an instance's whole history tells. That is read once, and after that only what is added to it."""

from collections import OrderedDict
from typing import Any, TypeAlias

from statemachines.evidence.tally import Tally
from statemachines.journal.rows import Entry
from statemachines.journal.transaction import View
from statemachines.kernel.storing import values
from statemachines.operations.watching.index import Key
from statemachines.tasks import events
from statemachines.tasks.task.table import TASK

Arrival: TypeAlias = tuple[str, str]
"""An event's name, with the state that it led to."""

_KEPT = 32


class Trail:
    def __init__(self) -> None:
        self.seq = self.length = 0
        self.arrivals: list[Arrival] = []
        self.jobs: list[str] = []
        """Of a task, oldest first. The task itself remembers only those that its gates may need."""
        self.baselines: set[str] = set()
        self._tallies: dict[str, Any] = {}

    def tally_of(self, job: str) -> Tally | None:
        return values.decode(Tally, plain, loose=True) if (plain := self._tallies.get(job)) else None

    def add(self, entry: Entry) -> None:
        self.seq, self.length = entry.seq, self.length + 1
        if not self.arrivals or self.arrivals[-1][1] != entry.state:
            self.arrivals.append((entry.event, entry.state))
        if entry.machine == TASK.name:
            self._note_jobs(entry.event, entry.body)

    def _note_jobs(self, event: str, body: Any) -> None:
        if event == events.StartCheck.__name__:
            self.jobs.append(body["job"]["id"])
        elif event == events.TakeBaseline.__name__ and (job := body["baseline"]["job"]):
            self.jobs.append(job["id"])
            self.baselines.add(job["id"])
        elif event == events.EndCheck.__name__:
            self._tallies[body["job"]["id"]] = body.get("tally")
        elif event == events.Recount.__name__:
            self._tallies |= body["tallies"]


class Trails:
    """Those of the instances that were looked at last."""

    def __init__(self) -> None:
        self._kept: OrderedDict[Key, Trail] = OrderedDict()

    def of(self, view: View, key: Key) -> Trail:
        trail, count = self._kept.pop(key, None) or Trail(), 1
        while len(entries := view.history(*key, count)) == count and entries[0].seq > trail.seq:
            count *= 32
        for entry in entries:
            if entry.seq > trail.seq:
                trail.add(entry)
        self._kept[key] = trail
        if len(self._kept) > _KEPT:
            self._kept.popitem(last=False)
        return trail
