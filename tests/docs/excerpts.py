"""Holds the output that the manual shows, which is shortened, to the real output."""

import re

from tests.docs.blocks import ROOT, run_shell

_NEXT_BLOCK = "=== next block ==="


def assert_excerpt(shown, output):
    """Each line that is shown ends a line of the output, in the same order."""
    lines = iter(output.splitlines())
    for wanted in shown.splitlines():
        assert wanted == "..." or any(line.endswith(wanted) for line in lines), f"{wanted!r} is not in:\n{output}"


def follow(page, cwd):
    """Run a page's `sh` blocks in one shell. A `text` block straight after one is an excerpt of its output."""
    text = (ROOT / page).read_text(encoding="utf-8")
    steps = re.findall(r"^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```$)?", text, re.MULTILINE | re.DOTALL)
    output = run_shell(f"echo '{_NEXT_BLOCK}'\n".join(script for script, _ in steps), cwd)
    for (_, shown), printed in zip(steps, output.split(_NEXT_BLOCK), strict=True):
        assert_excerpt(shown, printed)
    return output
