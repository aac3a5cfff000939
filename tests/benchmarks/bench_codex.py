"""A ten-batch cycle against the same turns and checks sent bare, both on the real Codex and a scripted model."""

import asyncio
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from statemachines_codex import reports
from statemachines_codex.controller import Controller
from statemachines_codex.server import Codex, serve
from tests.benchmarks.harness import Row, interleave
from tests.codex.rig import CODEX, Rig, plan

BATCHES = 10
CHECKS = {"pytest": [sys.executable, "-m", "pytest", "-q"], "grep": ["grep", "-rq", "part", "src"]}


def steps(check):
    return [{"objective": f"Write part {n}", "allowedScope": ["src/"], "checks": [check]} for n in range(BATCHES)]


def controlled(rig, check):
    status = asyncio.run(Controller(rig.project, Codex(str(CODEX), rig.env)).run(plan(*steps(check))))
    assert (status.state, status.done) == ("CLOSED", BATCHES)


async def bare(rig, check, turns):
    """No journal, no snapshot, no proof of anything: each turn, and after each writable one its check."""
    async with serve(Codex(str(CODEX), rig.env), rig.root) as server:
        connection, completed = server.connection, asyncio.Queue()

        def listen(message):
            if message and message.id is not None:
                connection.answer(message, {"success": True, "contentItems": [{"type": "inputText", "text": "ok"}]})
            elif message and message.method == "turn/completed":
                completed.put_nowait(message)

        connection.listener = listen
        thread = await server.create("bare", reports.tools_of("E1"))
        for text, writable in turns:
            policy = {"type": "workspaceWrite" if writable else "readOnly"}
            message = [{"type": "text", "text": text}]
            await connection.request("turn/start", threadId=thread.id, input=message, sandboxPolicy=policy)
            await completed.get()
            if writable:
                subprocess.run(check, cwd=rig.root, check=True, capture_output=True)


def on_a_new_rig(act):
    with tempfile.TemporaryDirectory() as folder, Rig(Path(folder)) as rig:
        rig.write("tests/test_parts.py", "import glob\n\n\ndef test_parts():\n    assert glob.glob('src/part*')\n")
        rig.model.work = {f"Write part {n}": f"echo part > src/part{n}" for n in range(BATCHES)}
        started = time.perf_counter()
        act(rig)
        seconds = time.perf_counter() - started
        assert len(list(rig.root.glob("src/part*"))) == BATCHES
        return seconds, [(message.text, message.kind == "work") for message in rig.model.messages]


def compare(name, check, rounds):
    _, turns = on_a_new_rig(lambda rig: controlled(rig, check))
    contenders = {
        "ours": lambda: on_a_new_rig(lambda rig: controlled(rig, check))[0],
        "bare": lambda: on_a_new_rig(lambda rig: asyncio.run(bare(rig, check, turns)))[0],
    }
    seconds = interleave(contenders, rounds)
    detail = f"{seconds['ours']:.2f} s against {seconds['bare']:.2f} s for {len(turns)} turns"
    work = f"Codex cycle of {BATCHES} batches checked by {name}, over the bare turns and checks"
    return Row(work, seconds["ours"] / seconds["bare"], detail, at_most=1.5)


def measure(quick: bool) -> list[Row]:
    return [compare(name, check, 1 if quick else 5) for name, check in CHECKS.items()]
