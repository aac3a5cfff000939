"""A toy repository and stand-ins for agents, shared by the examples. Run as a program, it is such an agent."""

import json
import re
import subprocess
import sys
from pathlib import Path

from statemachines import Project


def git(root: Path, *words: str) -> None:
    subprocess.run(["git", *words], cwd=root, check=True, capture_output=True)


def make_repository(root: Path) -> None:
    """A project whose check `tests` passes once `double` doubles. Safe to repeat."""
    if (root / ".git/refs/heads/main").exists():
        return
    root.mkdir(parents=True, exist_ok=True)
    (root / "maths.py").write_text("def double(n):\n    return n\n")
    git(root, "init", "-b", "main")
    git(root, "config", "user.name", "example")
    git(root, "config", "user.email", "example@example.invalid")
    with Project.open(root) as project:
        project.ensure()
    command = [sys.executable, "-B", "-c", "from maths import double; assert double(4) == 8"]
    settings = {
        "checks": {"tests": {"command": command}},
        "agents": {"scripted": {"command": [sys.executable, __file__]}},
    }
    (root / ".statemachines/project.json").write_text(json.dumps(settings))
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


if __name__ == "__main__":
    prompt = sys.stdin.read()
    handoff = Path(json.loads(re.findall(r'handoff in Markdown to (".*")', prompt)[-1]))
    if "```nccgs-review" in prompt:
        review(prompt, handoff)
    else:
        implement(prompt, Path.cwd(), handoff)
