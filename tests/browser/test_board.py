import re
import subprocess

import pytest

from tests.board.running import STATEMACHINES, launched
from tests.tasks.team import GOOD, HIGH, Team

pytestmark = pytest.mark.browser

MARKUP = '<img src=x onerror="document.title = 1"><script>document.title = 1</script>'


def statemachines(*words):
    subprocess.run([*STATEMACHINES, *words], check=True, capture_output=True)


@pytest.fixture
def team(repo):
    made = Team(repo)
    with made.project:
        yield made


@pytest.fixture
def board(team, page, tmp_path):
    """No page may raise an error, or ask for anything but the board's own."""
    errors, asked = [], []
    page.on("pageerror", errors.append)
    page.on("request", lambda request: asked.append(request.url))
    with launched(team.root, "board", "--port", 0, config=tmp_path) as client:
        yield client
    assert not errors
    assert all(url.startswith(f"http://127.0.0.1:{client.port}/") for url in asked)


def test_a_task_advanced_from_the_command_line_is_seen_moving(team, board, page):
    page.goto(board.url)
    page.get_by_text("Nothing here yet").wait_for()
    page.evaluate("window.neverReloaded = true")
    statemachines("task", "start", "Answer correctly", "--write", "src", "--id", "t")
    page.locator("#WORK .card", has_text="Answer correctly").wait_for()

    detail = page.context.new_page()
    detail.goto(page.get_by_role("link", name="Answer correctly").evaluate("link => link.href"))
    team.run(team.tasks.inspect("t").dispatches[-1].id, {"src/app.py": GOOD})
    statemachines("task", "advance", "--id", "t")
    page.locator("#REVIEW .card").wait_for()
    detail.locator(".picture .current", has_text="REVIEW").wait_for()

    team.review(dispatch=team.tasks.inspect("t").dispatches[-1].id)
    statemachines("task", "advance", "--id", "t")
    page.locator("#DONE .card").wait_for()
    detail.locator(".picture .current", has_text="DONE").wait_for()
    assert page.locator(".card").count() == 1
    assert page.evaluate("window.neverReloaded")


def test_an_open_page_comes_back_after_a_restart(team, page, tmp_path):
    with launched(team.root, "board", config=tmp_path) as first:
        page.goto(first.url)
        page.get_by_role("status").get_by_text("Live").wait_for()
    page.get_by_role("status").get_by_text("Reconnecting").wait_for()
    team.init(objective="Made meanwhile")
    with launched(team.root, "board", "--port", first.port, config=tmp_path):
        page.locator("#INIT", has_text="Made meanwhile").wait_for()
        assert page.get_by_role("status").inner_text() == "Live"
    with launched(team.root, "board", "--port", first.port, config=tmp_path / "another"):
        page.get_by_role("status").get_by_text("new address").wait_for()


def test_the_keyboard_finds_a_task_and_copies_its_command(team, board, page):
    team.init("wanted", objective="Export orders")
    team.init("other", objective="Speed up search")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto(board.url)
    page.keyboard.press("/")
    page.keyboard.type("orders")
    page.locator("#INIT .card", has_text="Speed up").wait_for(state="detached")
    tab_to(page, "Export orders")
    page.keyboard.press("Enter")
    page.get_by_role("heading", name="Export orders").wait_for()
    tab_to(page, "Copy")
    page.keyboard.press("Enter")
    page.wait_for_function("() => document.activeElement.getAnimations().length")
    assert page.evaluate("navigator.clipboard.readText()") == team.tasks.inspect("wanted").next[0]


def tab_to(page, text):
    for _ in range(20):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.textContent") == text:
            return
    pytest.fail(f"Tab never reached {text}")


def test_an_update_keeps_the_focus_and_what_is_unfolded(team, board, page):
    team.init()
    page.goto(board.url.replace("/?", "/show?machine=task&id=t&"))
    created = page.locator("summary", has_text="Created")
    created.press("Enter")
    team.reserve()
    page.locator("#timeline").wait_for()
    assert created.evaluate("summary => summary.parentElement.open && summary === document.activeElement")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_long_words_and_markup_stay_text_on_a_narrow_window(team, board, page, scheme):
    page.set_viewport_size({"width": 340, "height": 700})
    page.emulate_media(color_scheme=scheme)
    page.goto(board.url)
    team.init("t" * 80, objective=MARKUP + "x" * 300)
    team.to_review("t" * 80)
    team.judge("t" * 80, "BLOCKED", findings=[HIGH | {"description": MARKUP, "file": "y" * 300}])
    for view in ("#waiting .call", "#findings"):
        page.locator(view, has_text=MARKUP).wait_for()
        assert page.locator("main img, main script").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 340
        red = int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0])
        assert (red < 128) == (scheme == "dark")
        page.locator("main a").filter(has_text=re.compile("onerror|Overview")).first.click()


def test_the_demo_is_seen_moving_and_the_board_stays_up(page, tmp_path):
    with launched(tmp_path, "demo", "--board", config=tmp_path) as board:
        page.goto(board.url)
        for seen in ("#WORK .running", "#REVIEW .card", "#WORK .card", "#waiting .call", "#DONE .card"):
            page.locator(seen).first.wait_for()
        page.get_by_role("link", name="Lose no cent").click()
        page.locator("#findings", has_text="The first person pays every odd cent").wait_for()
