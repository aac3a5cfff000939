import pytest

from statemachines import Refused
from statemachines.evidence.scope import covers, outside
from tests.cer.controller import PAYLOAD, readback
from tests.tasks.team import GOOD, Team


@pytest.fixture
def team(repo, remedies):
    made = remedies.watch(Team(repo))
    yield made
    made.project.close()


def receive(team, *scope, role="E1", root=None):
    draft = {"cycle": 1, "role": role, "threadId": "e", "returnTarget": "c", "targetRoot": str(root or team.root)}
    draft |= {"batchId": "b1", "batchSeq": 1, "simple": True, "payload": PAYLOAD | {"allowedScope": list(scope)}}
    team.project.batches.receive("e", team.project.batches.seal(draft))
    return team.project.batches


@pytest.mark.parametrize("scope", ["src/", "./src/app.py", "src/**/*.py", "link/app.py", "docs/../src", "."])
def test_a_batch_does_not_start_on_a_workers_path(team, scope):
    (team.root / "link").symlink_to("src")
    worker = team.tasks.start("Fix", ["src/app.py"], id="t").launch.dispatch
    batches = receive(team, scope)
    with team.refused("path-overlap", saying=worker):
        batches.start("e", "b1")
    team.run(worker)
    assert batches.start("e", "b1").state.name == "IN_PROGRESS"


def test_a_scope_is_found_from_a_root_inside_the_checkout(team):
    team.tasks.start("Fix", ["src/app.py"], id="t")
    batches = receive(team, "app.py", root=team.root / "src")
    with team.refused("path-overlap"):
        batches.start("e", "b1")


@pytest.mark.parametrize("verb", ["start", "lose"])
def test_a_batch_holds_its_scope_for_as_long_as_it_may_be_writing(team, verb):
    batches = receive(team, "src")
    batches.start("e", "b1") if verb == "start" else batches.lose("e", "b1", "a crash")
    with team.refused("path-overlap", saying="batch show --thread e --batch b1"):
        team.tasks.start("Fix", ["src/app.py"], id="t")
    team.run(team.tasks.start("Write", ["docs"], id="docs").launch.dispatch)
    batches.supersede("e", "b1", "b2", 2)
    with team.refused("path-overlap"):
        team.tasks.start("Fix", ["src/app.py"], id="t")
    batches.recover("e", "b1", readback("stopped", "changed"))
    assert team.tasks.start("Fix", ["src/app.py"], id="t").launch


def test_a_batch_does_not_start_beside_a_tasks_reviewer(team):
    team.run(team.tasks.start("Fix", ["src"], id="t").launch.dispatch, {"src/app.py": GOOD})
    team.tasks.advance("t")
    batches = receive(team, "docs")
    with team.refused("reader-writer-overlap"):
        batches.start("e", "b1")


def test_whoever_an_unlaunched_reservation_blocks_is_given_the_command_that_cancels_it(team, cli):
    team.tasks.start("Fix", ["src"], id="t")
    with pytest.raises(Refused, match="never launched") as refusal:
        team.tasks.start("Fix too", ["src"], id="u")
    assert cli(*refusal.value.reasons[0].commands[0].argv[1:]).exit_code == 0
    team.claim(team.tasks.start("Fix too", ["src"], id="u").launch.dispatch)
    with team.refused("path-overlap", saying="task recover --id u"):
        team.tasks.advance("t")


@pytest.mark.parametrize(
    ("owned", "path", "expected"),
    [
        ("package.json", "pnpm-lock.yaml", True),
        ("crates/money/Cargo.toml", "Cargo.lock", True),
        ("api/go.mod", "api/go.sum", True),
        ("api/go.mod", "web/go.sum", False),
        ("pyproject.toml", "tools/uv.lock", False),
        ("pyproject.toml", "Cargo.lock", False),
        ("uv.lock", "pyproject.toml", False),
    ],
)
def test_a_manifest_covers_its_lockfile(owned, path, expected):
    assert covers(owned, path) == expected


def test_a_folder_covers_the_lockfile_of_a_manifest_that_changed_in_it():
    assert outside(["money"], ["Cargo.lock", "money/Cargo.toml"]) == ()
    assert outside(["money"], ["Cargo.lock", "money/src/lib.rs"]) == ("Cargo.lock",)


def test_no_two_workers_share_a_lockfile(team):
    team.tasks.start("Upgrade", ["package.json"], id="t")
    with team.refused("path-overlap"):
        team.tasks.start("Relock", ["package-lock.json"], id="u")
