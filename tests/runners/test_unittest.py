import pytest

SHOP = """
    import unittest
    class Shop(unittest.TestCase):
        def test_a_fails(self): self.fail()
        def test_passes(self): pass
        @unittest.skip("later")
        def test_skipped(self): pass
        @unittest.expectedFailure
        def test_expected(self): self.fail()
        def test_parts(self):
            for n in range(4):
                with self.subTest(n): self.assertTrue(n % 2)
        def test_inner_run(self):
            unittest.TextTestRunner().run(unittest.FunctionTestCase(self.fail))
    class Till(unittest.TestCase):
        @classmethod
        def setUpClass(cls): raise OSError
        def test_opens(self): pass
"""


def test_each_case_counts_once_and_no_failure_hides_another(project):
    project.write({"tests/__init__.py": "", "tests/test_shop.py": SHOP, "tests/test_broken.py": "import missing"})
    checked = project.check("python", "-m", "unittest", "--failfast")
    assert checked.outcomes == {
        "tests.test_broken": "unloaded",
        "tests.test_shop.Shop.test_a_fails": "failed",
        "tests.test_shop.Shop.test_passes": "passed",
        "tests.test_shop.Shop.test_skipped": "skipped",
        "tests.test_shop.Shop.test_expected": "skipped",
        "tests.test_shop.Shop.test_parts": "failed",
        **{f"tests.test_shop.Shop.test_parts[subtest {n}]": "failed" if n % 2 else "passed" for n in range(1, 5)},
        "tests.test_shop.Shop.test_inner_run": "passed",
        "tests.test_shop.Till.test_opens": "failed",
    }
    assert checked.case("tests.test_shop.Till.test_opens")[3:] == ("tests/test_shop", "tests/test_shop.py")


@pytest.mark.parametrize(("source", "suite"), [("import missing", "tests/test_shop"), ("not Python!", ".")])
def test_a_named_module_that_does_not_load_covers_its_tests(project, source, suite):
    project.write({"tests/__init__.py": "", "tests/test_shop.py": source})
    results = project.check("python", "-m", "unittest", "tests.test_shop.Shop").results
    assert ([(case.outcome, case.suite) for case in results.cases], results.fault) == ([("unloaded", suite)], "")


def test_an_exit_is_a_fault(project):
    project.write({"test_shop.py": SHOP.replace("def test_passes(self): pass", "def test_passes(self): os._exit(0)")})
    project.sh("sed -i 's/import unittest/import os, unittest/' test_shop.py")
    checked = project.check("python", "-m", "unittest")
    assert checked.outcomes["test_shop.Shop.test_passes"] == "failed"
    assert checked.outcomes["test_shop.Till.test_opens"] == "skipped"
    assert checked.results.fault == "unittest ended before it had finished its run"


def test_no_tests_are_found(project):
    assert project.check("python", "-m", "unittest").results.found_none
