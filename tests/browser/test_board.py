import re
import shlex
import signal
import subprocess

import pytest

from statemachines.tasks.task.table import TASK
from tests.board.running import STATEMACHINES, launched
from tests.tasks.team import GOOD, HIGH, Team, python

pytestmark = pytest.mark.browser

MARKUP = '<img src=x onerror="document.title = 1"><script>document.title = 1</script>'
COUNTING = r"""
import pathlib, time
told, done = pathlib.Path(".statemachines/evidence/count"), 0
while True:
    while done < int(told.exists() and told.read_text() or 0):
        print(f"\x1b[32mline {(done := done + 1)}\x1b[0m", flush=True)
    time.sleep(0.02)
"""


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
        assert "Made meanwhile" not in page.content()
        assert team.root.name not in page.title() + page.inner_text("body")


def test_a_board_that_stops_answering_is_not_called_live(team, board, page):
    page.goto(board.url)
    page.get_by_role("status").get_by_text("Live").wait_for()
    board.process.send_signal(signal.SIGSTOP)
    try:
        page.get_by_role("status").get_by_text("Not answering").wait_for(timeout=15_000)
    finally:
        board.process.send_signal(signal.SIGCONT)
    page.get_by_role("status").get_by_text("Live").wait_for()


def test_the_keyboard_finds_a_task_and_copies_its_command(team, board, page):
    team.init("wanted", objective="Export orders")
    team.spend(1, "wanted")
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


def copied(page, *typed):
    """Fills in the fields of the first command, and gives what Copy then copies."""
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    command = page.locator(".command").first
    for field, text in zip(command.get_by_role("textbox").all(), typed, strict=True):
        assert command.get_by_role("button").is_disabled()
        field.press_sequentially(text)
    command.get_by_role("button").click()
    page.wait_for_function("() => document.activeElement.getAnimations().length")
    return page.evaluate("navigator.clipboard.readText()")


def paste(line):
    subprocess.run(line.replace("statemachines", shlex.join(STATEMACHINES), 1), shell=True, check=True)


def test_what_is_typed_in_a_field_reaches_the_command_as_it_was_typed(team, board, page):
    team.init("TEXT", manualGates=["tried"])
    team.to_closable("TEXT")
    page.goto(board.url)
    words = 'It\'s $HOME and/or `date`; "good"'
    paste(copied(page, words))
    assert team.project.journal.get(TASK, "TEXT").data.acceptance.decision.statement == words


def test_a_path_may_start_at_the_home_folder(board, page):
    page.goto(board.url)
    assert copied(page, "~/x", "~/my shop") == "statemachines task start '~/x' --write ~/'my shop'"


def test_a_field_outlasts_updates_and_one_for_a_command_takes_several_words(team, board, page):
    team.settings()
    team.init()
    team.implement()
    page.goto(board.url)
    page.get_by_role("textbox", name="COMMAND").fill("test -f ")
    team.init("later", objective="Made later")
    team.tasks.cancel("later", "Not needed")
    page.locator("#CANCELLED").wait_for()
    assert page.get_by_role("button").is_enabled()
    page.get_by_role("textbox", name="COMMAND").clear()
    paste(copied(page, "test -f src/app.py"))
    assert [(job.command, job.status) for job in team.tasks.inspect("t").checks] == [
        (("test", "-f", "src/app.py"), "PASS")
    ]


def test_a_log_follows_its_check_until_the_reader_scrolls_back(team, board, page):
    def print_up_to(number):
        team.write(".statemachines/evidence/count", str(number))
        page.locator(".log", has_text=f"line {number}").wait_for()

    team.init()
    team.tasks.verify("t", "slow", python(COUNTING), background=True)
    log, left_below = page.locator(".log"), "log => log.scrollHeight - log.scrollTop - log.clientHeight"
    try:
        page.goto(board.url.replace("/?", "/show?machine=task&id=t&"))
        for number in (100, 200):
            print_up_to(number)
            assert log.evaluate(left_below) < 2 < log.evaluate("log => log.scrollTop")
        page.reload()
        assert log.evaluate(left_below) < 2
        log.evaluate("log => log.scrollTop = 0")
        print_up_to(300)
        assert log.evaluate("log => log.scrollTop") == 0
        assert "[3" not in log.inner_text()
    finally:
        team.tasks.cancel("t", "Seen")
    page.reload()
    page.locator(".check summary").click()
    page.wait_for_function("() => document.querySelector('.log').scrollTop > 0")


def test_a_search_keeps_its_group_and_the_way_back_keeps_the_search(team, board, page):
    for id, objective in {"a": "Open the café", "b": "Close the café", "c": "Other"}.items():
        team.init(id, objective=objective)
    team.tasks.cancel("b", "Not needed")
    box, titles = page.get_by_role("searchbox"), page.locator(".card .title")
    page.goto(board.url.replace("/?", "/list?machine=task&state=INIT&"))
    box.fill("cafe")
    with page.expect_navigation():
        box.press("Enter")
    assert titles.all_inner_texts() == ["Open the café"]
    titles.click()
    page.get_by_role("link", name="Overview").click()
    page.locator("#CANCELLED").wait_for()
    assert titles.all_inner_texts() == ["Open the café", "Close the café"]
    assert box.input_value() == "cafe"


def test_the_box_and_the_list_agree_after_back_and_a_search_starts_at_the_top(team, board, page):
    for number in range(4):
        team.init(f"t{number}", objective=f"Task number{number}")
    page.set_viewport_size({"width": 360, "height": 400})
    page.goto(board.url)
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    page.evaluate("scrollTo(0, 300)")
    page.keyboard.press("/")
    page.keyboard.type("number2")
    page.locator(".card").nth(1).wait_for(state="detached")
    assert page.evaluate("scrollY") == 0
    page.go_back()
    page.locator(".card").nth(3).wait_for()
    assert page.get_by_role("searchbox").input_value() == ""
    assert min(page.get_by_role("button").first.bounding_box()[side] for side in ("width", "height")) >= 44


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
        for seen in ("#WORK .running", "#REVIEW .card", "#WORK .card", "#DONE .card"):
            page.locator(seen).first.wait_for()
        page.get_by_role("link", name="Lose no cent").click()
        page.locator("#findings", has_text="The first person pays every odd cent").wait_for()
