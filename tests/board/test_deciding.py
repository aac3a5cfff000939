"""What a task's page gives to whoever must judge its work."""

import re
from html import unescape

import pytest

from statemachines.operations.watching.diffs import FIRST_FILES, PAGE_LINES
from tests.board.test_pages import MARKUP
from tests.evidence.shop import EMPTY, FIXED, Shop
from tests.tasks.team import GOOD, HIGH, python

LOW = HIGH | {"severity": "LOW"}


def rows(page):
    """Each line of the diff as (kind, old number, new number, text), and each row of findings as its words."""
    found = re.findall(r'<tr class="(\w+)"[^>]*>(.*?)</tr>', page.part("change").body, re.DOTALL)
    return [
        page._replace(body=row).text
        if kind == "findings"
        else (kind, *map(unescape, re.findall("<td>(.*?)</td>", row)))
        for kind, row in found
    ]


def deliver(team, files, id="t"):
    worker = team.run(team.reserve(id, paths=["."]), {"src/app.py": GOOD} | files).id
    team.tasks.verify(id, "tests")
    team.tasks.record(id, "implementation", dispatch=worker)


def about(team, **said):
    view = team.tasks.inspect("t")
    return {"schemaVersion": 1, "taskId": "t", "contractHash": view.contract_hash, "snapshot": view.snapshot, **said}


def test_the_change_comes_first_with_each_finding_under_its_line(team, board):
    team.write("src/long.py", "".join(f"{n}\n" for n in range(1, 41)))
    team.git("add", "src")
    team.git("commit", "-qm", "More")
    team.init()
    edited = "".join(f"{MARKUP if n == 20 else n}\n" for n in range(1, 41))
    deliver(team, {"src/long.py": edited, "src/odd.txt": "++ a\r\n-- b\rc\u202e\ndiff --git x y", "src/pic": b"\0"})
    places = {"here": ("./src/long.py", 20), "not shown": ("src/long.py", 2), "elsewhere": ("docs/design.md", 1)}
    team.judge(findings=[LOW | {"description": d, "file": file, "line": line} for d, (file, line) in places.items()])
    page = board.task()
    assert re.findall('<section[^>]* id="(\\w+)"', page.body)[0] == "change"
    assert "4 files +5 \N{MINUS SIGN}2" in page.part("change").text
    shown = rows(page)
    at = shown.index(("added", "", "20", MARKUP))
    assert shown[at - 2 : at + 3] == [
        ("kept", "19", "19", "19"),
        ("removed", "20", "", "20"),
        ("added", "", "20", MARKUP),
        "LOW open here line 20",
        ("kept", "21", "21", "21"),
    ]
    assert shown[at - 6] == "LOW open not shown line 2"
    assert [row[3] for row in shown if row[0] == "added"][-3:] == ["++ a", "-- b\\rc\\u202e", "diff --git x y"]
    assert "Binary files /dev/null and b/src/pic differ" in page.part("change").text
    assert "elsewhere" in page.part("findings").text
    assert len(page.part("findings").links("/show")) == 2
    assert "<img src=x" not in page.body


def test_findings_on_earlier_work_are_not_put_on_todays_lines(team, board):
    team.init()
    team.to_review()
    team.judge(verdict="CHANGES_REQUIRED", findings=[HIGH | {"file": "src/app.py", "line": 1}])
    assert HIGH["description"] in board.task().part("change").text
    team.run(team.reserve_repair(), {"src/app.py": f"# why\n{GOOD}"})
    page = board.task()
    assert HIGH["description"] not in page.part("change").text
    assert f"it is of earlier work HIGH open {HIGH['description']}" in page.part("findings").text


