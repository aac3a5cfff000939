import re
import subprocess
import sys

import pytest
from attrs import evolve

from statemachines.tasks.events import Reserve
from statemachines.tasks.machines.dispatch import DISPATCH
from tests.docs import refusals
from tests.docs.blocks import ROOT, blocks
from tests.docs.transcripts import assert_excerpt
from tests.tasks.team import Team

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "diagrams/README.md"]


def test_the_readme_shows_the_generated_diagram():
    assert blocks("README.md", "mermaid") == [(ROOT / "diagrams/task-overview.mmd").read_text(encoding="utf-8")]


def test_the_readmes_machine_runs(tmp_path):
    (example,) = blocks("README.md", "python")
    subprocess.run([sys.executable, "-c", example], cwd=tmp_path, check=True)
    assert (tmp_path / "releases.db").exists()


def test_the_readmes_run_is_the_guides_which_the_real_clients_replay():
    command, output = blocks("README.md", "console")[0].removeprefix("$ ").split("\n", 1)
    assert f"{command}\n" in blocks("docs/running.md", "sh")
    assert_excerpt(output, blocks("docs/running.md", "text")[0])


def test_ci_runs_the_readmes_test_command():
    assert blocks("README.md", "sh")[1] in (ROOT / ".ci/run").read_text(encoding="utf-8")


def test_the_refusal_codes_are_up_to_date():
    assert refusals.PAGE.read_text(encoding="utf-8") == refusals.page(), "run: python -m tests.docs.refusals"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_lead_somewhere(page):
    prose = re.sub(r"(`+).*?\1", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_each_guarantee_names_a_test_that_exists():
    named = re.findall(r"\[(test_\w+)\]\(\.\./([^)]+)\)", (ROOT / "docs/guarantees.md").read_text(encoding="utf-8"))
    assert named
    assert [name for name, file in named if f"def {name}(" not in (ROOT / file).read_text(encoding="utf-8")] == []


def test_the_architectures_guard_works(repo):
    example = {}
    exec(blocks("docs/architecture.md", "python")[1], example)
    team = Team(repo)
    team.init()
    dispatch = team.project.journal.get(DISPATCH, team.reserve()).data
    verdicts = [example["few_paths"](None, Reserve(None, evolve(dispatch, write_paths=("a",) * n))) for n in (10, 11)]
    assert [verdict and verdict.code for verdict in verdicts] == [None, "too-many-paths"]
