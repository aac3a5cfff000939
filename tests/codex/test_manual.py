"""The first plan of docs/codex.md, from its dry run to its close, with the real Codex."""

import re
import shlex
import subprocess

import pytest

from tests.codex.rig import does
from tests.docs.blocks import blocks
from tests.docs.transcripts import assert_excerpt

pytestmark = pytest.mark.clients

PAGE = "docs/codex.md"
FILES = {
    "src/cli.py": 'FLAG = "--dry"\nHELP = "--dry: rehearse"\n',
    "tests/test_cli.py": "def test_flag():\n    assert '\"--dry\"' in open('src/cli.py').read()\n",
    "README.md": "Try --dry first.\n",
    ".gitignore": "__pycache__/\n",
}
RENAME = "s/--dry/--dry-run/"


def test_the_first_plan_prints_what_the_manual_shows(rig):
    rig.commit(FILES)
    rig.write("plan.toml", blocks(PAGE, "toml")[0])
    rig.model.on(
        "work",
        does(f"sed -i 1,2{RENAME} tests/*.py; sed -i 1{RENAME} src/cli.py", summary="The parser now takes --dry-run."),
        does(f"sed -i 2{RENAME} src/cli.py", summary="I updated the help text."),
        does("", status="blocked", summary="The README also mentions --dry.", needs=["README.md"]),
        does(f"sed -i {RENAME} docs/cli.md README.md"),
    )
    rig.model.on(
        "review",
        lambda message: [message.review(acceptanceBlockers=["the help text still says --dry"])],
        lambda message: [message.review(summary="Both the flag and its help are right.")],
    )

    exit_codes = []
    for step in re.split(r"^\$ ", "".join(blocks(PAGE, "console")), flags=re.MULTILINE)[1:]:
        command, shown = step.split("\n", 1)
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        done = subprocess.run(shlex.split(command), cwd=rig.root, env=rig.env, encoding="utf-8", **streams)
        assert_excerpt(shown, done.stdout)
        exit_codes.append(done.returncode)

    assert exit_codes == [0, 1, 0, 0]
    assert rig.read("README.md") == "Try --dry-run first.\n"
    rig.assert_safe()
