import sys
from pathlib import Path

from tests.docs.blocks import ROOT, blocks, run_shell
from tests.drawing.svg import elements


def run_python(source):
    Path("example.py").write_text(source, "utf-8")
    return run_shell(f"'{sys.executable}' -B example.py", ".")


def test_the_tutorial_ends_in_its_picture(repo):
    machine, running, proving = blocks("docs/tutorial.md", "python")
    Path("press.py").write_text(machine)
    assert f"# {run_python(running)}" in running
    run_python(proving)
    run_shell(*blocks("docs/tutorial.md", "sh"), repo)
    assert elements(Path("article.svg").read_bytes()) == elements((ROOT / "docs/images/article.svg").read_bytes())

    Path("press.py").write_text(machine.replace("on(Edit, ANY, DRAFT", "on(Edit, ANY, None"))
    assert run_python(proving.replace("assert ", "print(len(").replace(".proved", ".violations[0].trace))")) == "4\n"


def test_the_page_on_machines(cli, repo):
    first, renamed = blocks("docs/machines.md", "toml")
    Path("release.toml").write_text(first)
    assert "release v2 is staged" in run_shell(*blocks("docs/machines.md", "sh"), repo)
    Path("release.toml").write_text(renamed)
    assert cli("machine", "show", "release.toml", "--id", "v2", "--json").json["state"] == "candidate"


def test_the_page_on_statecharts(repo):
    run_python(*blocks("docs/statecharts.md", "python"))
    order = (ROOT / "docs/charts/order.toml").read_text()
    assert blocks("docs/statecharts.md", "toml") == [order]
    Path("order.toml").write_text(order)
    assert "pay -> shipped" in run_shell(*blocks("docs/statecharts.md", "sh"), repo)


def test_the_page_on_adopting(repo):
    assert run_python(*blocks("docs/adopting.md", "python")) == ""


def test_the_page_on_diagrams(repo):
    run_shell("".join(blocks("docs/diagrams.md", "sh")), repo)
    assert elements(Path("history.svg").read_bytes(), "lifeline")
    run_python(*blocks("docs/diagrams.md", "python"))


def test_the_page_on_the_explorer(repo):
    assert [run_python("".join(blocks("docs/explorer.md", "python")))] == blocks("docs/explorer.md", "text")
