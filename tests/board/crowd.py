"""A project with very many tasks: a few that really ran, and copies of their rows under other ids."""

import re
from itertools import count, cycle, islice

from statemachines.journal.rows import EventRow, InstanceRow
from tests.tasks.team import Team

MIX = ["done"] * 6 + ["waiting", "new", "running", "idle"]


def crowded(root, tasks, events_each=0):
    """A team whose journal holds `tasks` tasks. The copies' hashes do not verify, which no reader asks."""
    team = Team(root)
    for kind in dict.fromkeys(MIX):
        before, id = team.project.journal.head(), f"original-{kind}"
        team.init(id, objective=f"A task that is {kind}", manualGates=["tried"] if kind == "waiting" else [])
        for _ in range(events_each - (team.project.journal.head() - before)):
            team.tasks.checkpoint(id, "Still at it")
        if kind in ("done", "waiting"):
            team.write("docs/design.md", kind)  # or the second of them would change nothing
            team.to_closable(id)
        if kind == "done":
            team.tasks.close(id)
        if kind in ("running", "idle"):
            dispatch = team.reserve(id, paths=[kind])
        if kind == "running":
            team.claim(dispatch)
    _copy(team.project.journal, islice(cycle(MIX), tasks - len(set(MIX))))
    return team


def _copy(journal, kinds):
    with journal.store.connection("write") as connection:
        events = [EventRow(*row) for row in connection.run("SELECT * FROM journal_events ORDER BY seq")]
        instances = [InstanceRow(*row) for row in connection.run("SELECT * FROM journal_instances")]
        seqs = count(events[-1].seq + 1)
        for number, kind in enumerate(kinds):
            original, id = f"original-{kind}", f"{kind}-{number}"
            rename = re.compile(f"(?<!/){original}").sub  # paths still lead to the original's evidence
            own = [event for event in events if event.id.startswith(original)]
            seq = {0: 0} | {event.seq: next(seqs) for event in own}
            connection.load(
                "journal_events",
                (e._replace(seq=seq[e.seq], previous=seq[e.previous], id=rename(id, e.id), key=None) for e in own),
            )
            mine = (row for row in instances if row.id.startswith(original))
            connection.load(
                "journal_instances",
                (row._replace(seq=seq[row.seq], id=rename(id, row.id), data=rename(id, row.data)) for row in mine),
            )
        connection.commit()
