"""A small project with a bug, and what its workers write."""

import json
import re
import subprocess
import sys

from statemachines import Project

BROKEN, FIXED = "TOTAL = 41\n", "TOTAL = 42\n"
NOTEBOOK = {
    "cells": [{"id": "c", "cell_type": "code", "source": "1", "metadata": {}, "outputs": [], "execution_count": None}],
    "metadata": {},
    "nbformat": 4,
    "nbformat_minor": 5,
}


def make(root):
    subprocess.run(["git", "init", "-q", root], check=True)
    files = {"src/total.py": BROKEN, "docs/guide.md": "# Guide\n", "docs/plot.ipynb": json.dumps(NOTEBOOK)}
    for name, text in files.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text)
    (root / "src/link").symlink_to("../docs")
    with Project.open(root) as project:
        project.ensure()
    check = [sys.executable, "-IS", "-c", "exec(open('src/total.py').read()); assert TOTAL == 42"]
    (root / ".statemachines/project.json").write_text(json.dumps({"checks": {"tests": {"command": check}}}))
    (root / ".statemachines/execution.json").write_text(json.dumps({"schemaVersion": 1, "maxParallelWorkers": 3}))
    subprocess.run("git add -A && git commit -qm shop", shell=True, cwd=root, check=True)


def handoff_of(prompt):
    """The path and text of the handoff that a prompt asks for. A review passes."""
    path = json.loads(re.search(r'handoff in Markdown to (".*")', prompt)[1])
    text = "Status: COMPLETE\n"
    if block := re.search(r"```nccgs-review\n(.*?)```", prompt, re.DOTALL):
        verdict = json.loads(block[1]) | {"verdict": "PASS", "criteriaMet": True}
        verdict |= {"flags": dict.fromkeys(verdict["flags"], "I read it: it is a note.")} if "flags" in verdict else {}
        text += f"```nccgs-review\n{json.dumps(verdict)}\n```\n"
    return path, text
