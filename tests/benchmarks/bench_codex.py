"""A cycle of three reviewed batches and a repair, against its turns and checks sent bare to the real Codex."""

import asyncio
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from statemachines.adapter.agents import Rights
from statemachines_codex import reports, sandbox
from statemachines_codex.controller import Controller
from statemachines_codex.server import Codex, serve
from tests.benchmarks.harness import Row, interleave
from tests.codex.rig import CODEX, Rig, does, plan

BATCHES = 3
CHECKS = {"pytest": [sys.executable, "-m", "pytest", "-q"], "grep": ["grep", "-q", "FLAG", "src/cli.py"]}


class Cost(NamedTuple):
    seconds: float
    messages: list
    checks: int


def controlled(rig, check):
    step = {"allowedScope": ["src/"], "checks": [check], "review": True}
    steps = [step | {"objective": f"Write part {n}"} for n in range(BATCHES)]
    status = asyncio.run(Controller(rig.project, Codex(str(CODEX))).run(plan(*steps)))
    assert (status.state, status.done) == ("CLOSED", BATCHES)


async def bare(rig, check, ours):
    """No journal, no snapshot, no proof of anything: the same turns on as many threads, and as many checks."""
    async with serve(Codex(str(CODEX)), rig.root) as server:
        connection, completed, threads = server.connection, asyncio.Queue(), {}

        def listen(message):
            if message and message.id is not None:
                connection.answer(message, {"success": True, "contentItems": [{"type": "inputText", "text": "ok"}]})
            elif message and message.method == "turn/completed":
                completed.put_nowait(message)

        connection.listener = listen
        for message in ours.messages:
            if message.thread not in threads:
                threads[message.thread] = (await server.create("bare", reports.tools_of(message.data["role"]))).id
            policy = {"type": "workspaceWrite" if message.kind == "work" else "readOnly"}
            text = [{"type": "text", "text": message.text}]
            await connection.request("turn/start", threadId=threads[message.thread], input=text, sandboxPolicy=policy)
            await completed.get()
    confined = sandbox.find(str(CODEX))(Rights((rig.root, rig.folder / "tmp")))
    for _ in range(ours.checks):
        subprocess.run([*confined, *check], cwd=rig.root, check=True, capture_output=True)


def on_a_new_rig(act):
    with tempfile.TemporaryDirectory() as folder, Rig(Path(folder)) as rig:
        rig.commit({"tests/test_cli.py": "def test_flag():\n    assert 'FLAG' in open('src/cli.py').read()\n"})
        rig.project.ensure()
        rig.write(".statemachines/project.json", "{}")  # so that the plan's check is the only one
        rig.model.on("work", *(does(f"echo part > src/part{n}") for n in range(BATCHES + 1)))
        rig.model.on("review", lambda message: [message.review(acceptanceBlockers=["a part is missing"])])
        started = time.perf_counter()
        act(rig)
        seconds = time.perf_counter() - started
        assert len(list(rig.root.glob("src/part*"))) == BATCHES + 1
        return Cost(seconds, rig.model.messages, len(list(rig.root.glob(".statemachines/evidence/cycles/*/check-*"))))


def compare(name, check, rounds):
    ours = on_a_new_rig(lambda rig: controlled(rig, check))
    contenders = {
        "ours": lambda: on_a_new_rig(lambda rig: controlled(rig, check)).seconds,
        "bare": lambda: on_a_new_rig(lambda rig: asyncio.run(bare(rig, check, ours))).seconds,
    }
    seconds = interleave(contenders, rounds)
    detail = f"{seconds['ours']:.2f} s against {seconds['bare']:.2f} s, with {ours.checks} runs of the check"
    work = f"Codex cycle checked by {name}, over the bare turns and checks"
    return ours, Row(work, seconds["ours"] / seconds["bare"], detail, at_most=1.3)


def measure(quick: bool) -> list[Row]:
    costs, rows = zip(*(compare(name, check, 1 if quick else 5) for name, check in CHECKS.items()), strict=True)
    handshakes = sum(message.kind == "handshake" for message in costs[0].messages)
    work = f"Model turns in a Codex cycle of {BATCHES} reviewed batches and one repair"
    return [Row(work, len(costs[0].messages), f"{handshakes} of them handshakes", at_most=14, unit=" turns"), *rows]
