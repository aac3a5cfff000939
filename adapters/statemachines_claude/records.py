"""The files that Claude Code keeps about a session. They are internal to it, so all that is odd reads as unknown."""

import json
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from statemachines_claude.events import at, text_at

T = TypeVar("T")

WRITE_DELAY_SECONDS = 2.0
"""The client writes these files a moment after the event that they describe."""


class Records:
    def __init__(self, transcript_path: str) -> None:
        self._transcript = Path(transcript_path)
        self._subagents = Path(transcript_path.removesuffix(".jsonl"), "subagents")

    def launch_of(self, agent_id: str) -> str:
        """The tool use that started this subagent; empty if there is none on record."""
        return text_at(self._meta(agent_id), "toolUseId")

    def has_started(self, tool_use: str) -> bool:
        agents = (
            path.name.removeprefix("agent-").removesuffix(".meta.json") for path in self._subagents.glob("*.json")
        )
        return any(self.launch_of(agent) == tool_use for agent in agents)

    def in_background(self, agent_id: str) -> bool:
        return text_at(self._meta(agent_id), "requestShape") == "background"

    def rows_about(self, tool_use: str) -> Iterator[Any]:
        """The rows of the session's transcript that mention a tool use."""
        return _rows(self._transcript, tool_use)

    def replies(self, agent_id: str) -> list[Any]:
        """A subagent's model replies. One reply may fill several rows."""
        rows = _rows(self._file(agent_id, "jsonl"), '"assistant"')
        made = (row for row in rows if at(row, "type") == "assistant")
        return [row for row in made if at(row, "message", "model") != "<synthetic>"]

    def awaited(self, read: Callable[[], T]) -> T:
        """What `read` gives, once that is anything or the client has had time to write it."""
        deadline = time.monotonic() + (WRITE_DELAY_SECONDS if self._subagents.parent.parent.is_dir() else 0)
        while not (found := read()) and time.monotonic() < deadline:
            time.sleep(0.02)
        return found

    def _meta(self, agent_id: str) -> object:
        with suppress(OSError, ValueError):
            return json.loads(self._file(agent_id, "meta.json").read_bytes())
        return None

    def _file(self, agent_id: str, suffix: str) -> Path:
        name = re.sub(r"[^\w-]", "?", agent_id)  # an id cannot lead to another folder
        return self._subagents / f"agent-{name}.{suffix}"


def _rows(path: Path, mentioning: str) -> Iterator[Any]:
    with suppress(OSError, ValueError), path.open("rb") as file:
        needle = mentioning.encode()
        for line in file:
            if needle in line:
                with suppress(ValueError):  # the last line may be half written
                    yield json.loads(line)
