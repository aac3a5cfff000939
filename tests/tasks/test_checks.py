import json
import time

import pytest

from tests.tasks.team import BAD, GOOD, TESTS, python

WAITS = python("import os, time\nwhile not os.path.exists('../go'): time.sleep(0.02)")


def measuring(team, *assertions, artifact="m.json"):
    listed = [{"artifact": artifact, "pointer": p, "op": op, "value": value} for p, op, value in assertions]
    return team.init(
        requiredChecks=[], acceptance=[{"id": "M", "description": "Fast", "check": "m", "assertions": listed}]
    )


def writes(content, artifact="m.json"):
    return python(f"open({artifact!r}, 'wb').write({content.encode() if isinstance(content, str) else content!r})")


def status(team):
    return team.tasks.acceptance_status("t")[0].status


def test_a_check_records_its_command_result_and_log(team):
    team.init()
    job = team.tasks.verify("t", "echo", [*python("import sys; print(sys.argv[1]); sys.exit(3)"), "$HOME; x"])
    assert (job.status, job.exit_code, job.timeout_ms, job.reasons[0].code) == ("FAIL", 3, 300_000, "check-failed")
    assert (team.root / job.log.path).read_text() == "$HOME; x\n"
    assert team.tasks.ref(job.log.path) == job.log
    receipt = json.loads((team.root / job.evidence.path).read_text())
    assert receipt["snapshotBefore"] == receipt["snapshotAfter"] == team.tasks.inspect("t").snapshot
    assert team.tasks.verify("t", "missing", ["no-such-program"]).reasons[0].code == "check-failed"


def test_a_check_that_changes_source_fails(team):
    team.init()
    assert (
        team.tasks.verify(
            "t", "cache", python("import os; os.mkdir('__pycache__'); open('__pycache__/x.pyc', 'w')")
        ).status
        == "PASS"
    )
    (reason,) = team.tasks.verify("t", "format", writes(GOOD, "src/app.py")).reasons
    assert (reason.code, reason.message) == ("check-changed-source", "src/app.py changed while format ran")


def test_a_timeout_is_bounded_by_request_and_settings(team):
    team.settings(checks={"slow": {"timeoutMs": 150}})
    team.init()
    for timeout in (99, 7_200_001):
        with team.invalid("timeoutMs: must be from 100 to 7,200,000"):
            team.tasks.verify("t", "x", TESTS, timeout_ms=timeout)
    job = team.tasks.verify("t", "slow", WAITS, timeout_ms=60_000)
    assert (job.timeout_ms, job.reasons[0].code) == (150, "check-timed-out")
    assert "checks add slow --timeout-ms 300000" in job.reasons[0].fix
    assert "still running after 150 ms" in job.reasons[0].message
    team.tasks.verify("t", "once", TESTS, timeout_ms=100)
    assert team.tasks.verify("t", "once").timeout_ms == 300_000


def test_no_job_starts_after_the_deadline_until_it_is_lifted(team):
    team.init("roomy", limits={"maxDurationMs": 200_000})
    assert team.tasks.verify("roomy", "tests").timeout_ms <= 200_000
    team.init(limits={"maxDurationMs": 1})
    time.sleep(0.002)
    with team.refused("check-timed-out", saying="deadline"):
        team.tasks.verify("t", "tests")
    team.tasks.lift("t", "durationMs", "approved")
    assert team.tasks.verify("t", "tests").timeout_ms == 300_000


def test_a_pinned_command_is_the_only_one(team):
    team.init()
    with team.refused("check-command-pinned"):
        team.tasks.verify("t", "tests", ["true"])
    assert team.tasks.verify("t", "tests", TESTS).exit_code == 1
    with team.invalid("no command"):
        team.tasks.verify("t", "unpinned")


def test_the_job_that_started_last_decides(team):
    team.settings()
    team.init(requiredChecks=["c"])
    worker = team.implement()
    with team.refused("check-missing", saying="has not run"):
        team.tasks.record("t", "implementation", dispatch=worker)
    team.tasks.verify("t", "c", TESTS)
    earlier = team.tasks.verify("t", "c", WAITS, background=True)
    assert team.tasks.job_wait("t", earlier.job, timeout_ms=10).status == "RUNNING"
    with team.refused("check-missing", saying="still running"):
        team.tasks.record("t", "implementation", dispatch=worker)
    team.tasks.verify("t", "c", python("raise SystemExit(1)"))
    team.write("../go", "")
    assert team.tasks.job_wait("t", earlier.job).status == "PASS"
    with team.refused("check-missing", saying="exited 1"):
        team.tasks.record("t", "implementation", dispatch=worker)
    team.tasks.verify("t", "c", TESTS)
    team.tasks.record("t", "implementation", dispatch=worker)