def test_the_pages_of_a_large_change_hold_each_line_once_and_a_finding_leads_to_its_own(team, board):
    files = {f"src/{n:03}.txt": [f"{n}:{line}" for line in range(5)] for n in range(FIRST_FILES + 5)}
    files["src/big.txt"] = [f"big:{line}" for line in range(2 * PAGE_LINES)]
    team.init()
    deliver(team, {path: "\n".join(lines) + "\n" for path, lines in files.items()})
    team.judge(findings=[LOW | {"file": "src/big.txt", "line": PAGE_LINES + 7}])
    first = page = board.task()
    seen = []
    while True:
        assert len(rows(page)) <= PAGE_LINES + 1
        seen += (row[3] for row in rows(page) if row[0] == "added" and ":" in row[3])
        if not (onward := re.search('rel="next" href="([^"#]*)', page.body)):
            break
        page = board.request(unescape(onward[1]))
    assert seen == [line for lines in files.values() for line in lines]
    assert rows(board.get("/show", machine="task", id="t", page=99)) == rows(page)
    sought = board.request(first.part("findings").links("/show")[0])
    assert re.search(f'id="sought">.*?big:{PAGE_LINES + 6}</td></tr><tr class="findings"', sought.body)
    assert "src/big.txt" not in first.part("change").text
    assert "src/big.txt 1 finding +400" in board.get("/show", machine="task", id="t", files="all").text


def test_an_untracked_credential_is_named_but_not_shown(team, board):
    team.init()
    deliver(team, {"src/.env": "KEY=hunter2\n"})
    assert "src/.env" in board.task().part("change").text
    assert "hunter2" not in board.task().body


def test_tests_gained_and_lost_stand_beside_the_flag_and_the_reviewers_answer(repo, board):
    shop = Shop(repo, {"shop.py": FIXED})
    with shop.project:
        view = shop.step(shop.start(), {"test_shop.py": EMPTY + "\n\ndef test_new():\n    pass\n"})
        shop.review(view, answer="The new test takes its place")
        shop.tasks.advance("t")
    page = board.task()
    assert "1 gained test_shop.py::test_new 1 lost test_shop.py::test_two" in page.part("tests").text
    assert "Reviewer: The new test takes its place" in page.part("flags").text


def test_the_reviewers_words_the_measurements_and_the_gates_to_sign_are_shown(team, board):
    fast = {"artifact": "out.json", "pointer": "/ms", "op": "lte", "value": 50}
    criterion = {"id": "fast", "description": "It feels fast", "check": "bench", "assertions": [fast], "manual": True}
    team.init(acceptance=[criterion], manualGates=["legal", {"id": "till", "description": "Tried on a till"}])
    worker = team.implement(handoff="Status: COMPLETE\nI changed the number.")
    team.tasks.verify("t", "tests")
    team.tasks.verify("t", "bench", python("open('out.json', 'w').write('{\"ms\": 37}')"))
    team.tasks.record("t", "implementation", dispatch=worker)
    team.run(team.reserve("t", "review"), handoff=f"Status: COMPLETE\nI tried {MARKUP}\n{team.block()}Sound.")
    team.tasks.advance("t")
    page = board.task()
    assert f"I tried {MARKUP} Sound." in page.part("findings").text
    assert "I changed the number." in page.part("report").text
    assert "asks for /ms <= 50 measured in out.json: /ms is 37" in page.part("criteria").text
    assert "unsigned legal unsigned Tried on a till till unsigned It feels fast fast" in page.part("acceptance").text
    assert page.part("waiting").fields == ["TEXT", "TEXT"]
    team.tasks.accept("t", "Good")
    assert "ACCEPTED Tried on a till" in board.task().part("acceptance").text


def test_an_audits_result_is_shown_while_it_is_as_recorded(team, board):
    team.init_audit()
    team.run(team.reserve(kind="analysis"), {"out.md": f"# Risks\n{MARKUP}"})
    team.tasks.advance("t")
    result = board.task().part("result")
    assert f"# Risks {MARKUP}" in result.text
    assert board.request(result.links("/evidence")[0]).body == f"# Risks\n{MARKUP}"
    team.write("out.md", "Something else")
    assert board.task().part("result").text.endswith("out.md is missing or has changed since it was recorded.")


@pytest.mark.parametrize(("decision", "gate"), [("REJECTED", "ACCEPTED"), ("ACCEPTED", "REJECTED")])
def test_after_a_rejection_the_work_can_be_changed_or_given_up(team, board, decision, gate):
    team.init(manualGates=["tried"])
    team.to_closable()
    said = {"actor": "Product Owner", "decidedAt": "today", "statement": "Too slow", "reference": "mail"}
    gates = [{"id": "tried", "decision": gate, "reference": "mail"}]
    team.tasks.record("t", "acceptance", about(team, decision=decision, manualGates=gates, **said))
    page = board.task()
    assert [command.split()[2] for command in page.commands] == ["reserve", "cancel", "accept"]
    assert f"{decision} Too slow — Product Owner" in page.part("acceptance").text
    worker = team.tasks.reserve("t").id
    assert 'rejected it: "Too slow"' in team.tasks.dispatch_prompt("t", worker)
    team.run(worker, {"src/app.py": f"{GOOD}# faster\n"})
    assert f"Of earlier work {decision} Too slow" in board.task().part("acceptance").text


