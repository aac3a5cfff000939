import shutil
import sys
from pathlib import Path

from tests.docs.blocks import ROOT, blocks, run_shell
from tests.docs.transcripts import follow
from tests.drawing.svg import elements

ORDER = ROOT / "docs/charts/order.toml"


def run_python(source):
    Path("example.py").write_text(source, "utf-8")
    return run_shell(f"'{sys.executable}' -B example.py", ".")


def test_the_tutorial_ends_in_its_picture(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    follow("docs/tutorial.md")
    assert elements(Path("article.svg").read_bytes()) == elements((ROOT / "docs/images/article.svg").read_bytes())


def test_the_page_on_machines(cli, repo):
    follow("docs/machines.md")
    assert cli("machine", "show", "release-2.toml", "--id", "v2", "--json").json["state"] == "candidate"


def test_the_page_on_statecharts(repo):
    run_python(*blocks("docs/statecharts.md", "python"))
    assert blocks("docs/statecharts.md", "toml") == [ORDER.read_text()]
    shutil.copy(ORDER, repo)
    follow("docs/statecharts.md")


def test_the_page_on_adopting(repo):
    assert run_python(*blocks("docs/adopting.md", "python")) == ""


def test_the_page_on_diagrams(repo):
    run_shell("".join(blocks("docs/diagrams.md", "sh")), repo)
    assert elements(Path("history.svg").read_bytes(), "lifeline")
    run_python(*blocks("docs/diagrams.md", "python"))


def test_the_page_on_the_explorer(repo):
    assert [run_python("".join(blocks("docs/explorer.md", "python")))] == blocks("docs/explorer.md", "text")
    shutil.copy(ORDER, repo)
    follow("docs/explorer.md")
