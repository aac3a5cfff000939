"""Records what the real client sends to hooks, for the quick tests: `python -m tests.claude.capture`."""

import json
import re
import tempfile
from pathlib import Path

from tests.claude.client import Session
from tests.claude.model import ApiError, call

PAYLOADS = Path(__file__).with_name("payloads.json")
EVENTS = "SessionStart UserPromptSubmit PreToolUse PostToolUse PostToolUseFailure PostToolBatch Stop SessionEnd"
ROLE = "---\nname: worker\ndescription: Works\ntools: Write\nmodel: sonnet\neffort: high\nmaxTurns: 3\n---\nWork.\n"
APPROVE = """echo '{"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "allow"}}'"""
WRITE = call("Write", file_path="a.txt", content="a")
AUTO = {"flags": ["--permission-mode", "auto"], "hook": APPROVE}
SCENARIOS = {
    "normal": {"turns": [["Writing.", WRITE], "Done."]},
    "turn limit": {"turns": [WRITE] * 4},
    "API error midway": {"turns": [["Writing.", WRITE], ApiError(500)]},
    "API error at once": {"turns": [ApiError(500)]},
    "quoted notice": {"turns": ["NOTE: this agent stopped at its 2-turn limit before finishing."]},
    "model fallback": {"turns": [WRITE, *[ApiError(529)] * 3], "retries": 3, "flags": ["--fallback-model", "haiku"]},
    "hand-back": {"turns": [call("SubagentHandback", message="Done.")], **AUTO},
    "report withheld": {"turns": ["Done."] * 9, "max_turns": 20, **AUTO},
    "refused": {"turns": [], "hook": "echo not today >&2; exit 2"},
    "background": {"turns": [WRITE, "Done."], "background": True},
    "background turn limit": {"turns": [WRITE] * 4, "background": True},
    "background API error": {"turns": [ApiError(500)], "background": True},
}
KEPT_IN_ROWS = ("type", "message", "effort", "origin", "attachment")


def capture(folder, turns, flags=(), hook="true", background=False, max_turns=3, retries=0):
    root = folder / "project"
    (root / ".claude/agents").mkdir(parents=True)
    (root / ".claude/agents/worker.md").write_text(ROLE.replace("3", str(max_turns)))
    log = {"type": "command", "command": f'cat > "$(mktemp {folder}/event-XXXXXX)"'}
    hooks = {event: [{"hooks": [log]}] for event in EVENTS.split()}
    hooks["PreToolUse"].append({"matcher": "Agent", "hooks": [{"type": "command", "command": hook}]})
    (root / ".claude/settings.json").write_text(json.dumps({"hooks": hooks}))
    launch = call("Agent", description="work", subagent_type="worker", prompt="PROMPT", run_in_background=background)
    session = Session(root, folder / "home", retries)
    model = session.run((turn for turn in [launch]), lambda _: (turn for turn in turns), flags)
    events = [json.loads(path.read_text()) for path in sorted(folder.glob("event-*"), key=lambda p: p.stat().st_mtime)]
    [transcript] = folder.glob("home/.claude/projects/*/*.jsonl")
    found = {
        "events": {name(event): event for event in reversed(events)},
        "meta": next((json.loads(path.read_text()) for path in transcript.parent.glob("*/*/*.meta.json")), None),
        "replies": [row for path in transcript.parent.glob("*/*/*.jsonl") for row in rows(path, '"type":"assistant"')],
        "notifications": rows(transcript, '"kind":"task-notification"'),
    }
    stand_ins = {str(transcript): "TRANSCRIPT", str(root): "ROOT", session.id: "SESSION"}
    stand_ins |= {found["events"]["PreToolUse"]["tool_use_id"]: "TOOL_USE", **dict.fromkeys(model.workers, "AGENT")}
    text = json.dumps(found)
    for real, stand_in in stand_ins.items():
        text = text.replace(real, stand_in)
    return json.loads(re.sub(rf"{re.escape(str(folder))}[\w./-]*", "ELSEWHERE", text))


def name(event):
    return " ".join(filter(None, ["worker" if "agent_id" in event else "", event["hook_event_name"]]))


def rows(path, mentioning):
    parsed = (json.loads(line) for line in path.read_text().splitlines() if mentioning in line)
    return [{key: row[key] for key in KEPT_IN_ROWS if key in row} for row in parsed]


def without_bulk(value):
    """Drops the usage's breakdowns, which no test reads."""
    if isinstance(value, list):
        return [without_bulk(item) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {key: without_bulk(item) for key, item in value.items() if key != "toolStats"}
    if "input_tokens" in value:
        return {key: item for key, item in kept.items() if key.endswith("_tokens")}
    return kept


def main():
    lines = []
    for scenario, options in SCENARIOS.items():
        with tempfile.TemporaryDirectory() as folder:
            found = without_bulk(capture(Path(folder), **options))
        telling = ["PostToolUse", "PostToolUseFailure"] + ["PostToolBatch"] * (scenario in ("refused", "background"))
        parts = {name: event for name, event in found.pop("events").items() if scenario == "normal" or name in telling}
        lines += [
            f"{json.dumps(f'{scenario}: {name}')}: {json.dumps(part)}" for name, part in (parts | found).items() if part
        ]
    PAYLOADS.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
