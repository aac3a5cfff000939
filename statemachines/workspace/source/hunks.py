"""Which lines differ, and which files were renamed. Git works both out, on copies, blind to the user's settings."""

import os
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from statemachines.workspace.source import git

_FILE = re.compile(rb"^diff --git a/old/(\d+) b/new/\d+\n(?:[^@\n].*\n)*", re.MULTILINE)
_HUNK = re.compile(rb"^(@@ [-+,\d ]+ @@).*\n", re.MULTILINE)


def hunks_of(pairs: list[tuple[bytes, bytes]]) -> list[bytes]:
    """The hunks that turn each old text into the new one."""
    edited = {str(n): pair for n, pair in enumerate(pairs) if all(pair) and pair[0] != pair[1]}
    old, new = ({name: pair[side] for name, pair in edited.items()} for side in (0, 1))
    _, *parts = _FILE.split(_compare(old, new, "--no-renames", "--text"))
    found = dict(zip(map(int, parts[::2]), parts[1::2], strict=True))
    return [_with_line_endings(found.get(n) or _replacement(*pair)) for n, pair in enumerate(pairs)]


def similar(removed: list[bytes], added: list[bytes]) -> dict[int, int]:
    """For each added content that is at least half the same as a removed one, the place of that one."""
    old, new = ({f"{side}{n}": text for n, text in enumerate(all_)} for side, all_ in (("r", removed), ("a", added)))
    renames = re.findall(rb"^R\d+\told/r(\d+)\tnew/a(\d+)$", _compare(old, new, "-M", "--name-status"), re.MULTILINE)
    return {int(target): int(origin) for origin, target in renames}


def _compare(old: Mapping[str, bytes], new: Mapping[str, bytes], *options: str) -> bytes:
    if not (old and new and git.is_installed()):
        return b""
    with TemporaryDirectory() as scratch:
        for side, files in (("old", old), ("new", new)):
            Path(scratch, side).mkdir()
            for name, content in files.items():
                Path(scratch, side, name).write_bytes(content)
        blind = {"GIT_DIR": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}
        command = ["git", "diff", "--no-index", *options, "old", "new"]
        environment = {"PATH": os.pathsep.join(os.get_exec_path()), **blind}
        return subprocess.run(command, cwd=scratch, env=environment, input=b"", capture_output=True).stdout


def _replacement(old: bytes, new: bytes) -> bytes:
    """One hunk that removes every line and adds every line."""
    if old == new:
        return b""
    spans, body = [], []
    for sign, text in ((b"-", old), (b"+", new)):
        *lines, unfinished = text.split(b"\n")
        body += [sign + line + b"\n" for line in lines]
        if unfinished:
            body.append(sign + unfinished + b"\n\\ No newline at end of file\n")
        count = len(lines) + bool(unfinished)
        spans.append(sign + (b"1" if count == 1 else b"%d,%d" % (bool(count), count)))
    return b"@@ %s %s @@\n" % tuple(spans) + b"".join(body)


def _with_line_endings(hunks: bytes) -> bytes:
    """A carriage return cannot be seen, so the hunk's first line tells of it, where `git apply` allows any text."""
    if b"\r\n" not in hunks:
        return hunks
    _, *parts = _HUNK.split(hunks)
    told = []
    for span, body in zip(parts[::2], parts[1::2], strict=True):
        lines = re.sub(rb"(?m)^.*\n\\.*\n", b"", body).split(b"\n")[:-1]
        old, new = (_endings([line for line in lines if not line.startswith(other)]) for other in (b"+", b"-"))
        endings = b" -> ".join(filter(None, (old, new)))
        is_news = b"CRLF" in endings and not old == new == b"CRLF"
        told += [span, b" line endings: " + endings if is_news else b"", b"\n", body]
    return b"".join(told)


def _endings(lines: list[bytes]) -> bytes:
    crlf = sum(line.endswith(b"\r") for line in lines)
    if 0 < crlf < len(lines):
        return b"%d CRLF and %d LF" % (crlf, len(lines) - crlf)
    return b"CRLF" if crlf else b"LF" if lines else b""
