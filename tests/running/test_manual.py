"""docs/running.md, docs/run-reference.md, and the agent of docs/adapters.md."""

import json
import os
import sys

import pytest

from statemachines.evidence.policy import Settings
from statemachines.kernel import documents
from tests.docs.blocks import blocks, run_shell
from tests.docs.transcripts import shown, steady
from tests.running.clients import Write, checkout_in
from tests.running.shop import RIGHT

CLIENT = f"""#!{sys.executable}
import json, sys
if "--schema" in sys.argv:
    print(json.dumps({{"verdict": "PASS", "criteriaMet": True}}))
else:
    open("total.py", "w").write({RIGHT!r})
    print("Now it counts them all.")
"""
CART = "def total(prices, discount=0):\n    return {}\n"
TESTS = """from shop.cart import total
def test_total(): assert total([250, 100]) == 350
def test_discount(): assert total([250, 100], discount=50) == 300
"""
NEW_TEST = "\n\ndef test_discount_larger_than_the_cart():\n    assert total([250], discount=400) == 0\n"


def commands():
    """Those of the first run, and those of the run with no model account."""
    scripts = blocks("docs/running.md", "sh")
    return "".join(scripts[:-3]), "".join(scripts[-3:])


@pytest.mark.clients
def test_the_first_run_prints_what_the_page_shows(clients, tmp_path):
    def play(prompt):
        if "nccgs-adversarial-reviewer" in prompt:
            return [{"verdict": "PASS", "criteriaMet": True}]
        cart, checkout = CART.format(f"{next(attempts)}(sum(prices) - discount, 0)"), checkout_in(prompt)
        return [
            Write(checkout / "shop/cart.py", cart),
            Write(checkout / "tests/test_cart.py", TESTS + NEW_TEST),
            "Done.",
        ]

    root, attempts, clients.play = tmp_path / "own/shop", iter(["min", "max"]), play
    settings = '[tool.pytest.ini_options]\npythonpath = ["."]\n'
    files = {
        "shop/cart.py": CART.format("sum(prices) - discount"),
        "tests/test_cart.py": TESTS,
        "pyproject.toml": settings,
        ".gitignore": "__pycache__/\n",
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    printed = steady(run_shell(f"exec 2>&1; git init -q; git add .; git commit -qm Begin\n{commands()[0]}", root))
    run, verdict, _ = shown("docs/running.md")
    assert run in printed
    assert verdict in printed
    assert "Removed shop.worktrees/discount" in printed


def test_the_first_runs_commands_merge_the_work(shop):
    script = commands()[0].replace("--id discount", "--id discount --reviewer reviewer --worker worker")
    assert "Removed" in run_shell(script, shop.root)
    assert (shop.root / "total.py").read_text() == RIGHT


def test_the_stand_in_needs_no_model(tmp_path):
    assert shown("docs/running.md")[-1] in steady(run_shell(commands()[1], tmp_path))


def test_the_stand_ins_wrong_fix_is_not_committed(tmp_path):
    with pytest.raises(AssertionError, match="tests: FAIL"):
        run_shell(commands()[1].replace("return sum(prices)", "return 0"), tmp_path)
    assert run_shell("git log --branches --format=%s", tmp_path / "trial") == "Begin\n"


def test_the_pages_settings_are_valid():
    (example,) = blocks("docs/run-reference.md", "json")
    assert documents.load(Settings, json.loads(example), "the page").agents["codex"].network


def test_an_agent_from_an_entry_point_works_and_reviews(shop, tmp_path, monkeypatch):
    (example,) = (block for block in blocks("docs/adapters.md", "python") if "AGENT =" in block)
    site = tmp_path / "site"
    (site / "mine-1.dist-info").mkdir(parents=True)
    (site / "mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1\n")
    (site / "mine-1.dist-info/entry_points.txt").write_text("[statemachines.agents]\nmine = my_agent:AGENT\n")
    (site / "my_agent.py").write_text(example)
    (site / "my-client").write_text(CLIENT)
    (site / "my-client").chmod(0o755)
    monkeypatch.setenv("PYTHONPATH", str(site))
    monkeypatch.setenv("PATH", f"{site}{os.pathsep}{os.environ['PATH']}")
    view = json.loads(run_shell("statemachines task run 'Fix it' --worker mine --reviewer mine --json", shop.root))
    assert shop.git("show", f"{view['commit']}:total.py") == RIGHT.strip()
