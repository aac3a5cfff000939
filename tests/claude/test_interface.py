"""docs/adapters.md, against the interface that it describes."""

import pkgutil
import sys
from importlib import import_module

import pytest

from statemachines import adapter
from tests.docs.blocks import ROOT, blocks

MODULES = [
    adapter.__name__,
    *(found.name for found in pkgutil.iter_modules(adapter.__path__, "statemachines.adapter.")),
]
WORKER = """
import sys
from tests.claude import shop
path, text = shop.handoff_of(sys.stdin.read())
open("src/total.py", "w").write(shop.FIXED)
open(path, "w").write(text)
"""


@pytest.mark.parametrize("module", MODULES)
def test_the_manual_names_all_that_a_module_offers(module):
    section = (ROOT / "docs/adapters.md").read_text("utf-8").split(f"### `{module}`")[1].split("\n#")[0]
    assert [name for name in import_module(module).__all__ if f"`{name}" not in section] == []


def test_the_manuals_adapter_takes_a_task_to_done(project, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    example = {}
    (loop,) = (block for block in blocks("docs/adapters.md", "python") if "def drive" in block)
    exec(loop, example)
    project.tasks.start("Fix the total", ["src"], id="fix")
    assert example["drive"](project, "fix", [sys.executable, "-c", WORKER]) == "DONE"