def test_a_background_job_is_recorded_with_nobody_asking(team):
    team.init()
    team.tasks.verify("t", "quick", python("pass"), background=True)
    assert next(entry for entry in team.project.journal.watch() if entry.event == "End").state == "PASS"


def test_a_request_key_gives_the_same_job(team):
    team.init()
    first = team.tasks.verify("t", "tests", request_key="k")
    team.write("src/app.py", GOOD)
    assert team.tasks.verify("t", "tests", request_key="k") == first
    with team.refused("key-conflict"):
        team.tasks.verify("t", "tests", request_key="k", timeout_ms=500)


def test_cancelling_ends_a_running_check(team):
    team.init()
    job = team.tasks.verify("t", "slow", WAITS, background=True).job
    team.tasks.cancel("t", "Not needed")
    assert team.tasks.job_status("t", job).status == "FAIL"


def test_a_pass_holds_for_its_own_source_and_its_intact_log(team):
    team.init()
    team.to_closable()
    log = team.root / team.tasks.inspect("t").checks[0].log.path
    team.write("src/app.py", BAD)
    team.tasks.verify("t", "tests")
    with team.refused("stale-snapshot", "check-missing", saying="src/app.py changed after the review passed"):
        team.tasks.close("t")
    team.write("src/app.py", GOOD)
    team.tasks.check("t")
    log.write_text("forged")
    with team.refused("evidence-altered"):
        team.tasks.close("t")
    assert team.tasks.advance("t").state == "DONE"


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ('{"ok": true, "ms": 10}', "PASS"),
        ('{"ok": true, "ms": 10}'.encode("utf-16"), "PASS"),
        ('{"ok": true, "ms": 10.5}', "FAIL"),
        ('{"ok": 1, "ms": 10}', "FAIL"),
        ('{"ms": 10}', "FAIL"),
        ('{"ok": true, "ms": NaN}', "UNVERIFIED"),
        ("", "UNVERIFIED"),
    ],
)
def test_a_criterion_passes_only_on_its_assertions(team, written, expected):
    measuring(team, ("/ok", "eq", True), ("/ms", "lte", 10))
    assert team.tasks.verify("t", "m", writes(written)).status == "PASS"
    assert status(team) == expected


def test_a_measurement_counts_only_if_this_run_wrote_it(team):
    measuring(team, ("/ok", "eq", True))
    team.write("m.json", {"ok": True})
    team.tasks.verify("t", "m", python("pass"))
    assert status(team) == "UNVERIFIED"
    team.tasks.verify("t", "m", writes('{"ok": true}'))
    team.write("m.json", {"ok": False})
    assert status(team) == "PASS"


@pytest.mark.parametrize(
    ("xml", "expected"),
    [
        ('<testsuites><testsuite tests="2" failures="0"><testcase/><testcase/></testsuite></testsuites>', "PASS"),
        ('<testsuite tests="2"><testsuite tests="2"/></testsuite>', "PASS"),
        ("<testsuite><testcase/><testcase><failure/></testcase></testsuite>", "FAIL"),
        ('<testsuites><testsuite tests="1"/><testsuite tests="1" failures="1"/></testsuites>', "FAIL"),
        ("<html/>", "UNVERIFIED"),
        ('<!DOCTYPE x [<!ENTITY a "a">]><testsuite tests="2"/>', "UNVERIFIED"),
    ],
)
def test_junit_reads_as_four_totals(team, xml, expected):
    measuring(team, ("/tests", "eq", 2), ("/failures", "eq", 0), artifact="junit.xml")
    team.tasks.verify("t", "m", writes(xml, "junit.xml"))
    assert status(team) == expected


def test_a_criterion_without_assertions_stays_unverified_and_init_says_so(team):
    assert "requiredChecks" in measuring(team).notes[0]
    team.tasks.verify("t", "m", python("pass"))
    assert status(team) == "UNVERIFIED"


@pytest.mark.no_remedy("its check always measures a failure")
def test_a_failed_criterion_blocks_approval_whatever_the_exit_code(team):
    team.settings()
    measuring(team, ("/ok", "eq", True))
    worker = team.implement()
    team.tasks.verify("t", "m", writes('{"ok": false}'))
    team.tasks.record("t", "implementation", dispatch=worker)
    review = team.review()
    for attempt in (
        lambda: team.tasks.record("t", "review", dispatch=review),
        lambda: team.tasks.report("t", "success", "Fixed"),
        lambda: team.tasks.close("t"),
    ):
        with team.refused("criteria-unmet", saying="/ok is false"):
            attempt()
    team.reserve_repair()
