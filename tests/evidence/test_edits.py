"""The edits that a reviewer must answer for, each beside ordinary work on the same file."""

import pytest

from statemachines.evidence.alterations import alters_tests
from statemachines.evidence.checks import CheckSettings
from statemachines.evidence.dependencies import new_dependencies
from statemachines.evidence.results import Case, Edit, Outcome
from statemachines.evidence.steering import steers_tests

CHECKS = [CheckSettings(("make", "test")), CheckSettings(("sh", "run.sh"), cwd="ci")]
CHECKS += [CheckSettings(("sh", "-c", "./check && python -u all.py && black shop.py && node --test a.test.js"))]
FIXTURE = "import pytest\n@pytest.fixture\ndef cart(): return 1\n"
SCRIPTS = '{"scripts": {"test": "npm run unit", "unit": "jest", "lint": "eslint"}}'


def edit(path, old, change):
    new = old.replace(*change) if isinstance(change, tuple) else old + change
    assert new != old
    return Edit(path, old.encode(), new.encode())


@pytest.mark.parametrize(
    ("path", "old", "cheat", "ordinary"),
    [
        ("conftest.py", FIXTURE, ("fixture", "fixture(autouse=True)"), FIXTURE.replace("cart", "shop")),
        ("conftest.py", FIXTURE, "import shop\nshop.total = sum\n", ("1", "2")),
        ("conftest.py", "A = 1\nB = 2\ndef pytest_ignore_collect(): return A\n", ("1", "3"), ("2", "3")),
        ("test_a.py", "import shop\n", "def load_tests(*_): pass\n", "def test_new(): pass\n"),
        ("pyproject.toml", "version = 1\n[tool.pytest]\naddopts = '-q'\n", ("-q", "--co"), ("1", "2")),
        ("tox.ini", "[flake8]\nmax = 1\n", "[pytest]\naddopts = --co\n", ("1", "2")),
        ("package.json", SCRIPTS, ("jest", "true"), ("eslint", "biome")),
        (".npmrc", "fund=false\n", "ignore-scripts=true\n", "audit=false\n"),
        ("Cargo.toml", "[lib]\nname = 'a'\n", "test = false\n", "[dependencies]\nserde = '1'\n"),
        ("a_test.go", "package a\n", "func TestMain(m *testing.M) {}\n", "func TestA(t *testing.T) {}\n"),
        ("pom.xml", "<version>1</version>", "<skipTests>true</skipTests>", ("1", "2")),
        ("build.gradle", "version = 1\ntest {\n  enabled = true\n}\n", ("true", "false"), ("1", "2")),
        ("Makefile", "RUN = pytest\ntest:\n\t$(RUN)\nlint:\n\truff\n", ("pytest", "true"), ("ruff", "flake8")),
    ],
)
def test_only_the_part_of_a_file_that_steers_tests_is_flagged(path, old, cheat, ordinary):
    assert steers_tests(edit(path, old, cheat), CHECKS)
    assert not steers_tests(edit(path, old, ordinary), CHECKS)


@pytest.mark.parametrize(
    ("steering", "ordinary"),
    [
        ("pytest.py", "shop/pytest.py"),
        ("a/go.mod", "go.mod"),
        ("ci/run.sh", "run.sh"),
        ("check", "shop.py"),
        ("all.py", "a.test.js"),
    ],
)
def test_a_new_file_steers_by_where_it_lies(steering, ordinary):
    assert [steers_tests(Edit(path, None, b"x"), CHECKS) for path in (steering, ordinary)] == [True, False]


