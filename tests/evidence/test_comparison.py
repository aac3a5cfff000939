import pytest

from statemachines.evidence.comparison import EVERYTHING, EXIT, Before, Comparison, Observed, compare, passing, updated
from statemachines.evidence.results import Case, Outcome, Results

OUTCOMES = {"+": Outcome.PASSED, "-": Outcome.FAILED, "~": Outcome.SKIPPED, "!": Outcome.UNLOADED}


def run(words, exit_code=None, **more):
    """`+f:a` passes, `-f:a[1]` fails, `~f:a` is skipped and `!f` did not load, all in the suite `f`."""
    cases = tuple(
        Case(id := word[1:], OUTCOMES[word[0]], id.partition("[")[0], id.partition(":")[0]) for word in words.split()
    )
    fails = any(word[0] in "-!" for word in words.split())
    return Observed(int(fails) if exit_code is None else exit_code, Results(cases, **more))


@pytest.mark.parametrize(
    ("start", "now", "expected"),
    [
        ("+f:a", "+f:a +f:b", {}),
        ("+f:a", "-f:a", {"broken": ("f:a",)}),
        ("+f:a", "+f:a -f:b", {"broken": ("f:b",)}),
        ("+f:a ~f:b", "+f:a -f:b", {"broken": ("f:b",)}),
        ("-f:a +f:b", "-f:a +f:b", {"inherited": ("f:a",)}),
        ("-f:a -f:b", "+f:a -f:b", {"inherited": ("f:b",), "mended": 1}),
        ("+f:a +f:b", "+f:a ~f:b", {"lost": ("f:b",)}),
        ("+f:a ~f:b", "+f:a", {}),
        ("+f:a -f:b", "+f:a", {"lost": ("f:b",), "dropped": ("f:b",), "mended": 1}),
        ("+f:a -f:b", "+f:a ~f:b", {"lost": ("f:b",), "dropped": ("f:b",), "mended": 1}),
        ("+f:a -f:b", "+f:a +f:c", {"lost": ("f:b",), "dropped": ("f:b",), "mended": 1}),
        # Ids that differ from run to run.
        ("+f:a[1] +f:a[2]", "+f:a[3] +f:a[4]", {}),
        ("+f:a[1] -f:a[2]", "-f:a[3] +f:a[4]", {"inherited": ("f:a",)}),
        ("+f:a[1] -f:a[2]", "+f:a[3] +f:a[4]", {"mended": 2}),
        ("+f:a[1] -f:a[2]", "+f:a[3]", {"lost": ("f:a[2]",), "dropped": ("f:a[2]",), "mended": 1}),
        ("+f:a[1] -f:a[2]", "-f:a[3] -f:a[4]", {"inherited": ("f:a",), "broken": ("f:a",)}),
        # Suites that do not load.
        ("+f:a -f:b", "!f", {"broken": ("f",)}),
        ("!f +g:a", "!f +g:a", {"inherited": ("f",)}),
        ("!f +g:a", "+f:a +g:a", {"mended": 2}),
        ("!f +g:a", "+f:a -f:b +g:a", {"inherited": ("f:b",), "mended": 1}),
        ("!f +g:a", "+g:a", {"dropped": ("f",), "mended": 1}),
        ("!f +g:a", "~f:a +g:a", {"dropped": ("f",), "mended": 1}),
        ("!d +g:a", "+d/f:a +g:a", {"mended": 2}),
        ("!.", "!.", {"inherited": (EVERYTHING,)}),
        ("+f:a", "~f:a", {"lost": ("f:a",), "not_run": "no test ran, though some did at the start"}),
    ],
)
def test_a_run_against_its_start(start, now, expected):
    assert compare(run(now), Before(run(start))) == Comparison(**expected)


def test_a_failed_test_fails_the_check_whatever_its_exit_code():
    assert compare(run("-f:a", exit_code=0), Before(run("+f:a"))).broken == ("f:a",)


def test_an_exit_code_that_no_test_explains_is_a_failure_of_its_own():
    assert compare(run("+f:a", exit_code=2), Before(run("+f:a"))).broken == (EXIT,)
    assert compare(run("-f:a", exit_code=-11), Before(run("-f:a"))).inherited == ("f:a", EXIT)
    assert compare(Observed(1), Before(Observed(1))) == Comparison(inherited=(EXIT,))
    assert compare(Observed(1), Before(Observed(0))) == Comparison(broken=(EXIT,))


def test_a_runner_that_finds_no_test_passes_only_if_it_found_none_at_the_start():
    none = run("", exit_code=5, found_none=True)
    assert compare(none, Before(none)) == Comparison()
    assert compare(none, Before(run("+f:a"))).not_run
    assert compare(none, Before()).not_run
    assert compare(Observed(0), Before(run("+f:a"))).not_run


def test_a_failure_is_from_before_only_if_the_last_commit_has_it_too():
    now = run("-f:a -f:b -f:c")
    assert compare(now, Before(now, run("-f:a +f:b"))) == Comparison(broken=("f:b", "f:c"), inherited=("f:a",))
    assert compare(run("+f:a"), Before(run("+f:a"), run("+f:a -f:b"))).dropped == ("f:b",)


def test_with_no_baseline_only_a_known_failure_is_from_before():
    assert compare(run("-f:a -f:b"), Before(), {"f:b"}) == Comparison(broken=("f:a",), inherited=("f:b",))


def test_a_later_baseline_that_cannot_load_a_suite_forgets_nothing_of_it():
    start = updated(run("-f:a +f:b +g:a +g:b"), run("!f +g:a"))
    assert compare(run("+f:b +g:a"), Before(start)).dropped == ("f:a",)
    assert compare(run("+f:a -f:b +g:a"), Before(start)).broken == ("f:b",)


def test_a_name_passes_only_when_all_that_it_stands_for_does():
    names = ["f:a", "f:b", "f:c", "f:gone", "g", "h"]
    assert passing(names, run("+f:a +f:b[1] -f:b[2] ~f:c +g:a !h")) == {"f:a", "g"}
