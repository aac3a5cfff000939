import pytest

SHOP = {
    "pyproject.toml": '[project]\nname = "my-shop"\n',
    "src/shop.py": "PRICE = 1\n",
    "test_shop.py": "import shop, unittest\nclass Shop(unittest.TestCase):\n    def test_a(self): pass\n",
}


@pytest.fixture
def shop(project):
    project.write(SHOP)
    project.sh("git init -q && git add -A && git commit -qm start")
    return project


def install(shop, distribution, source):
    shop.write(
        {
            "env/site-packages/shop.py": source,
            f"env/site-packages/{distribution}-1.dist-info/METADATA": f"Name: {distribution}\nVersion: 1\n",
            f"env/site-packages/{distribution}-1.dist-info/RECORD": "shop.py,,\n",
        }
    )
    return str(shop.root / "env/site-packages")


@pytest.mark.parametrize("runner", [["pytest"], ["pytest", "-n1"], ["python", "-m", "unittest"]])
@pytest.mark.parametrize("copy", ["git worktree add -q ../other", "git clone -q . ../other"])
def test_another_checkout_is_named(shop, runner, copy):
    shop.sh(copy)
    other = shop.root.parent / "other/src"
    assert f"imported shop from {other}/shop.py" in shop.check(*runner, PYTHONPATH=str(other)).results.fault


def test_a_stale_installed_copy_is_named(shop):
    packages = install(shop, "my_shop", "PRICE = 0\n")
    assert f"imported shop from {packages}/shop.py" in shop.check("pytest", PYTHONPATH=packages).results.fault


@pytest.mark.parametrize(("distribution", "source"), [("my_shop", "PRICE = 1\n"), ("namesake", "PRICE = 0\n")])
def test_an_identical_copy_or_a_dependency_is_no_fault(shop, distribution, source):
    checked = shop.check("pytest", PYTHONPATH=install(shop, distribution, source))
    assert (checked.results.fault, checked.exit_code) == ("", 0)


def test_a_namesake_in_another_repository_is_no_fault(shop):
    shop.sh("git init -q ../other && cp -r src ../other && cd ../other && git add -A && git commit -qm other")
    checked = shop.check("pytest", PYTHONPATH=str(shop.root.parent / "other/src"))
    assert (checked.results.fault, checked.exit_code) == ("", 0)
