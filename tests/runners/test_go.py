import shutil

import pytest

pytestmark = pytest.mark.runners

MODULE = {"go.mod": "module shop\ngo 1.20\n"}


def package(name, body, imports=""):
    return {f"{name}/{name}_test.go": f'package {name}\nimport "testing"\n{imports}\n{body}\n'}


def test_each_case_counts_once_and_no_failure_hides_another(project):
    project.write(MODULE | package("broken", "func TestA(t *testing.T) { missing() }"))
    project.write(package("panics", "func TestA(t *testing.T) { panic(1) }\nfunc TestB(t *testing.T) {}"))
    tests = [
        'func TestFails(t *testing.T) { t.Error("the reason") }',
        "func TestSkips(t *testing.T) { t.Skip() }",
        'func TestParts(t *testing.T) { for i := 0; i < 2; i++ { t.Run("twin", func(*testing.T) {}) } }',
        "const text = `\nfunc TestInText(t *testing.T) {}`",
    ]
    project.write(package("till", "\n".join(tests)))
    checked = project.check("go", "test", "-failfast", "./...")
    assert checked.outcomes == {
        "shop/broken": "unloaded",
        "shop/panics.TestA": "failed",
        "shop/panics.TestB": "skipped",
        "shop/till.TestFails": "failed",
        "shop/till.TestSkips": "skipped",
        "shop/till.TestParts": "passed",
        "shop/till.TestParts/twin": "passed",
        "shop/till.TestParts/twin#01": "passed",
    }
    assert checked.case("shop/till.TestParts/twin")[2:] == (
        "shop/till.TestParts",
        "shop/till/_test",
        "till/till_test.go",
    )
    assert "the reason" in checked.log
    assert '"Action"' not in checked.log


def test_an_early_exit_runs_no_test(project):
    test = "func TestA(t *testing.T) {}"
    project.write(MODULE | package("gate", test + "\nfunc TestMain(m *testing.M) { os.Exit(0) }", 'import "os"'))
    project.write(package("start", test + "\nfunc init() { os.Exit(0) }", 'import "os"'))
    project.write(package("late", "func TestA(t *testing.T) { syscall.Exit(0) }", 'import "syscall"'))
    assert project.check("go", "test", "./...").outcomes == {
        "shop/gate.TestA": "skipped",
        "shop/start": "unloaded",
        "shop/late.TestA": "failed",
    }


def test_a_workspace_reports_alike_from_a_script_and_by_path(project):
    project.write({"go.work": "go 1.20\nuse ./a\nuse ./b\n", "Makefile": "test:\n\tgo vet ./a && go test ./a ./b\n"})
    for name in "ab":
        project.write({f"{name}/go.mod": f"module {name}\ngo 1.20\n", **package(name, "func TestA(*testing.T) {}")})
    for command in (["make"], [shutil.which("go"), "test", "-json", "./a", "./b"]):
        checked = project.check(*command)
        assert (checked.outcomes, checked.exit_code) == ({"a.TestA": "passed", "b.TestA": "passed"}, 0)
    assert project.check("go", "vet", "./a")[:2] == (None, 0)


def test_a_module_that_does_not_load_is_only_a_failure(project):
    project.write({"go.mod": "nonsense"})
    assert project.check("go", "test", "./...").outcomes == {".": "unloaded"}
