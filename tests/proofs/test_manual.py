import re

import pytest

from tests.docs.blocks import blocks, run_shell
from tests.tasks.team import GOOD


def test_the_pages_commands_and_its_ci_job_run(author):
    base = author.git("rev-parse", "HEAD").strip()
    author.finish(id="total", objective="Count the first price")
    (script,) = blocks("docs/proofs.md", "sh")
    (shown,) = blocks("docs/proofs.md", "text")
    varying = re.compile(r"^\w{12}|(?<=tests: ).*|\(.*\)", re.MULTILINE)
    assert varying.sub("", run_shell(script, author.root)).endswith(varying.sub("", shown))

    (job,) = blocks("docs/proofs.md", "yaml")
    _installing, *steps = re.findall(r"- run: (.*)", job)
    ci = "\n".join(['cd "$(mktemp -dp ..)" && git clone -q ../repo .', f"BASE={base}", *steps])
    assert "ran just now" in run_shell(ci, author.root)
    author.commit({"notes.txt": "unproven\n"})
    with pytest.raises(AssertionError, match="proof-missing"):
        run_shell(ci, author.root)


def test_an_edit_after_done_is_named_and_not_committed(author):
    author.finish()
    author.write("src/app.py", GOOD + "# one more thing\n")
    author.commit({"notes.txt": "by hand\n"})
    assert author.tasks.commit("t").edited_since == ("src/app.py",)
    assert author.git("show", "HEAD:src/app.py") == GOOD
