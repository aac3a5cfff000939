"""A toy repository and stand-ins for agents, shared by the examples. Replace the last two with calls to real ones."""

import json
import re
import subprocess
import sys
from pathlib import Path

from statemachines import Project


def git(root: Path, *words: str) -> None:
    identity = ["-c", "user.name=example", "-c", "user.email=example@example.invalid"]
    subprocess.run(["git", *identity, *words], cwd=root, check=True, capture_output=True)


def make_repository(root: Path) -> None:
    """A project whose check `tests` passes once `double` doubles. Safe to repeat."""
    if (root / ".git/refs/heads/main").exists():
        return
    root.mkdir(parents=True, exist_ok=True)
    (root / "maths.py").write_text("def double(n):\n    return n\n")
    git(root, "init", "-b", "main")
    with Project.open(root) as project:
        project.ensure()
    command = [sys.executable, "-B", "-c", "from maths import double; assert double(4) == 8"]
    (root / ".statemachines/project.json").write_text(json.dumps({"checks": {"tests": {"command": command}}}))
    git(root, "add", ".")
    git(root, "commit", "-m", "Begin")


def implement(prompt: str, checkout: Path, handoff: Path, careless: bool = False) -> None:
    wrong = careless and "Feedback to answer" not in prompt
    (checkout / "maths.py").write_text(f"def double(n):\n    return n {'+' if wrong else '*'} 2\n")
    handoff.write_text("Status: COMPLETE\n")


def review(prompt: str, handoff: Path) -> None:
    block = json.loads(re.findall(r"```nccgs-review\n(.*?)```", prompt, re.DOTALL)[0])
    block |= {"verdict": "PASS", "criteriaMet": True}
    handoff.write_text(f"Status: COMPLETE\n\n```nccgs-review\n{json.dumps(block)}\n```\n")
