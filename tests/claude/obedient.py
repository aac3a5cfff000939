"""Scripted agents that do what our texts tell them, and nothing else. Each step is read from what the client sent."""

import json
import re

from tests.claude import shop
from tests.claude.model import call

TOOL = "mcp__statemachines__task_"


def latest(session):
    """What the coordinator was last told of its task, by a tool or by the hook."""
    heard = session.model.main.heard
    return json.JSONDecoder().raw_decode(heard, [*re.finditer(r'\{"(id|next|reasons)":', heard)][-1].start())[0]


def use(session, verb, **arguments):
    """Calls one of our tools, after searching for it if the client has not offered it."""
    if TOOL + verb not in [tool["name"] for tool in session.model.main.requests[-1]["tools"]]:
        yield call("ToolSearch", query=f"select:{TOOL}{verb}")
    return (yield call(TOOL + verb, **arguments))


def follow(session):
    """Launches workers for as long as the results name one, and gives the last result."""
    while launch := (told := latest(session)).get("launch"):
        yield call("Agent", description="Work", subagent_type=launch["agent"], prompt=launch["prompt"])
        assert latest(session) != told, session.model.main.heard[-2000:]
    return told


def see_through(session, id):
    """Follows the results and does as each stop says, until the task is DONE. Gives the codes of the stops."""
    stops = []
    while (told := (yield from follow(session))).get("state") != "DONE":
        reason = (told.get("waiting") or told["reasons"])[0]
        stops.append(reason["code"])
        result = yield call("Bash", command=re.search(r"statemachines .*", reason["fix"])[0])
        assert not result.failed, result.text
        yield from use(session, "advance", id=id)
        assert len(stops) < 9, told
    return stops


def mend():
    yield call("Read", file_path="src/total.py")
    assert not (yield call("Edit", file_path="src/total.py", old_string="41", new_string="42")).failed


def hand_off(prompt):
    assert "Your last message is your handoff" in prompt
    yield shop.handoff_of(prompt)[1]


def worker(prompt):
    if "nccgs-review" not in prompt:
        yield from mend()
    yield from hand_off(prompt)


def one_line_fix(session, from_diff):
    """Whoever starts a task must first find its paths, and whoever edits a file must first read it."""
    if from_diff:
        yield from mend()
        yield from use(session, "start", objective="The total is 42", fromDiff=True, write=["src/total.py"], fast=True)
    else:
        yield call("Bash", command="grep -rn TOTAL src")
        yield from use(session, "start", objective="The total is 42", write=["src/total.py"], fast=True)
    assert (yield from follow(session))["state"] == "DONE"
