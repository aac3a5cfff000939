import subprocess
import sys

import pytest

from statemachines import Journal, Project
from tests.docs.blocks import blocks, run_shell
from tests.journal.machines import fill


@pytest.fixture
def entries(repo):
    with Project.open() as project:
        fill(project.ensure())
        return project.journal.entries()


def test_the_python_examples_run(tmp_path):
    subprocess.run([sys.executable, "-c", "\n".join(blocks("docs/journal.md", "python"))], cwd=tmp_path, check=True)
    with Journal.open(tmp_path / "shop.db", create=False) as journal:
        assert [state for _, state, _ in journal.tips("order")] == ["shipped", "shipped"]


def test_the_page_on_values():
    subprocess.run([sys.executable, "-c", *blocks("docs/values.md", "python")], check=True)


def test_the_commands_run(repo, entries):
    run_shell("".join(blocks("docs/journal.md", "sh")), repo)
    with Journal.open(repo / "restored.db", create=False) as journal:
        assert journal.entries() == entries


@pytest.mark.postgres
def test_a_project_moves_to_postgresql(repo, entries, postgres, monkeypatch):
    with postgres.database() as url:
        monkeypatch.setenv("URL", url)
        run_shell("".join(blocks("docs/postgresql.md", "sh")), repo)
        with Journal.open(url, create=False) as journal:
            assert journal.entries() == entries
