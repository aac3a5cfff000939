import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from statemachines import Refused
from tests.evidence.shop import BUGGY, EMPTY, FIXED, PYTEST, TWO, flagged
from tests.workspace.helpers import alive, eventually


def python(code):
    return [sys.executable, "-S", "-c", code]


def test_one_tasks_last_run_is_the_next_ones_baseline(shop):
    assert shop.drive(shop.start("shop.py"), {"shop.py": FIXED}) == "DONE"
    assert (shop.launched, shop.runs) == (["work", "review"], 2)
    assert shop.drive(shop.start(id="uncommitted"), {"a.txt": "a"}) == "DONE"
    shop.commit()
    assert shop.drive(shop.start(id="committed"), {"b.txt": "b"}) == "DONE"
    assert shop.runs == 4


def test_a_result_is_not_reused_for_another_way_of_running_the_check(shop):
    shop.checks.run()
    shop.checks.add("tests", [*PYTEST, "-k", "empty"])
    assert shop.start().steps[0] == "took the baseline: tests 1 passed, 0 failed, 1 skipped"


def test_a_reservation_takes_the_baseline_unless_it_would_be_refused(shop):
    shop.tasks.init("t", {"schemaVersion": 1, "objective": "Fix", "mode": "implement", "requiredChecks": ["tests"]})
    with pytest.raises(Refused, match="bad-write-path"):
        shop.tasks.reserve("t", {"kind": "implementation", "writePaths": [".git"]})
    shop.dispatches.cancel(shop.tasks.reserve("t", {"kind": "analysis"}).id, "not needed")
    assert shop.runs == 0
    shop.tasks.reserve("t", {"kind": "implementation", "writePaths": ["shop.py"]})
    assert shop.runs == 1


@pytest.mark.parametrize("command", [["no-such-runner"], ["sh", "-c", "no-such-runner"]])
def test_a_check_that_cannot_start_spends_nothing_and_is_mended_with_one_command(shop, command):
    shop.checks.add("tests", command)
    with pytest.raises(Refused, match="check-unusable"):
        shop.start()
    view = shop.tasks.inspect("t")
    assert (view.state, view.budget.spent, view.waiting[0].code) == ("INIT", 0, "check-unusable")
    with pytest.raises(Refused, match="check-unusable"):
        shop.tasks.reserve("t", {"kind": "implementation", "writePaths": ["."]})
    shop.checks.add("tests", PYTEST)
    assert shop.drive(shop.tasks.advance("t"), {"shop.py": FIXED}) == "DONE"


def test_a_baseline_that_times_out_names_the_command_that_raises_the_limit(shop):
    shop.checks.add("slow", python("import time; time.sleep(0.5)"), timeout_ms=100)
    with pytest.raises(Refused, match="statemachines checks add slow --timeout-ms 300000"):
        shop.start()
    shop.checks.add("slow", timeout_ms=300_000)
    assert shop.tasks.advance("t").launch


def test_a_person_can_go_on_without_a_baseline(shop):
    shop.checks.add("script", ["./check.sh"])
    with pytest.raises(Refused, match="task skip-baseline --id t"):
        shop.start()
    assert "no baseline for script" in shop.tasks.skip_baseline("t", "the task writes it").notes[0]

    def edit():
        shop.write({"shop.py": FIXED, "check.sh": "#!/bin/sh\n"})
        (shop.root / "check.sh").chmod(0o755)

    assert shop.drive(shop.tasks.advance("t"), edit, answer="It is the new check.") == "DONE"


def test_a_test_file_that_does_not_load_yet_is_only_a_failure(open_shop):
    shop = open_shop({"shop.py": FIXED, "test_vat.py": "from shop import VAT\n\n\ndef test_vat():\n    assert VAT\n"})
    view = shop.step(shop.start("shop.py"), {"shop.py": FIXED + "VAT = 20\n"})
    assert (flagged(view), shop.drive(view), shop.launched) == ([], "DONE", ["work", "review"])


def test_a_baseline_outlives_its_caller(shop):
    gate, pid = shop.root.parent / "go", shop.root.parent / "pid"
    waits = f"import os, time\nopen({str(pid)!r}, 'a').write('.')\n"
    waits += f"while not os.path.exists({str(gate)!r}): time.sleep(0.01)"
    shop.checks.add("tests", python(waits))
    caller = subprocess.Popen(
        [sys.executable, "-m", "statemachines", "task", "start", "Fix", "--write", ".", "--id", "t"]
    )
    eventually(pid.exists)
    caller.kill()
    caller.wait()
    gate.touch()
    assert shop.tasks.advance("t").launch
    assert pid.read_text() == "."


def test_callers_at_once_share_one_baseline(shop):
    shop.checks.add("tests", ["no-such-runner"])
    with pytest.raises(Refused):
        shop.start()
    shop.checks.add("tests", PYTEST)
    with ThreadPoolExecutor(3) as pool:
        assert len({view.launch.dispatch for view in pool.map(shop.tasks.advance, "ttt")}) == 1
    assert shop.runs == 1


