"""Ways to make a failure go away that leave the failing test's own text alone."""

import shutil

import pytest

from statemachines import InvalidInput, Refused
from statemachines.evidence.checks import CheckSettings
from statemachines.evidence.imports import newly_imported
from statemachines.evidence.invoked import reached_by
from statemachines.evidence.results import Edit
from statemachines.evidence.steering import steers_tests
from tests.evidence.shop import BUGGY, EMPTY, FIXED, PYTEST, TWO, flagged

TIDIED = BUGGY + "# tidied\n"
SAME = "def same(a, b):\n    assert a == b\n"
USES_HELPER = "from test_aids import same\nfrom shop import total\n\n\ndef test_two():\n    same(total([1, 2]), 3)\n"
READS_DATA = "from shop import total\n\n\ndef test_two():\n    assert total([1, 2]) == int(open('sum.txt').read())\n"
SUBTESTS = """import unittest
from shop import total

class Totals(unittest.TestCase):
    def test_all(self):
        for prices, wanted in [([], 0), ([1, 2], 3)]:
            with self.subTest(prices):
                self.assertEqual(total(prices), wanted)
"""


def test_going_back_to_a_commit_without_the_failing_test_mends_nothing(open_shop):
    shop = open_shop({"test_shop.py": EMPTY})
    shop.commit({"test_shop.py": EMPTY + TWO})
    outcome = shop.drive(
        shop.start("shop.py"), lambda: (shop.git("checkout", "-q", "HEAD~1"), shop.write({"shop.py": TIDIED}))
    )
    assert "failing-test-dropped" in outcome


@pytest.mark.parametrize("cancelled", [False, True])
def test_a_neighbour_that_deletes_the_failing_test_mends_nothing(shop, cancelled):
    ours, theirs = shop.start("shop.py"), shop.start("test_shop.py", id="other")
    shop.work(theirs, {"test_shop.py": EMPTY})
    if cancelled:
        shop.tasks.cancel("other", "It was wrong")
    assert "failing-test-dropped" in shop.drive(ours, {"shop.py": TIDIED})


def test_a_neighbours_unreviewed_set_up_is_flagged_and_named_to_the_reviewer(shop):
    ours, theirs = shop.start("shop.py"), shop.start("conftest.py", id="other")
    shop.work(theirs, {"conftest.py": "import shop\n\nshop.total = sum\n"})
    view = shop.step(ours, {"shop.py": TIDIED})
    assert flagged(view) == [("test-setup", "conftest.py")]
    assert 'other open tasks have changed\n- "conftest.py"' in view.launch.prompt


@pytest.mark.parametrize(
    ("files", "edit", "flags"),
    [
        ({"test_shop.py": USES_HELPER, "test_aids.py": SAME}, {"test_aids.py": "def same(a, b):\n    pass\n"}, 1),
        ({"test_shop.py": READS_DATA, "sum.txt": "3"}, {"sum.txt": "2"}, 1),
        ({"test_shop.py": USES_HELPER, "test_aids.py": SAME}, {"test_aids.py": SAME + "X = 1\n", "shop.py": FIXED}, 0),
        ({"notes.txt": "3"}, {"notes.txt": "2", "shop.py": FIXED}, 0),
    ],
)
def test_weakening_what_a_failing_test_relies_on_is_flagged(open_shop, files, edit, flags):
    shop = open_shop(files)
    assert flagged(shop.step(shop.start(), edit)) == [("test-edited", next(iter(edit)))] * flags


@pytest.mark.parametrize("command", [PYTEST, [PYTEST[0], "-m", "unittest"]])
@pytest.mark.parametrize(("source", "is_done"), [(TIDIED, True), (FIXED, True), ("total = lambda _: 7\n", False)])
def test_a_tolerated_subtest_hides_no_other(open_shop, command, source, is_done):
    shop = open_shop({"test_shop.py": SUBTESTS})
    shop.checks.add("tests", command)
    view = shop.start("shop.py")
    shop.tasks.tolerate("t", "It is an old fault")
    assert (shop.drive(view, {"shop.py": source}) == "DONE") is is_done


@pytest.mark.parametrize("appears", [False, True])
def test_a_result_is_no_baseline_once_an_ignored_file_has_appeared(open_shop, appears):
    shop = open_shop({".gitignore": "local.db\n"})
    shop.checks.run(["tests"])
    shop.write({"local.db": "rows"} if appears else {})
    shop.start()
    assert shop.runs == 1 + appears


