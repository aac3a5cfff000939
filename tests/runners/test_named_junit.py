from statemachines.evidence.results import Case, Outcome, Results

REPORT = """
    <testsuites><testsuite name="Shop" tests="5">
      <testcase classname="Shop" name="adds[1]" file="shop_test.cc"/>
      <testcase classname="Shop" name="DISABLED_pays" status="notrun"/>
      <testcase classname="Shop" name="fails"><failure/><failure/></testcase>
      <testcase classname="Shop" name="twin"/>
      <testcase classname="Shop" name="twin"><error/></testcase>
    </testsuite></testsuites>
"""


def test_only_the_files_that_this_run_wrote_are_read(project):
    project.write({"report": REPORT, "out/stale.xml": '<testsuite><testcase name="old"/></testsuite>'})
    checked = project.check("cp", "report", "out/new.xml", junit="**/*.xml")
    assert checked.outcomes == {
        "Shop.adds[1]": "passed",
        "Shop.DISABLED_pays": "skipped",
        "Shop.fails": "failed",
        "Shop.twin": "passed",
        "Shop.twin #2": "failed",
    }
    assert checked.case("Shop.adds[1]")[2:] == ("Shop.adds", "shop_test.cc", "shop_test.cc")


def test_a_missing_file_is_a_failure_or_a_fault_by_the_exit_code(project):
    project.write({"out.xml": REPORT})
    assert project.check("false", junit="out.xml").results == Results((Case(".", Outcome.UNLOADED, ".", "."),))
    assert project.check("true", junit="out.xml").results == Results(fault="this run did not write out.xml")


def test_a_file_that_was_cut_short_is_a_fault(project):
    checked = project.check("sh", "-c", "echo '<testsuite><testcase' > out.xml", junit="out.xml")
    assert checked.results.fault.startswith("out.xml cannot be read as JUnit XML")


def test_a_failure_outside_any_case_is_not_lost(project):
    project.write({"report": '<testsuite tests="1" errors="1"><testcase name="a"/></testsuite>'})
    assert project.check("cp", "report", "out.xml", junit="out.xml").outcomes == {"a": "passed", ".": "unloaded"}


def test_a_known_runner_is_not_counted_twice(project):
    project.write({"test_a.py": "def test_a(): pass", "test_b.py": "import missing"})
    checked = project.check("pytest", "--junitxml=out.xml", junit="out.xml")
    assert checked.outcomes == {"test_a.test_a": "passed", "test_b": "unloaded"}