def test_a_baseline_shows_progress(shop):
    shop.checks.add("tests", python("import time; print('half way', flush=True); time.sleep(1.3)"))
    seen = []
    shop.start(on_progress=lambda check, seconds, line: seen.append((check, line)))
    assert ("tests (baseline)", "half way") in seen


def test_a_baseline_whose_results_are_gone_passes_nothing(shop):
    view = shop.start()
    for file in (shop.root / ".git/statemachines/results").iterdir():
        file.unlink()
    shop.work(view, {"test_shop.py": EMPTY})
    ran = subprocess.run(
        [sys.executable, "-m", "statemachines", "task", "verify", "--id", "t", "--name", "tests"],
        capture_output=True,
        text=True,
    )
    assert (ran.returncode, "tests-not-run" in ran.stdout) == (1, True)


def test_what_a_check_leaves_running_is_ended_and_its_exit_code_stands(shop):
    pid = shop.root.parent / "pid"
    shop.checks.add("tests", ["sh", "-c", f"sleep 300 & echo $! > {pid}"], timeout_ms=120_000)
    assert shop.checks.run()[0].status == "PASS"
    assert not alive(int(pid.read_text()))


FLAKY = """import os


def test_once():
    if not os.path.exists("../seen"):
        open("../seen", "w").close()
        assert False
"""


def test_a_new_failure_is_run_once_more_and_a_pass_is_then_a_flag(shop):
    view = shop.step(shop.start(), {"shop.py": FIXED, "test_flaky.py": FLAKY})
    assert flagged(view) == [("flaky-test", "tests test_flaky.py::test_once")]
    assert (shop.drive(view, answer="The test makes its own marker."), shop.launched) == ("DONE", ["work", "review"])


def test_a_failure_that_repeats_earns_a_repair_that_is_told_of_it(shop):
    view = shop.step(shop.start(), {"shop.py": "def total(prices):\n    return 3\n"})
    assert view.steps == ("ran tests: FAIL", "ran tests: FAIL (run again, to be sure)", "reserved a repair")
    assert 'newly failing: "test_shop.py::test_empty"' in view.launch.prompt
    assert flagged(shop.step(view, {"shop.py": FIXED})) == []


STRIP = "import sys; text = open(sys.argv[1]).read(); open(sys.argv[1], 'w').write(text.replace(' \\n', '\\n'))"


def test_a_formatters_changes_become_part_of_the_work_and_are_tested(shop):
    shop.checks.add("format", [*python(STRIP), "shop.py"])
    assert shop.drive(shop.start("shop.py"), {"shop.py": FIXED.replace(":\n", ": \n")}) == "DONE"
    view = shop.tasks.inspect("t")
    assert shop.launched == ["work", "review"]
    assert {check.snapshot for check in view.checks} == {view.snapshot}
    assert (shop.root / "shop.py").read_text() == FIXED


def test_a_formatter_alone_is_no_work(open_shop):
    shop = open_shop({"shop.py": FIXED.replace(":\n", ": \n")})
    shop.checks.add("format", [*python(STRIP), "shop.py"])
    assert shop.drive(shop.start("shop.py")) == {"nothing-changed"}


@pytest.mark.parametrize(("file", "paths"), [("shop.py", "shop.py"), ("notes.txt", "shop.py")])
def test_a_check_that_never_holds_still_or_writes_elsewhere_fails(shop, file, paths):
    shop.checks.add("stamp", python(f"open({file!r}, 'a').write('#')"))
    assert "check-changed-source" in shop.drive(shop.start(paths), {"shop.py": FIXED})
    assert shop.launched == ["work"]


def test_a_run_in_a_workers_own_environment_is_made_again(shop, monkeypatch):
    def edit():
        shop.write({"shop.py": BUGGY + "# tidied\n"})
        with monkeypatch.context() as patch:
            patch.setenv("LENIENT", "1")
            assert shop.tasks.verify("t", "tests").status == "PASS"

    lenient = "\n\ndef test_two():\n    import os\n\n    assert os.environ.get('LENIENT') or total([1, 2]) == 3\n"
    shop.commit({"test_shop.py": EMPTY + lenient})
    assert "failed-before" in shop.drive(shop.start("shop.py"), edit)


def test_a_workers_run_in_the_same_environment_counts(shop):
    def edit():
        shop.write({"shop.py": FIXED, "test_more.py": EMPTY + TWO})
        shop.tasks.verify("t", "tests")

    assert (shop.drive(shop.start(), edit), shop.runs) == ("DONE", 2)
    shop.start(id="next")
    assert shop.runs == 2


def test_a_suite_that_does_not_load_is_not_counted_as_a_failed_test(open_shop):
    shop = open_shop({"shop.py": "def total(:\n"})
    assert shop.start().steps[0] == "took the baseline: tests 1 suite did not compile or load, and no test ran"
