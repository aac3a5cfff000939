"""Projects as the first release left them, each with a task at another stage."""

import json
import re
import tarfile
from pathlib import Path

import pytest

from statemachines import Project
from tests.evidence.shop import FIXED

STORED = Path(__file__).parents[1] / "journal/stored/format-1-projects.tar.xz"


@pytest.mark.parametrize("stage", ["created", "reserved", "claimed", "worked", "in-review", "done"])
def test_a_task_goes_on_to_done_with_its_diff_and_its_history(tmp_path, monkeypatch, cli, stage):
    with tarfile.open(STORED) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(root := tmp_path / stage)
    with Project.open(root) as project:
        tasks, dispatches = project.tasks, project.dispatches
        contract = tasks.inspect("t").contract_hash
        if stage == "created":
            tasks.reserve("t", write=["shop.py"])
        if stage == "claimed":
            dispatches.complete(tasks.inspect("t").dispatches[0].id, "worker")
        if stage == "in-review":
            assert tasks.refresh_inputs("t", "nothing has changed").contract_hash == contract
        while (view := tasks.advance("t")).launch:
            claimed = dispatches.claim(view.launch.dispatch, "s", view.launch.dispatch)
            handoff = "Status: COMPLETE\n"
            if block := re.search(r"```nccgs-review\n(.*?)```", view.launch.prompt, re.DOTALL):
                approval = json.loads(block[1]) | {"verdict": "PASS", "criteriaMet": True}
                handoff += f"```nccgs-review\n{json.dumps(approval)}\n```\n"
            else:
                (root / "shop.py").write_text(FIXED)
            (root / claimed.handoff).write_text(handoff)
            dispatches.complete(claimed.id, claimed.id)
        assert (view.state, view.budget.spent, view.contract_hash) == ("DONE", 2, contract)
        assert "-    return sum(prices[1:])\n+    return sum(prices)\n" in tasks.diff("t").patch
    assert cli("journal", "verify").exit_code == 0
