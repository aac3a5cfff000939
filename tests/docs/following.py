"""Follows a page as a reader does: saves and edits its files, types its commands, and compares the output."""

import re
from pathlib import Path

from tests.docs.blocks import ROOT, run_shell

BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"# ([\w-]+\.(?:py|toml))\n")
COMMAND = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
TIME = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d")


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
            for command, shown in COMMAND.findall(text):
                yield command, shown, run_shell(f"{exports}{command} 2>&1 || [ $? = 1 ]", ".")  # 1 is a refusal
                exports += f"{command}\n" if command.startswith("export ") else ""


def follow(page):
    """Work in the current folder, where a block that starts with `# name.py` or `# name.toml` is saved."""
    commands = [*session(page)]
    assert commands
    for command, shown, printed in commands:
        assert TIME.sub("TIME", printed) == TIME.sub("TIME", shown), command
