"""A configured agent: python agent.py FOLDER ROLE. Each call plays the next line of Python in FOLDER/ROLE.json."""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

folder, role, prompt = Path(sys.argv[1]), sys.argv[2], sys.stdin.read()
handoff = Path(json.loads(re.search(r'handoff in Markdown to (".*")', prompt)[1]))
calls = folder / f"{role}.calls"
with calls.open("a") as log:
    log.write(json.dumps({"pid": os.getpid(), "cwd": os.getcwd(), "prompt": prompt}) + "\n")


def write(text, path="total.py", status="COMPLETE"):
    Path(path).write_text(text)
    handoff.write_text(f"Status: {status}\n")


def verdict(word="PASS", **more):
    block = json.loads(re.findall(r"```nccgs-review\n(.*?)```", prompt, re.DOTALL)[-1])
    answers = dict.fromkeys(block.get("flags", ()), "I looked, and the objective calls for it.")
    block |= {"verdict": word, "criteriaMet": word == "PASS", "flags": answers, **more}
    handoff.write_text(f"Status: COMPLETE\n\n```nccgs-review\n{json.dumps(block)}\n```\n")


def hang():
    """With a child that has left our session."""
    child = subprocess.Popen(["sleep", "120"], start_new_session=True)
    (folder / "hanging.tmp").write_text(f"{os.getpid()} {child.pid}")
    (folder / "hanging.tmp").rename(folder / "hanging")
    time.sleep(120)


moves = json.loads((folder / f"{role}.json").read_text())
exec(moves[min(len(calls.read_text().splitlines()), len(moves)) - 1])
