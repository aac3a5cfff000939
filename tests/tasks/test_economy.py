"""What a command spares itself, counted and not timed, and what it must not spare."""

import subprocess
import sys
from unittest.mock import patch

from statemachines.workspace.snapshot import Snapshots
from tests.tasks.team import GOOD, python


def snapshots_taken(command, *arguments):
    with patch.object(Snapshots, "take", autospec=True, side_effect=Snapshots.take) as take:
        return command(*arguments), take.call_count


def test_advance_looks_at_the_source_once_and_again_after_a_check(team):
    team.init()
    team.implement()
    view, taken = snapshots_taken(team.tasks.advance, "t")
    assert (view.steps, taken) == (("ran tests: PASS", "recorded the implementation", "reserved a review"), 2)
    team.review(dispatch=view.launch.dispatch)
    view, taken = snapshots_taken(team.tasks.advance, "t")
    assert (view.state, len(view.steps), taken) == ("DONE", 3, 1)


def test_advance_sees_what_its_own_check_wrote(team):
    tidy = "import pathlib; (app := pathlib.Path('src/app.py')).write_text(app.read_text().replace('  ', ' '))"
    team.settings(checks={"tests": {"command": python(tidy)}})
    team.init()
    team.implement(source=GOOD.replace(" ", "  "))
    view = team.tasks.advance("t")
    assert (team.root / "src/app.py").read_text() == GOOD
    assert view.snapshot == team.tasks.inspect("t").snapshot
    assert "+answer = 42" in view.launch.prompt


def test_an_advance_that_meets_no_junit_and_no_manifest_loads_no_reader_for_them(team):
    team.init()
    team.implement()
    script = "import sys; from statemachines.cli.main import run; run(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", script, "task", "advance", "--id", "t"]
    said = subprocess.run(command, cwd=team.root, capture_output=True, text=True, check=True).stdout
    assert "eserved a review" in said
    assert not {"junitparser", "packaging", "transitions", "psutil", "asyncio"}.intersection(said.split())
