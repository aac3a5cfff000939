"""docs/running.md, and the agent of docs/adapters.md."""

import json
import os
import sys

from statemachines.evidence.policy import Settings
from statemachines.kernel import documents
from tests.docs.blocks import blocks, run_shell
from tests.running.shop import RIGHT

CLIENT = f"""#!{sys.executable}
import json, sys
if "--schema" in sys.argv:
    print(json.dumps({{"verdict": "PASS", "criteriaMet": True}}))
else:
    open("total.py", "w").write({RIGHT!r})
    print("Now it counts them all.")
"""


def test_the_pages_commands_run(shop):
    script = "".join(blocks("docs/running.md", "sh")).replace('price"', 'price" --reviewer reviewer --worker worker')
    assert "Removed" in run_shell(script, shop.root)
    assert (shop.root / "total.py").read_text() == RIGHT


def test_the_pages_settings_are_valid():
    (example,) = blocks("docs/running.md", "json")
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
