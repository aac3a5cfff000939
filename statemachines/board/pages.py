"""The board's pages: what each reads, and the template that shows it."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from shlex import join
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined

from statemachines.board import wording
from statemachines.board.picture import AnyMachine, picture
from statemachines.kernel import codec, documents
from statemachines.kernel.errors import Failure, InvalidInput
from statemachines.operations import catalogue
from statemachines.operations.project import Project
from statemachines.operations.watching.index import Selection, Standing
from statemachines.operations.watching.overview import Overview

Query = Mapping[str, str]

PAGE_SIZE = 30
STUCK_SHOWN = 5
EVENTS_SHOWN = 25
EVENTS_READ = 1000


class Pages:
    """For one thread at a time. Each page is a function of its address's query."""

    def __init__(self, root: Path, token: str, machines: Iterable[AnyMachine] = ()) -> None:
        self._root, self._token = root, token
        self._machines = {machine.name: machine for machine in machines} | catalogue.builtin_machines()
        self._templates = Environment(
            loader=PackageLoader("statemachines.board"),
            autoescape=True,
            auto_reload=False,
            finalize=wording.visible,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self._templates.globals.update(url=self._url, token=token, project=root.name, Timeline=wording.Timeline)
        filters = (wording.ago, wording.clock, wording.dollars, wording.duration, wording.gist, wording.number)
        self._templates.filters.update(
            {f.__name__: f for f in (*filters, wording.words_and_commands)}, command=join, json=codec.pretty
        )
        self._open()

    def head(self) -> int:
        """The seq of the last event. After a failure we start afresh, since the journal may come back as another."""
        try:
            return self.overview.head()
        except Failure:
            self.close()
            self._open()
            raise

    def summary(self, query: Query) -> str:
        search = query.get("q", "")
        stuck = self._project.journal.pending(stuck=True, limit=STUCK_SHOWN)
        return self._render("summary", search=search, summary=self.overview.summary(search), pending=stuck)

    def group(self, query: Query) -> str:
        standing = documents.load(Standing | None, query.get("standing"), "standing")
        selection, search = Selection(query.get("machine"), query.get("state"), standing), query.get("q", "")
        skip = _count(query, "skip", 0)
        group = self.overview.group(selection, search, PAGE_SIZE, skip)
        return self._render("group", search=search, group=group, skip=skip, size=PAGE_SIZE)

    def instance(self, query: Query) -> str:
        machine, id = query.get("machine", ""), query.get("id", "")
        history = self.overview.history(machine, id, EVENTS_READ)
        definition = self._machines.get(machine)
        common: dict[str, Any] = {
            "machine": machine,
            "id": id,
            "history": history,
            "shown": _count(query, "events", EVENTS_SHOWN),
            "picture": picture(definition, history),
            "defined": definition is not None,
        }
        if machine == "task":
            return self._render("task", task=self.overview.task(id), **common)
        if machine == "cycle":
            return self._render("cycle", cycle=self.overview.cycle(id), **common)
        return self._render("instance", pending=self._project.journal.pending(machine, id), **common)

    def evidence(self, query: Query) -> str:
        text, skipped = self.overview.evidence(query.get("task", ""), query.get("path", ""))
        return f"[The first {skipped:,} bytes are left out.]\n{text}" if skipped else text

    def failure(self, failure: Failure) -> str:
        return self._templates.get_template("failure.html").render(failure=failure, search="", standings=None)

    def close(self) -> None:
        self._project.close()

    def _open(self) -> None:
        self._project = Project.open(self._root)
        self.overview = Overview(self._project)

    def _render(self, page: str, search: str = "", **values: object) -> str:
        template = self._templates.get_template(f"{page}.html")
        return template.render(search=search, standings=self.overview.standings(), **values)

    def _url(self, path: str, /, **query: object) -> str:
        return f"{path}?{urlencode({key: value for key, value in query.items() if value} | {'token': self._token})}"


def _count(query: Query, name: str, default: int) -> int:
    text = query.get(name, str(default))
    if not (text.isdecimal() and len(text) < 10):
        raise InvalidInput.of(f"{name}: must be a whole number")
    return int(text)
