"""The board's pages: what each reads, and the template that shows it."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from shlex import join
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined

from statemachines.board import wording
from statemachines.board.picture import picture
from statemachines.evidence.standing import Standing
from statemachines.kernel import codec
from statemachines.kernel.errors import Blank, Command, Failure, InvalidInput
from statemachines.operations.project import Project
from statemachines.operations.watching.cards import AnyMachine
from statemachines.operations.watching.details import Wanted
from statemachines.operations.watching.diffs import FIRST_FILES, Spot
from statemachines.operations.watching.index import NAMES, UNREAD, Selection
from statemachines.operations.watching.overview import Overview

Query = Mapping[str, str]

PAGE_SIZE = 30
EVENTS_SHOWN, MOST_EVENTS_SHOWN = 25, 1000

_FIRST_COMMANDS = (
    Command.of("task", "start", Blank("OBJECTIVE"), "--write", Blank("PATH")),
    Command.of("demo", "--board"),
)
_FILTERS = (
    *(wording.ago, wording.clock, wording.dollars, wording.duration, wording.gist, wording.number, wording.sign),
    wording.is_overdue,
    *(wording.code_line, wording.not_named_by, wording.way_forward, wording.without_escapes, wording.words_of),
)


class Pages:
    """For one thread at a time. Each page is a function of its address's query."""

    def __init__(self, root: Path, token: str, machines: Iterable[AnyMachine] = ()) -> None:
        self._root, self._token, self._machines = root, token, tuple(machines)
        self.templates = Environment(
            loader=PackageLoader("statemachines.board"),
            autoescape=True,
            auto_reload=False,
            finalize=wording.visible,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self.templates.globals.update(
            url=self._url, token=token, project=root.name, Timeline=wording.Timeline, STANDINGS=NAMES
        )
        self.templates.filters.update({f.__name__: f for f in _FILTERS}, command=join, json=codec.pretty)
        self._open()

    def version(self) -> str:
        """Changes with each commit, and whenever the number of those that need a person is news.

        After a failure we start afresh, since the journal may come back as another.
        """
        try:
            head, counts = self.overview.head(), self.overview.standings()
            return f"{head}-{'reading' if counts[UNREAD] else counts[Standing.WAITING]}"
        except Failure:
            self.close()
            self._open()
            raise

    def summary(self, query: Query) -> str:
        summary = self.overview.summary(query.get("q", ""))
        return self._render("summary", query, summary=summary, first_commands=_FIRST_COMMANDS)

    def group(self, query: Query) -> str:
        standing = next((known for known in NAMES if known == query.get("standing")), None)
        if standing is None and "standing" in query:
            raise InvalidInput.of(f"standing: must be one of {', '.join(map(str, NAMES))}")
        selection, skip = Selection(query.get("machine"), query.get("state"), standing), _count(query, "skip", 0)
        group = self.overview.group(selection, query.get("q", ""), PAGE_SIZE, skip)
        return self._render("group", query, group=group, skip=skip, size=PAGE_SIZE)

    def instance(self, query: Query) -> str:
        key = machine, id = query.get("machine", ""), query.get("id", "")
        history = self.overview.history(key, max(1, min(_count(query, "events", EVENTS_SHOWN), MOST_EVENTS_SHOWN)))
        definition, state = self.overview.definitions.get(machine), history.latest[-1].state
        values: dict[str, Any]
        spot = Spot(_count(query, "page", 1), query.get("file"), _count(query, "line", 0) or None)
        wanted = Wanted(spot, "files" in query, _count(query, "runs", Wanted().runs), _count(query, "batch", 0))
        if machine == "task":
            values = {"task": self.overview.task(id, wanted), "wanted": wanted, "first_files": FIRST_FILES}
        elif machine == "cycle":
            values = {"cycle": self.overview.cycle(id, wanted), "wanted": wanted, "first_files": FIRST_FILES}
        else:
            instance = self.overview.instance(key, state)
            state, definition = instance.state, None if instance.misfit else definition
            values = {
                "instance": instance,
                "defined": definition is not None,
                "pending": self._project.journal.pending(*key),
            }

        def here(**changes: object) -> str:
            return self._url("/show", **{**query, **changes})

        drawn = picture(definition, history.arrivals, state)
        common = {"machine": machine, "id": id, "history": history, "most_events": MOST_EVENTS_SHOWN, "here": here}
        return self._render("instance" if "instance" in values else machine, query, picture=drawn, **common, **values)

    def evidence(self, query: Query) -> str:
        text, skipped = self.overview.evidence(query.get("task", ""), query.get("path", ""))
        text = wording.without_escapes(text)
        return f"[The first {skipped:,} bytes are left out.]\n{text}" if skipped else text

    def failure(self, failure: Failure) -> str:
        return self.templates.get_template("failure.html").render(failure=failure, search="", standings=None)

    def close(self) -> None:
        self._project.close()

    def _open(self) -> None:
        self._project = Project.open(self._root)
        self.overview = Overview(self._project, self._machines)

    def _render(self, page: str, query: Query, **values: object) -> str:
        template = self.templates.get_template(f"{page}.html")
        return template.render(search=query.get("q", ""), standings=self.overview.standings(), **values)

    def _url(self, path: str, /, **query: object) -> str:
        return f"{path}?{urlencode({key: value for key, value in query.items() if value} | {'token': self._token})}"


def _count(query: Query, name: str, default: int) -> int:
    text = query.get(name, str(default))
    if not (text.isdecimal() and len(text) < 10):
        raise InvalidInput.of(f"{name}: must be a whole number")
    return int(text)
