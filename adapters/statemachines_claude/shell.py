"""Finds the commands in any shell line, even one that is broken off, without running it.

This is a best effort, on which only denials rest: a shell can always hide a command. `plain.py` is exact.
"""

import re
from collections.abc import Iterator

MAX_DEPTH = 8

_SINGLE = r"'[^']*+'"
_LITERAL_TEXT = r"\$\(cat <<'(?:EOF|END)'\n(?:[^\n]*+\n)*?(?:EOF|END)\n\s*+\)"  # how agents pass a commit message
_DOUBLE = rf'"(?:(?-x:{_LITERAL_TEXT})|[^"\\]|\\.)*+"'
_QUOTED = re.compile(rf"{_SINGLE}|{_DOUBLE}|\\.", re.S)
_TOKEN = re.compile(
    rf"""
      \\\n | \#[^\n]*+
    | <<-?[ \t]*+['"\\]?(?P<marker>\w++)['"]?
    | (?P<redirection>\d*+(?:<<<|[<>]++&?|&>++))
    | (?P<separator>[;&|()`\n])
    | (?P<word>(?:{_SINGLE}|{_DOUBLE}|\\.|[^ \t\n;&|()<>`'"\\])++)
    """,
    re.S | re.X,
)
_SUBSTITUTION = re.compile(r"(?<!\\)(?:\$\((.*)|`([^`]*+)`)", re.S)
_SHELLS = {"bash", "dash", "eval", "ksh", "sh", "zsh"}


def commands(line: str, depth: int = 0) -> Iterator[list[str]]:
    """The words of each simple command, those in substitutions and in scripts given to a shell included."""
    if depth > MAX_DEPTH:
        return
    words: list[str] = []
    scripts: list[str] = []
    markers: list[tuple[str, list[str]]] = []
    redirected, position, line = False, 0, line + "\n"
    while token := _TOKEN.search(line, position):
        position = token.end()
        if word := token["word"]:
            words += [] if redirected else [unquoted(word)]
            scripts += _substitutions(word)
        elif token["marker"]:
            markers.append((token["marker"], words))
        elif token["separator"] and words:
            yield words
            scripts += _scripts(words)
            words = []
        while token["separator"] == "\n" and markers:
            marker, reader = markers.pop(0)
            end = re.compile(rf"^\t*{marker}$|\Z", re.M).search(line, position)
            assert end is not None
            scripts += [line[position : end.start()]] if _SHELLS.intersection(map(program, reader)) else []
            position = end.end()
        redirected = bool(token["redirection"])
    for script in scripts:
        yield from commands(script, depth + 1)


def program(word: str) -> str:
    """The name of the program that a word would run."""
    return word.replace("\\", "/").rpartition("/")[2].lower().removesuffix(".exe")


def _scripts(words: list[str]) -> list[str]:
    """What `sh -c` or `eval` is given."""
    for index, word in enumerate(words):
        if program(word) in _SHELLS:
            return [later for later in words[index + 1 :] if " " in later]
    return []


def _substitutions(word: str) -> list[str]:
    doubles = [re.sub(_LITERAL_TEXT, "", part[1:-1]) for part in _QUOTED.findall(word) if part[0] == '"']
    return [found[1] or found[2] or "" for text in doubles for found in _SUBSTITUTION.finditer(text)]


def unquoted(word: str) -> str:
    return _QUOTED.sub(lambda found: _meaning(found[0]), word)


def _meaning(part: str) -> str:
    if part[0] == "'":
        return part[1:-1]
    if part[0] == '"':
        return re.sub(r'\\([\\"$`])|\\\n', r"\1", part[1:-1])
    return part[1].replace("\n", "")
