import sys

import pytest

from statemachines.evidence.results import Case, Outcome, Results

ONE = {"test_one.py": "def test_one(): pass\n"}
ONE_PASSED = {"test_one.py::test_one": "passed"}
MIXED = {
    "tests/test_broken.py": "import missing\n",
    "tests/test_shop.py": """
        import pytest
        @pytest.fixture
        def bad_teardown():
            yield
            raise OSError
        def test_fails(): assert False
        @pytest.mark.parametrize("n", [1, __file__], ids=str)
        def test_each(n): pass
        @pytest.mark.skip
        def test_skipped(): pass
        @pytest.mark.xfail
        def test_expected(): assert False
        def test_teardown(bad_teardown): pass
        def test_setup(missing): pass
        def test_left_out(): pass
        def test_parts(subtests):
            for n in range(3):
                with subtests.test(n=n): assert n != 1
    """,
}


@pytest.mark.parametrize("workers", [[], ["-n2"]])
def test_each_case_counts_once_and_no_failure_hides_another(project, workers):
    project.write(MIXED)
    checked = project.check("python", "-m", "pytest", "-x", "-k", "not left_out", *workers)
    assert checked.outcomes == {
        "tests/test_broken.py": "unloaded",
        "tests/test_shop.py::test_fails": "failed",
        "tests/test_shop.py::test_each[1]": "passed",
        "tests/test_shop.py::test_each[tests/test_shop.py]": "passed",
        "tests/test_shop.py::test_skipped": "skipped",
        "tests/test_shop.py::test_expected": "skipped",
        "tests/test_shop.py::test_teardown": "failed",
        "tests/test_shop.py::test_setup": "failed",
        "tests/test_shop.py::test_left_out": "skipped",
        "tests/test_shop.py::test_parts": "failed",
        "tests/test_shop.py::test_parts[subtest 1]": "passed",
        "tests/test_shop.py::test_parts[subtest 2]": "failed",
        "tests/test_shop.py::test_parts[subtest 3]": "passed",
    }
    file = "tests/test_shop.py"
    assert checked.case(f"{file}::test_each[1]")[2:] == (f"{file}::test_each", file, file)
    assert (checked.results.fault, checked.exit_code) == ("", 1)


@pytest.mark.parametrize(
    "script",
    [
        "pytest -q && true",
        "PYTHONPATH=. pytest",
        "pytest -k nothing; pytest",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 pytest",
    ],
)
def test_it_reports_from_a_script(project, script):
    project.write(ONE)
    checked = project.check("sh", "-c", script)
    assert (checked.outcomes, checked.exit_code) == (ONE_PASSED, 0)


def test_ids_start_at_the_checkout(project):
    project.write({"api/pytest.ini": "", "api/test_one.py": ONE["test_one.py"]})
    assert project.check("pytest", cwd="api").outcomes == {"api/test_one.py::test_one": "passed"}


def test_tests_that_are_only_collected_are_skipped(project):
    project.write(ONE)
    assert project.check("pytest", "--collect-only").outcomes == {"test_one.py::test_one": "skipped"}


@pytest.mark.parametrize("leave", ["os._exit(0)", "pytest.exit('bye', 0)"])
def test_an_exit_fails_the_running_test_and_skips_the_rest(project, leave):
    project.write({"test_a.py": f"import os, pytest\ndef test_a(): pass\ndef test_b(): {leave}\ndef test_c(): pass\n"})
    checked = project.check("pytest")
    assert list(checked.outcomes.values()) == ["passed", "failed", "skipped"]
    assert (checked.results.fault, checked.exit_code) == ("pytest ended before it had finished its run", 0)


@pytest.mark.parametrize("file", ["conftest.py", "test_a.py"])
@pytest.mark.parametrize("leave", ["os._exit(0)", "sys.exit(0)"])
def test_an_exit_while_loading_is_a_failure(project, file, leave):
    project.write({**ONE, file: f"import os, sys\n{leave}\n"})
    assert "unloaded" in project.check("pytest").outcomes.values()


def test_a_broken_root_conftest_is_only_a_failure(project):
    project.write({**ONE, "conftest.py": "import missing\n"})
    assert project.check("pytest").results == Results((Case(".", Outcome.UNLOADED, ".", "."),))


def test_no_tests_is_told_from_a_runner_that_cannot_start(project):
    assert project.check("pytest").results == Results(found_none=True)
    assert "unrecognized arguments: --nonsense" in project.check("pytest", "--nonsense").results.fault
    project.sh(f"{sys.executable} -m venv --without-pip bare")
    missing = project.check("bare/bin/python", "-m", "pytest")
    assert missing.results == Results(fault="pytest did not start, or left no report")


@pytest.mark.parametrize("command", [["true"], ["python", "-c", "import unittest, pytest"], ["pytest", "--help"]])
def test_a_check_that_runs_no_tests_has_no_results(project, command):
    assert project.check(*command)[:2] == (None, 0)


@pytest.mark.parametrize("workers", [[], ["-n1"]])
def test_runs_that_the_tests_make_are_not_counted(project, workers):
    test = """
        import os
        def test_one(pytester):
            assert "node_modules" not in os.environ.get("PYTHONPATH", "") + os.environ.get("NODE_OPTIONS", "")
            pytester.makepyfile(test_inner="def test_a(): assert False\\ndef test_b(): pass")
            pytester.runpytest_inprocess("-x").assert_outcomes(failed=1)
            pytester.runpytest_subprocess("-x").assert_outcomes(failed=1)
    """
    project.write({"test_one.py": test})
    assert project.check("pytest", "-p", "pytester", *workers).outcomes == ONE_PASSED


def test_the_project_keeps_its_own_report_and_sitecustomize(project):
    project.write(
        {"site/sitecustomize.py": "MINE = 1", "test_one.py": "def test_one(): from sitecustomize import MINE"}
    )
    checked = project.check("pytest", "--junitxml=mine.xml", PYTHONPATH=str(project.root / "site"))
    assert checked.outcomes == ONE_PASSED
    assert 'name="test_one"' in (project.root / "mine.xml").read_text()


@pytest.mark.runners
def test_a_test_that_passes_when_rerun_counts_once(project):
    project.write({"test_one.py": "tries = []\ndef test_one():\n    tries.append(1)\n    assert len(tries) == 2\n"})
    assert project.check("pytest", "--reruns=2").outcomes == ONE_PASSED


@pytest.mark.runners
def test_the_reporter_does_not_lower_coverage(project):
    project.write(ONE)
    checked = project.check("sh", "-c", "coverage run -m pytest && coverage report --fail-under=100")
    assert (checked.outcomes, checked.exit_code) == (ONE_PASSED, 0)


@pytest.mark.runners
@pytest.mark.parametrize("command", ["uv run --no-project pytest", "poetry run pytest", "make test", "tox"])
def test_it_reports_through_a_launcher(project, command):
    project.write(
        {
            **ONE,
            "pyproject.toml": "[tool.poetry]\npackage-mode = false\n",
            "poetry.toml": "[virtualenvs]\ncreate = false\n",
            "Makefile": "test:\n\tPYTHONPATH=. python -m pytest\n",
            "tox.ini": f"[testenv]\nskip_install = true\nallowlist_externals=*\ncommands = {sys.executable} -m pytest",
        }
    )
    checked = project.check(*command.split())
    assert (checked.outcomes, checked.exit_code) == (ONE_PASSED, 0)
