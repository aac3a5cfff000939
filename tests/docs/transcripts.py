"""Follows a page as a reader does, and compares the output that it shows with what its commands print."""

import re
from pathlib import Path

from tests.docs.blocks import ROOT, blocks, run_shell

BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"# ([\w-]+\.(?:py|toml))\n")
COMMAND = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
TIME = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d")
NEXT_BLOCK = "=== next block ==="


def steady(text):
    """Without what differs between two runs: times, folders, hashes, and the random part of a dispatch's id."""
    text = re.sub(r"/\S*/(\w+\.worktrees/)", r"\1", TIME.sub("TIME", text))
    return re.sub(r"\b[0-9a-f]{8,}\b|(?<=\d-)[0-9a-f]{4}\b", "ID", text)


def shown(page):
    return [steady(block) for block in blocks(page, "text")]


def assert_excerpt(excerpt, output):
    """Each line of the excerpt ends a line of the output, in the same order."""
    lines = iter(output.splitlines())
    for wanted in excerpt.splitlines():
        assert wanted == "..." or any(line.endswith(wanted) for line in lines), f"{wanted!r} is not in:\n{output}"


def follow_scripts(page, cwd):
    """Run a page's `sh` blocks in one shell. A `text` block straight after one is an excerpt of its output."""
    text = (ROOT / page).read_text(encoding="utf-8")
    steps = re.findall(r"^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```$)?", text, re.MULTILINE | re.DOTALL)
    output = run_shell(f"echo '{NEXT_BLOCK}'\n".join(script for script, _ in steps), cwd)
    for (_, excerpt), printed in zip(steps, output.split(NEXT_BLOCK), strict=True):
        assert_excerpt(excerpt, printed)
    return output


def edit(diff):
    header, *lines = diff.splitlines(keepends=True)
    file = Path(header.removeprefix("--- ").strip())
    old, new = ("".join(line[1:] for line in lines if line[0] in kept) for kept in (" -", " +"))
    assert file.read_text("utf-8").count(old) == 1
    file.write_text(file.read_text("utf-8").replace(old, new), "utf-8")


def session(page):
    """Each command of the `console` blocks, with the output that is shown and the output that it prints."""
    exports = "export PYTHONDONTWRITEBYTECODE=1\n"
    for language, text in BLOCK.findall((ROOT / page).read_text(encoding="utf-8")):
        if name := FILE_NAME.match(text):
            Path(name[1]).write_text(text, "utf-8")
        elif language == "diff":
            edit(text)
        elif language == "console":
            for command, output in COMMAND.findall(text):
                yield command, output, run_shell(f"{exports}{command} 2>&1 || [ $? = 1 ]", ".")  # 1 is a refusal
                exports += f"{command}\n" if command.startswith("export ") else ""


def follow(page):
    """Work in the current folder, where a block that starts with `# name.py` or `# name.toml` is saved."""
    commands = [*session(page)]
    assert commands
    for command, output, printed in commands:
        assert steady(printed) == steady(output), command