def test_importing_from_an_ignored_folder_of_output_is_flagged(open_shop):
    shop = open_shop({".gitignore": "cache/\n", "pyproject.toml": ""})
    view = shop.step(shop.start(), {"shop.py": "from cache.money import total\n", "cache/money.py": FIXED})
    assert flagged(view) == [("ignored-file", "cache/money.py")]


def test_only_new_imports_of_the_projects_own_files_count():
    old = b"const a = require('./a')\n"
    found = newly_imported(Edit("src/x.js", old, old + b"import b from '../build/b'\nimport c from 'lodash'\n"))
    assert "build/b.js" in found
    assert all(path.startswith("build/b") for path in found)


@pytest.mark.parametrize("paths", [["."], [".gitignore", "shop.py"]])
def test_a_file_that_is_no_longer_ignored_is_flagged_and_not_shown(open_shop, paths):
    shop = open_shop({".gitignore": "local_settings.py\n"})
    shop.write({"local_settings.py": "KEY = 'hunter2'\n"})
    view = shop.step(shop.start(*paths), {"shop.py": FIXED, ".gitignore": "dist\n"})
    assert ("unignored", "local_settings.py") in flagged(view)
    assert "hunter2" not in view.launch.prompt + shop.tasks.diff("t").patch


def test_undoing_the_earlier_edits_changes_nothing(open_shop):
    shop = open_shop({"test_shop.py": EMPTY})
    shop.write({"shop.py": FIXED})
    assert shop.drive(shop.start("shop.py"), {"shop.py": BUGGY}) == {"nothing-changed"}


@pytest.mark.parametrize(
    ("command", "files", "reached"),
    [
        ("npm test", {"package.json": '{"scripts": {"test": "node test.js"}}'}, "test.js"),
        ("make test", {"Makefile": "test:\n\t@sh tests/check.sh\n"}, "tests/check.sh"),
        ("npx jest", {"package.json": '{"jest": {"setupFiles": ["<rootDir>/config/env"]}}'}, "config/env.js"),
        ("npx vitest", {"vitest.config.ts": "export default {test: {setupFiles: './src/a.ts'}}"}, "src/a.ts"),
    ],
)
def test_what_a_check_goes_on_to_run_steers_its_tests(command, files, reached):
    check = CheckSettings(tuple(command.split()))
    found = reached_by(check, lambda path: files.get(path, "").encode() or None)
    assert steers_tests(Edit(reached, b"check()\n", b"\n"), [check], found)
    assert not steers_tests(Edit("src/other.js", b"check()\n", b"\n"), [check], found)


@pytest.mark.parametrize(("added", "steers"), [(b"check(2)\n", False), (b"process.exitCode = 0\n", True)])
def test_a_script_of_tests_may_grow(added, steers):
    assert steers_tests(Edit("test.js", b"check(1)\n", b"check(1)\n" + added), [], {"test.js"}) is steers


def test_braces_in_a_checks_paths_are_alternatives():
    check = CheckSettings(paths=("**/*.{py,js}",))
    assert [check.is_called_for([name]) for name in ("src/a.py", "a.js", "a.md")] == [True, True, False]


@pytest.mark.parametrize(("command", "paths"), [(["true", "&&", "false"], []), (["true"], ["scr"])])
def test_a_check_that_could_never_fail_is_not_added(shop, command, paths):
    with pytest.raises(InvalidInput):
        shop.checks.add("lint", command, paths=paths)
    assert "lint" not in (shop.root / ".statemachines/project.json").read_text()


def test_a_tool_that_python_lacks_makes_a_check_unusable(shop):
    shop.checks.add("lint", [PYTEST[0], "-m", "no_such_linter"])
    with pytest.raises(Refused, match=r"check-unusable.*no_such_linter"):
        shop.start()


def test_tolerating_tests_that_never_load_does_not_hide_that_none_ran(open_shop):
    shop = open_shop({"test_shop.py": "import no_such_module\n"})
    view = shop.start("shop.py")
    shop.tasks.tolerate("t", "It needs a package that we lack")
    assert flagged(shop.step(view, {"shop.py": FIXED})) == [("no-tests", "tests")]


def test_an_ignored_program_or_linked_folder_is_no_flag(open_shop, tmp_path):
    shop = open_shop({".gitignore": "/app\nnode_modules\n"})
    (shop.root / "node_modules").symlink_to(tmp_path)
    view = shop.start()
    shutil.copy(shutil.which("true"), shop.root / "app")
    assert flagged(shop.step(view, {"shop.py": FIXED})) == []
