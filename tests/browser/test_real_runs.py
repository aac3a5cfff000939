"""The pages of what the real Claude Code and Codex leave in a journal, and of a journal in PostgreSQL."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from statemachines import Project
from statemachines.board.server import serving
from tests.board.running import commands_of
from tests.claude import shop
from tests.claude import test_real_client as claude
from tests.claude.client import BIN, Session
from tests.codex.rig import PARSER, REVIEWED, Rig, plan
from tests.journal.stores import postgres  # noqa: F401
from tests.tasks.team import GOOD, HIGH, Team

pytestmark = pytest.mark.browser


@contextmanager
def watching(root, page):
    """The overview is open throughout. Afterwards, each link of the page that the test ends on leads somewhere."""
    errors = []
    page.on("pageerror", errors.append)
    with serving(root, port=0) as served:
        page.goto(served.url)
        yield
        for link in page.eval_on_selector_all("main a[href]", "links => links.map(link => link.href)"):
            assert page.request.get(link).ok, link
    assert not errors


def commands(page):
    return page.locator(".command code").all_text_contents()


def test_a_task_that_claude_code_works_on(tmp_path, page, cli, monkeypatch):
    def main():
        yield claude.launch((yield from claude.start()))
        yield claude.launch((yield claude.task("advance --id fix")).json["launch"])
        yield claude.task("advance --id fix")

    shop.make(root := tmp_path / "shop")
    monkeypatch.chdir(root)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PATH", str(BIN), prepend=os.pathsep)
    assert cli("claude", "install").exit_code == 0
    with watching(root, page), Project.open(root) as project:
        Session(root, tmp_path / "home").run(main(), claude.diligent)
        page.locator("#DONE").get_by_role("link", name="Fix the total").click()
        assert page.locator("#change tr.added td:last-child").inner_text() == shop.FIXED.strip()
        assert page.locator("#findings .chip").inner_text() == "PASS"
        assert "unknown" not in page.locator('#spend [data-key="toolCalls"]').inner_text()
        assert page.locator("#timeline code").all_inner_texts() == [
            d.id for d in project.tasks.inspect("fix").dispatches
        ]


def test_a_cycle_that_codex_works_on(tmp_path, page):
    with Rig(tmp_path) as rig, watching(rig.root, page), ThreadPoolExecutor(1) as aside:  # off Playwright's loop
        aside.submit(rig.run, plan(REVIEWED), close=False).result()
        view = rig.project.cycles.current()
        page.get_by_role("link", name="Rename the flag").first.click()
        page.locator("#batches", has_text=PARSER["objective"]).wait_for()
        page.locator(".command code", has_text="codex run").wait_for()
        assert "--dry-run" in page.locator("#change tr.added").inner_text()
        assert page.locator("#batches > ol > li").count() == len(view.batches) > 1
        aside.submit(rig.run, plan(REVIEWED)).result()
        page.locator(".headline .chip", has_text="CLOSED").wait_for()
        assert commands(page) == []


def test_a_journal_in_postgresql(repo, page, postgres, monkeypatch):  # noqa: F811
    with postgres.database() as url:
        monkeypatch.setenv("STATEMACHINES_STORE", url)
        team = Team(repo)
        with team.project, watching(repo, page):
            team.init(manualGates=["tried"])
            team.to_review()
            team.judge(findings=[HIGH | {"severity": "LOW", "file": "src/app.py", "line": 1}])
            view = team.tasks.advance("t")
            page.get_by_role("link", name="See the work").click()
            page.locator("#change tr.added + tr.findings", has_text=HIGH["description"]).wait_for()
            assert GOOD.strip() in page.locator("#change").inner_text()
            assert commands(page) == commands_of(view)
            team.tasks.accept("t", "I tried it")
            page.locator(".picture .current", has_text="DONE").wait_for()