def test_only_a_pass_that_counts_looks_like_an_approval(team, board):
    def approvals():
        part = board.task().part("findings")
        return part.body.count('data-word="PASS"'), part.text.count("Not an approval"), part.text

    def receive(id, **more):
        signed = {"id": id, "actor": "Ann", "reviewedAt": "today", "source": "mail", "verdict": "PASS", "findings": []}
        team.tasks.import_external("t", about(team, **signed | more))

    team.init()
    team.to_review()
    team.review(criteriaMet=False)
    assert approvals()[:2] == (0, 1)
    assert "criteriaMet is false" in approvals()[2]
    team.judge()
    receive("first")
    assert approvals()[:2] == (2, 1)
    receive("second", findings=[HIGH], supersedes=["first"], supersessionReason="I looked again")
    assert approvals()[:2] == (1, 3)
    receive("third")
    team.implement(source=f"{GOOD}# later\n")
    assert approvals()[:2] == (0, 5)
    assert approvals()[2].count("it is of earlier work") == 5


def test_every_run_of_a_check_keeps_its_log(team, board):
    team.init()
    failed = team.tasks.verify(
        "t", "other", python(r"print('\x1b[31mfirst\x1b[0m 1%\r100% ' + 'red'); raise SystemExit(1)")
    )
    team.tasks.verify("t", "other", ["true"])
    assert re.search("PASS other .* FAIL other .*an earlier run.* 100% red", board.task().part("checks").text)
    for number in range(12):
        team.write("docs/design.md", str(number))
        team.tasks.verify("t", "other", ["true"])
    checks = board.request(board.task().part("checks").links("/show")[0]).part("checks")
    assert (checks.text.count("PASS other"), checks.text.count("FAIL other")) == (13, 1)
    assert board.get("/evidence", task="t", path=failed.log.path).body == "100% red\n"


def test_work_is_rejected_with_the_command_beside_accept(team, board, cli):
    team.init(manualGates=["tried"])
    team.to_closable()
    _, reject = board.task().commands
    assert cli(*reject.split()[1:-1], "Too slow").exit_code == 0
    assert "REJECTED Too slow — Product Owner" in board.task().part("acceptance").text
    assert team.tasks.advance("t").state != "DONE"
    assert 'rejected it: "Too slow"' in team.tasks.dispatch_prompt("t", team.tasks.reserve("t").id)


def test_a_copied_command_accepts_only_the_work_that_the_page_showed(team, board, cli):
    def paste(command):
        return cli("--json", *command.split()[1:-1], "I have read it")

    team.init(manualGates=["tried"])
    team.to_closable()
    copied, _ = board.task().commands
    team.write("src/app.py", f"{GOOD}# unseen\n")
    team.tasks.advance("t")
    team.run(team.tasks.inspect("t").dispatches[-1].id, handoff=f"Status: COMPLETE\n{team.block()}")
    assert team.tasks.advance("t").waiting[0].code == "acceptance-missing"
    head = team.project.journal.head()
    assert [reason["code"] for reason in paste(copied).json["reasons"]] == ["stale-snapshot"]
    assert team.project.journal.head() == head
    assert paste(board.task().commands[0]).json["state"] == "DONE"


def test_each_link_to_a_file_or_a_finding_opens_it(team, board):
    team.init()
    worker = team.run(team.reserve(), {"src/app.py": GOOD, 'src/"><b>\n.py': "x\n", "src/image": b"\0\xff"}).id
    team.tasks.verify("t", "tests")
    team.tasks.record("t", "implementation", dispatch=worker)
    team.judge(findings=[HIGH | {"severity": "LOW", "file": "src/app.py", "line": line} for line in (1, 99)])
    links = [link for link in board.task().links("/show") if "file=" in link]
    assert [board.request(link).body.count('id="sought"') for link in links] == [1] * 5
