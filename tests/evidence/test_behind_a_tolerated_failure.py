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
