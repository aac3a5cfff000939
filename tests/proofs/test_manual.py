import re

import pytest

from tests.docs.blocks import blocks, run_shell


def test_the_pages_commands_and_its_ci_job_run(author):
    base = author.git("rev-parse", "HEAD").strip()
    author.finish(id="total")
    (script,) = blocks("docs/proofs.md", "sh")
    assert "is proven" in run_shell(script, author.root)

    (job,) = blocks("docs/proofs.md", "yaml")
    _installing, *steps = re.findall(r"- run: (.*)", job)
    ci = "\n".join(['cd "$(mktemp -dp ..)" && git clone -q ../repo .', f"BASE={base}", *steps])
    assert "ran just now" in run_shell(ci, author.root)
    author.commit({"notes.txt": "unproven\n"})
    with pytest.raises(AssertionError, match="proof-missing"):
        run_shell(ci, author.root)
