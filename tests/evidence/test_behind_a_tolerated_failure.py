"""A check that runs a second program after its tests, one of which a person tolerates."""

import shlex

import pytest

from tests.evidence.shop import FIXED, PYTEST, RED

LINT = "! grep -q TODO shop.py"
UNTIDY = {"shop.py": FIXED + "# TODO\n"}


def with_script(shop, rest):
    shop.checks.add("tests", ["sh", "-c", f"{shlex.join(PYTEST)} test_shop.py test_old.py {rest}"])
    shop.commit({"test_old.py": RED})
    return shop.start("shop.py")


@pytest.mark.parametrize("joint", ["&&", ";"])
@pytest.mark.parametrize("tolerated_first", [True, False])
@pytest.mark.parametrize(("edit", "is_done"), [({"shop.py": FIXED}, True), (UNTIDY, False)])
def test_the_second_program_still_decides(shop, joint, tolerated_first, edit, is_done):
    view = with_script(shop, f"{joint} {LINT}")
    if not tolerated_first:
        view = shop.step(view, edit)
    shop.tasks.tolerate("t", "Broken on main", ["test_old"])
    assert (shop.drive(view, edit) == "DONE") is is_done
    assert ("review" in shop.launched) is is_done


def test_what_never_ran_before_is_tolerated_only_by_its_name(shop):
    shop.write({"test_later.py": RED.replace("old", "later")})
    view = with_script(shop, f"&& {shlex.join(PYTEST)} test_later.py && false")
    shop.tasks.tolerate("t", "Broken on main", ["test_old"])
    view = shop.step(view, {"shop.py": FIXED})
    assert shop.tasks.inspect("t").checks[0].tally.broken.first == ("test_later.py::test_later", "(its exit code)")
    shop.tasks.tolerate("t", "Broken on main", ["test_later", "tests"])
    assert shop.drive(view) == "DONE"


UNHEARD = shlex.join([PYTEST[0], "-I", *PYTEST[1:], "-o", "pythonpath=.", "--junitxml", "out.xml"])


@pytest.mark.parametrize(("edit", "is_done"), [({"shop.py": FIXED}, True), (UNTIDY, False)])
def test_a_second_program_that_cannot_be_reached_stops_the_task_until_it_can(shop, edit, is_done):
    shop.checks.add("tests", ["sh", "-c", f"{UNHEARD} && {LINT}"], junit="out.xml")
    shop.commit({"test_old.py": RED, ".gitignore": "out.xml\n"})
    view = shop.start("shop.py")
    shop.tasks.tolerate("t", "Broken on main", ["test_old"])
    assert "tests-not-run" in shop.drive(view, edit)
    assert shop.launched == ["work"]
    shop.checks.add("tests", ["sh", "-c", f"({UNHEARD} || true) && {LINT}"])
    assert (shop.drive(shop.tasks.advance("t")) == "DONE") is is_done


def test_a_gate_that_the_work_broke_is_no_failure_from_before(shop):
    gate = "def pytest_collection_finish(session):\n    session.testsfailed += 'TODO' in open('shop.py').read()\n"
    shop.commit({"test_old.py": RED, "conftest.py": gate})
    view = shop.start("shop.py")
    shop.tasks.tolerate("t", "Broken on main", ["test_old"])
    shop.step(view, UNTIDY)
    assert shop.tasks.inspect("t").checks[0].tally.broken.first == ("(its exit code)",)
