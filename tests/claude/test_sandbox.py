"""While the client sandboxes its shell, no check runs outside that shell."""

import json

import pytest

from tests.claude import shop
from tests.claude.hooks import PASSES

LOCAL, SHARED, PERSONAL = ".claude/settings.local.json", ".claude/settings.json", "../home/.claude/settings.json"
IMPOSED = "../home/.claude/remote-settings.json"


def enable(root, files):
    for name, enabled in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(json.dumps({"sandbox": {"enabled": enabled}}))


@pytest.mark.parametrize(
    ("files", "is_on"),
    [
        ({}, False),
        *(({name: True}, True) for name in (LOCAL, SHARED, PERSONAL)),
        ({LOCAL: False, PERSONAL: True}, False),
        ({LOCAL: False, IMPOSED: True}, True),
    ],
)
def test_the_settings_that_rank_highest_decide(coordinator, root, files, is_on):
    enable(root, files)
    assert coordinator.uses("mcp__statemachines__task_start").codes == ["sandbox-required"] * is_on
    assert ("with Bash" in coordinator.event("SessionStart").to_agent) == is_on


def test_checks_run_only_in_the_foreground_of_the_sandboxed_shell_which_waits_for_them(coordinator, root, launch):
    advance, verify = "statemachines task advance --id fix", "statemachines task verify --id fix --name tests"
    escapes = [
        lambda: coordinator.uses("mcp__statemachines__task_advance", id="fix"),
        lambda: coordinator.uses("mcp__statemachines__task_verify", id="fix", command=["anything"]),
        lambda: coordinator.uses("Bash", command=advance, dangerouslyDisableSandbox=True),
        lambda: coordinator.runs(f"{verify} --background"),
    ]
    assert [escape() for escape in escapes] == [PASSES] * 4
    enable(root, {LOCAL: True})
    assert [escape().codes for escape in escapes] == [["sandbox-required"]] * 4
    assert coordinator.uses("mcp__statemachines__task_diff", id="fix") == PASSES
    assert coordinator.uses("Bash", command=advance, timeout=1000).instead["timeout"] > 7_200_000


def test_the_hook_runs_no_check_when_a_sandboxed_worker_ends_but_closes_the_task(project, coordinator, root, launch):
    enable(root, {PERSONAL: True})
    worker = coordinator.starts(launch)
    (root / "src/total.py").write_text(shop.FIXED)
    assert '"next": "statemachines task advance' in worker.returns().to_agent
    assert project.tasks.inspect("fix").checks == ()
    reviewer = coordinator.starts(project.tasks.advance("fix").launch, "reviewer")
    reviewer.hands_off()
    assert '"state": "DONE"' in reviewer.returns().to_agent
