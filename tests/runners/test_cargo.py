import pytest

pytestmark = pytest.mark.runners


def crate(name, more=""):
    return f'[package]\nname = "{name}"\nversion = "0.1.0"\nedition = "2021"\n{more}'


WORKSPACE = {
    "Cargo.toml": crate("app", '[workspace]\nmembers = ["money"]\n'),
    "src/main.rs": 'fn main() {}\n#[test] fn fails() { println!("test fake ... ok"); panic!() }',
    "money/Cargo.toml": crate("money-box", '[[test]]\nname = "own"\nharness = false\n'),
    "money/src/lib.rs": "/// ```\n/// money_box::two();\n/// ```\npub fn two() {}\nmod coins;",
    "money/src/coins.rs": '#[test] #[should_panic] fn panics() { panic!() }\n#[test] #[ignore = "slow"] fn later() {}',
    "money/tests/api.rs": '#[test] fn talks() { println!("hello") }\n#[test] fn left_out() {}',
    "money/tests/own.rs": "fn main() {}",
}


@pytest.mark.parametrize("options", [[], ["--nocapture", "--test-threads=1"]])
def test_each_case_counts_once_and_no_failure_hides_another(project, options):
    project.write(WORKSPACE)
    checked = project.check("cargo", "test", "-q", "--workspace", "--", "--skip=left_out", *options)
    assert checked.outcomes == {
        "app::bin/app fails": "failed",
        "money-box coins::panics": "passed",
        "money-box coins::later": "skipped",
        "money-box::api talks": "passed",
        "money-box::api left_out": "skipped",
        "money-box::own": "passed",
        "money-box::doc money/src/lib.rs - two (line 1)": "passed",
    }
    assert checked.case("money-box coins::panics")[3:] == ("money-box/lib", "money/src/coins.rs")
    assert checked.results.cases[-1][2:] == (
        "money-box::doc money/src/lib.rs - two",
        "money-box/doc",
        "money/src/lib.rs",
    )


@pytest.mark.parametrize("threads", ["1", "2"])
def test_an_exit_in_a_test_is_a_failure(project, threads):
    project.write({"Cargo.toml": crate("app"), "src/lib.rs": "#[test] fn a() { std::process::exit(0) }"})
    checked = project.check("sh", "-c", "cargo build && cargo test", RUST_TEST_THREADS=threads)
    assert {"failed", "unloaded"} & set(checked.outcomes.values())
    assert checked.exit_code == 0


def test_no_tests_is_told_from_code_that_does_not_compile(project):
    project.write({"Cargo.toml": crate("app"), "src/lib.rs": ""})
    assert project.check("cargo", "test").results.found_none
    project.write({"src/lib.rs": "not Rust"})
    checked = project.check("cargo", "test")
    assert checked.outcomes == {".": "unloaded"}
    assert "not Rust" in checked.log