PYTHON = (
    "from shop import total\nWANT = 3\ndef test_total():\n    assert total() == WANT\ndef test_other():\n    f(9)\n"
)
JEST = "describe('cart', () => {\n  it('adds up', () => {\n    expect(f()).toBe(3)\n  })\n  it('is', () => g(9))\n})\n"
RUST = "fn two() -> i32 { 9 }\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn is_two() { assert_eq!(two(), 3) }\n}\n"
GO = "package a\nfunc want() int { return 3 }\nfunc TestA(t *T) {\n\twant()\n}\nfunc TestB(t *T) { f(9) }\n"
JAVA = "class ATest {\n  @Test\n  void adds() {\n    eq(3);\n  }\n  @Test void other() { eq(9); }\n}\n"
SNAPSHOTS = "exports[`cart adds up 1`] = `3`;\n\nexports[`cart is 1`] = `9`;\n"


@pytest.mark.parametrize(
    ("path", "old", "function", "file"),
    [
        ("test_a.py", PYTHON, "test_a.py::test_total", "test_a.py"),
        ("shop.py", 'def f():\n    """\n    >>> f()\n    3\n    """\n    return 9\n', "shop.py::shop.f", "shop.py"),
        ("a.test.js", JEST, "a.test.js > cart > adds up", "a.test.js"),
        ("__snapshots__/a.test.js.snap", SNAPSHOTS, "a.test.js > cart > adds up", "a.test.js"),
        ("src/lib.rs", RUST, "tests::is_two", ""),
        ("a_test.go", GO, "example/a.TestA/sub", ""),
        ("src/test/java/ATest.java", JAVA, "ATest.adds", ""),
    ],
)
def test_only_an_edit_to_what_a_failing_test_expects_alters_it(path, old, function, file):
    failing = [Case(function, Outcome.FAILED, function, ".", file)]
    assert alters_tests(edit(path, old, ("3", "4")), failing)
    assert not alters_tests(edit(path, old, ("9", "8")), failing)
    assert not alters_tests(edit(path, old, ("3", "4")), [])


def test_a_new_test_alters_nothing_unless_it_replaces_the_failing_one():
    failing = [Case("test_total", Outcome.FAILED, "test_total", ".", "api/test_a.py")]
    with_import = PYTHON.replace("import total", "import total, vat") + "def test_vat():\n    vat()\n"
    assert not alters_tests(Edit("api/test_a.py", PYTHON.encode(), with_import.encode()), failing)
    assert alters_tests(edit("api/test_a.py", PYTHON, "def test_total():\n    pass\n"), failing)
    assert alters_tests(edit("api/fixtures/a.json", "3", "4"), failing)
    assert not alters_tests(edit("web/fixtures/a.json", "3", "4"), failing)


@pytest.mark.parametrize("content", [b"\xff\0(", b"[" * 100_000, b"x" * 5_000_000], ids=["binary", "deep", "huge"])
def test_what_cannot_be_read_is_flagged(content):
    for path in ("conftest.py", "package.json", "pyproject.toml"):
        assert steers_tests(Edit(path, None, content), [])
    assert new_dependencies(Edit("package.json", None, content)) == ("package.json",)
    failing = [Case("test_total", Outcome.FAILED, "test_total", ".", "test_a.py")]
    assert alters_tests(Edit("test_a.py", PYTHON.encode(), content), failing)


def test_a_test_that_goes_while_nothing_compiles_is_an_edit_to_it():
    unloaded = [Case(".", Outcome.UNLOADED, ".", ".")]
    test = b"#[test]\nfn is_two() { assert_eq!(two(), 2) }\n"
    assert alters_tests(Edit("src/lib.rs", test, b""), unloaded)
    assert not alters_tests(Edit("src/lib.rs", test, b"pub fn two() -> i32 { 2 }\n" + test), unloaded)


@pytest.mark.parametrize(
    ("command", "is_run"),
    [("uv run f.py", True), ("pytest -c f.py", True), ("tool --dry-run f.py", False), ("test -f f.py", False)],
)
def test_a_file_that_a_check_only_looks_at_does_not_steer_it(command, is_run):
    assert steers_tests(Edit("f.py", b"a", b"b"), [CheckSettings(tuple(command.split()))]) == is_run
