"""Plays captured events to the handler, by either transport, and lays out the files that the client would keep."""

import io
import json
import sys
from pathlib import Path
from typing import NamedTuple

from statemachines_claude.events import TEMPLATE
from statemachines_claude.tools import tools
from tests.claude import shop

PAYLOADS = json.loads(Path(__file__).with_name("payloads.json").read_text())


class Said(NamedTuple):
    objection: str = ""
    to_agent: str = ""
    to_user: str = ""
    question: str = ""
    instead: dict | None = None

    @classmethod
    def parse(cls, text):
        output = json.loads(text or "{}")
        specific = output.get("hookSpecificOutput", {})
        reasons = {"deny": output.get("reason", ""), "ask": ""}
        if decision := specific.get("permissionDecision"):
            assert decision in reasons
            reasons[decision] = specific["permissionDecisionReason"]
        told = specific.get("additionalContext", ""), output.get("systemMessage", "")
        return cls(reasons["deny"], *told, reasons["ask"], specific.get("updatedInput"))

    @property
    def codes(self):
        return [line.split()[0] for line in self.objection.splitlines() if line.startswith("  ") and line[2] != " "]


PASSES = Said()


def by_mcp():
    """The client fills in the template: text as it is, absent fields as nothing, and the rest as JSON."""
    tool = next(tools())

    def send(event):
        fields = {name: event.get(name, "") for name in TEMPLATE}
        return Said.parse(tool.answer({k: v if isinstance(v, str) else json.dumps(v) for k, v in fields.items()}))

    return send


def by_command(cli, monkeypatch):
    def send(event):
        payload = event if isinstance(event, bytes) else json.dumps(event).encode()
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(payload)))
        ran = cli("claude", "hook")
        assert ran.exit_code == (2 if ran.err else 0)
        return Said(ran.err) if ran.err else Said.parse(ran.out)

    return send


class Agent:
    """The coordinator of a session or, given an `id`, one of its subagents."""

    def __init__(self, send, root, home, session="session-1", id=None, tool_use="tool-use-0"):
        self.send, self.root, self.home, self.session, self.id, self.tool_use = send, root, home, session, id, tool_use
        self.transcript = home / "projects/shop" / f"{session}.jsonl"
        self.transcript.parent.mkdir(parents=True, exist_ok=True)
        self.launch = None

    def captured(self, name):
        text = json.dumps(PAYLOADS.get(name))
        real = {"ROOT": self.root, "TRANSCRIPT": self.transcript, "SESSION": self.session}
        for stand_in, value in (real | {"AGENT": self.id, "TOOL_USE": self.tool_use}).items():
            text = text.replace(stand_in, str(value))
        return json.loads(text)

    def event(self, name, **fields):
        return self.send(self.captured(name if ":" in name else f"normal: {name}") | fields)

    def uses(self, tool, **arguments):
        return self.event("worker PreToolUse" if self.id else "PreToolUse", tool_name=tool, tool_input=arguments)

    def writes(self, path):
        return self.uses("Write", file_path=str(self.root / path), content="")

    def runs(self, command):
        return self.uses("Bash", command=command)

    def has_run(self, command, printed):
        response = {"stdout": printed}
        return self.event("PostToolUse", tool_name="Bash", tool_input={"command": command}, tool_response=response)

    def launches(self, launch, tool_use, **more):
        arguments = {"subagent_type": launch.agent, "prompt": launch.prompt, **more}
        return self.event("PreToolUse", tool_input=arguments, tool_use_id=tool_use)

    def subagent(self, name):
        return Agent(self.send, self.root, self.home, self.session, f"agent-{name}", f"launch-{name}")

    def starts(self, launch, name="a", scenario="normal"):
        """A worker whose launch has passed, and of which the client has made its records."""
        worker = self.subagent(name)
        assert self.launches(launch, worker.tool_use) == PASSES
        worker.launch = launch
        worker.record(scenario)
        return worker

    def record(self, scenario):
        self.file("meta.json").write_text(json.dumps(self.captured(f"{scenario}: meta")))
        self.file("jsonl").write_text(lines(self.captured(f"{scenario}: replies") or []))

    def file(self, suffix):
        folder = self.transcript.with_suffix("") / "subagents"
        folder.mkdir(parents=True, exist_ok=True)
        return folder / f"agent-{self.id}.{suffix}"

    def hands_off(self):
        path, text = shop.handoff_of(self.launch.prompt)
        assert self.writes(path) == PASSES
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(text)

    def returns(self, scenario="normal", **changes):
        event = self.captured(f"{scenario}: PostToolUse")
        return self.send(event | {"tool_response": event["tool_response"] | changes})


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)
