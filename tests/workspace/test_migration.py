import json

import pytest

from statemachines import Project
from tests.workspace.helpers import contents, put

PROJECT = '{"requiredChecks": ["lint"],\r\n "modelProfile": {"name": "café"}}'.encode("utf-16")


@pytest.fixture
def folder(repo, cli):
    """Of a project that has no policy file."""
    put(repo, {".statemachines/project.json": PROJECT})
    assert cli("init", "--json").json["policy"] == "compatibility"
    return repo / ".statemachines"


@pytest.fixture
def migrate(cli):
    return lambda *arguments: cli("migrate-execution", "--json", *arguments)


def test_a_dry_run_shows_the_change_and_makes_none(folder, migrate):
    before, shown = contents(folder), migrate("--to", "standalone", "--dry-run").json
    assert {"key": "acceptanceRequired", "before": True, "after": False} in shown["changes"]
    assert (shown["backup"], contents(folder)) == (None, before)


def test_the_profile_changes_only_when_asked(folder, migrate):
    assert migrate("--to", "standalone").json["changed"] == ["execution.json"]
    assert Project.open().workspace.policy().name == "standalone"
    assert (folder / "project.json").read_bytes() == PROJECT
    assert migrate("--to", "standalone").json["backup"] is None
    assert migrate("--to", "standalone", "--model-profile", "claude-standalone").json["changed"] == ["project.json"]
    settings = Project.open().workspace.settings()
    assert (settings.model_profile.name, settings.required_checks) == ("claude-standalone", ("lint",))


def test_the_rest_of_a_policy_is_kept(folder, migrate):
    put(folder, {"execution.json": '{"schemaVersion": 1, "maxParallelWorkers": 5}'})
    migrate("--to", "compatibility")
    policy = json.loads((folder / "execution.json").read_text())
    assert (policy["maxParallelWorkers"], policy["externalReview"]) == (5, {"mode": "required"})


@pytest.mark.parametrize("policy", [None, b"{ malformed"])
def test_rollback_restores_every_byte(folder, migrate, cli, policy):
    put(folder, {"execution.json": policy} if policy else {})
    said = cli("migrate-execution", "--to", "standalone", "--model-profile", "claude-standalone").out
    id, migrated = said.split()[-1], contents(folder)
    assert migrate("--rollback", id, "--dry-run").json["changed"] == ["execution.json", "project.json"]
    assert contents(folder) == migrated
    assert migrate("--rollback", id).exit_code == 0
    assert contents(folder).get(folder / "execution.json") == policy
    assert (folder / "project.json").read_bytes() == PROJECT


@pytest.mark.parametrize("spoil", [lambda path: path.write_text("{}"), lambda path: path.unlink()])
@pytest.mark.parametrize("file", ["execution.json", "project.json", "{}/project.json", "{}/manifest.json"])
def test_rollback_refuses_changed_settings_and_a_damaged_backup(folder, migrate, file, spoil):
    id = migrate("--to", "standalone").json["backup"]
    spoil(folder / file.format(f"backups/execution/{id}"))
    before = contents(folder)
    for ran in (migrate("--rollback", id), migrate("--rollback", id, "--dry-run")):
        assert (ran.exit_code, ran.codes) == (1, ["rollback-unsafe"])
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ("", "invalid-input"),
        ("--to standalone --rollback x", "invalid-input"),
        ("--to standalone --model-profile unknown", "invalid-input"),
        ("--rollback ../..", "invalid-input"),
        ("--rollback unknown", "not-found"),
    ],
)
def test_bad_requests_change_nothing(folder, migrate, arguments, code):
    before = contents(folder)
    assert migrate(*arguments.split()).codes == [code]
    assert contents(folder) == before


def test_an_agent_cannot_migrate(folder, migrate, monkeypatch):
    monkeypatch.setenv("CLAUDECODE", "1")
    assert migrate("--to", "standalone").codes == ["operator-only"]
    assert not (folder / "execution.json").exists()


def test_an_unknown_backup_is_answered_with_the_known_ones(folder, migrate):
    assert "there are none" in migrate("--rollback", "typo").out
    backup = migrate("--to", "standalone").json["backup"]
    assert f"the latest are {backup}" in migrate("--rollback", "typo").out


@pytest.mark.parametrize(
    "record", ["{", "3", '{"execution.json": 3}', '{"project.json": {"hex": "zz", "replaces": 1}}']
)
def test_a_pending_record_that_is_not_ours_changes_no_setting(folder, cli, record):
    before = contents(folder)
    (folder / "pending.json").write_text(record)
    assert cli("init").exit_code == 0
    assert contents(folder) == before
