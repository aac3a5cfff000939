import pytest

from tests.purity import PURE, impurities, report


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("open('notes')", "open"),
        ("def rule(path): return path.read_text()", "read_text"),
        ("def rule(path): return path.exists()", "exists"),
        ("from pathlib import Path, PurePath", "Path"),
        ("import os.path", "os.path"),
        ("def rule():\n    from time import time", "time"),
        ("datetime.now()", "now"),
    ],
)
def test_what_reaches_outside_is_found(source, name):
    assert [found for _, found in impurities(source)] == [name]


def test_pure_paths_and_text_pass():
    assert not list(impurities("from pathlib import PurePath; PurePath('a').with_suffix('.b').name.replace('a', 'b')"))


@pytest.mark.parametrize("package", PURE)
def test_each_pure_package_is_searched(tmp_path, package):
    (folder := tmp_path / "statemachines" / package / "inner").mkdir(parents=True)
    (folder / "rule.py").write_text("\nopen('notes')")
    assert report(tmp_path).startswith(f"statemachines/{package}/inner/rule.py:2: open is not pure")
