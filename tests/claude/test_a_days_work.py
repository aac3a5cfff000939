"""One session on a terminal meets every routine surprise, and ends in a proven commit with no second terminal."""

import json
import os
import re
import subprocess
import sys

import pytest

from tests.claude import obedient, shop
from tests.claude.client import BIN, Session
from tests.claude.model import call
from tests.claude.terminal import interactive

pytestmark = pytest.mark.clients

FILES = {
    "src/total.py": "from src.tax import TAX\n\nTOTAL = 40 + TAX\n",
    "src/tax.py": "TAX = 1\n",
    ".gitignore": "__pycache__/\n",
    "test_shop.py": """import unittest

from src.total import TOTAL


class Shop(unittest.TestCase):
    def test_total(self):
        self.assertEqual(TOTAL, 42)

    def test_export(self):
        self.fail("broken for months")
""",
}


def git(folder, *arguments):
    return subprocess.run(["git", *arguments], cwd=folder, check=True, capture_output=True, text=True).stdout


def test_a_wider_scope_an_old_failure_a_saved_note_and_a_spent_budget_end_in_a_proven_commit(
    root, tmp_path, cli, monkeypatch
):
    def main():
        yield from obedient.use(
            session, "start", objective="Fix the total", write=["src/total.py"], fast=True, id="fix"
        )
        stops.extend((yield from obedient.see_through(session, "fix")))
        assert not (yield from obedient.use(session, "commit", id="fix")).failed

    def worker(prompt):
        if "nccgs-review" in prompt:
            reviews.append(prompt)
            (root / "TODO.txt").write_text("Buy milk.\n" * min(len(reviews), 2))  # the user, in their editor
            yield shop.handoff_of(prompt)[1]
        elif '- "src/tax.py"' not in prompt:
            yield "Status: PARTIAL\nNeeds: src/tax.py"
        elif "TAX = 1" in (yield call("Read", file_path="src/tax.py")).text:
            yield call("Edit", file_path="src/tax.py", old_string="1", new_string="2")
            yield "Status: COMPLETE"
        else:
            yield "Status: COMPLETE\nThe export is no part of the objective."

    for name, text in FILES.items():
        (root / name).write_text(text)
    settings = {"checks": {"tests": {"command": [sys.executable, "-m", "unittest"]}}}
    (root / ".statemachines/project.json").write_text(json.dumps(settings))
    git(root, "config", "user.name", "test")
    git(root, "config", "user.email", "test@example.invalid")
    git(root, "add", "-A")
    git(root, "commit", "-m", "Add tax")
    monkeypatch.setenv("PATH", str(BIN), prepend=os.pathsep)
    assert cli("claude", "install").exit_code == 0
    session, stops, reviews = Session(root, tmp_path / "home"), [], []

    with interactive(session, main(), worker, "acceptEdits") as terminal:
        prompts = terminal.attend(lambda screen: True)

    assert stops[:2] == ["needs-paths", "failed-before"]
    asked = [re.findall(r"once: statemachines task (\S+)|Task (Commit) Tool", screen)[-1] for screen in prompts]
    assert ["".join(found) for found in asked] == ["tolerate", "extend", "Commit"]
    assert len(reviews) == 3
    assert git(root, "status", "--porcelain") == "?? TODO.txt\n"
    git(tmp_path, "clone", root, "clone")
    monkeypatch.chdir(tmp_path / "clone")
    assert git(".", "show", "--format=", "--name-only") == "src/tax.py\n"
    verified = cli("verify", "--rerun")
    assert verified.exit_code == 0, verified.out
    assert "test_export" in verified.out
