"""Reads a shell line exactly, if it is *plain*: simple commands joined by `|`, `&&`, `||`, `;` or new lines.
It may hold comments, and redirections that write no file.

Tree-sitter's Bash grammar gives the structure. It was made for editors, and passes over things that a shell acts on,
such as a line break before a backslash. So each word, and all that stands between two nodes, is checked as well.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from statemachines_claude.shell import unquoted

MAX_BYTES = 16_000

_BASH = Language(tree_sitter_bash.language())
_JOINERS = {"program": {";"}, "list": {"&&", "||"}, "pipeline": {"|", "|&"}, "subshell": {"(", ";", ")"}}
_IDLE_DOLLAR = r"""\$(?=["|)]|\\\|)"""  # which ends a regular expression
_LITERAL = rf"""[\w@%+=:,./!-]|[^\x00-\x7f]|'[^']*+'|"(?:[^"\\$`]|\\.|{_IDLE_DOLLAR})*+"|\\[^\n]|\{{\w*+\}}"""
_CHOICE = r"\{(?:[\w/,-]|\.(?!\.))*+\}"  # not a range, which can yield a backslash and so undo a quote
# A word that the shell may expand has a literal start, or begins with a star. In zsh, `=name` expands too.
_START = rf"(?!=[^=])(?P<start>(?=\*)|(?:~(?:/|\Z)|{_LITERAL})++)"
_WORD = re.compile(rf"{_START}(?P<pattern>(?:{_LITERAL}|{_CHOICE}|[][*?~^])*+)", re.S)
_WRITES_NO_FILE = re.compile(rb"[12&]?>>?[ \t]*/dev/null|[12]?>&[12]|<[ \t]*(?:/dev/null|(?!/dev/)[\w./-]+)")
"""Bash opens a connection for some names under /dev."""
_BETWEEN_WORDS = re.compile(rb"[ \t](?:[ \t]|\\\n)*+")
_BETWEEN_COMMANDS = re.compile(rb"(?:[ \t\n]|(?<=[ \t])\\\n)*+")


class Word(NamedTuple):
    text: str
    """Without its quotes. For a pattern, only what stands before the first wildcard."""
    is_pattern: bool


class _NotPlain(Exception):
    pass


def commands(line: str) -> list[list[Word]]:
    """The words of each command. Empty for a line with a substitution, a variable or other syntax."""
    try:
        source = line.encode()
        if b"\0" in source or len(source) > MAX_BYTES or (root := Parser(_BASH).parse(source).root_node).has_error:
            return []
        return list(_commands(source, root, 0, len(source)))
    except (_NotPlain, UnicodeError, RecursionError):
        return []


def _commands(source: bytes, node: Node, start: int, end: int) -> Iterator[list[Word]]:
    if node.type == "command":
        yield _words(source, node)
        return
    if node.type == "redirected_statement":
        yield from _redirected(source, node)
        return
    _require(node.type in _JOINERS and not source.startswith(b"((", node.start_byte))  # which is arithmetic
    follows_a_command = False
    for child in node.children:
        gap = source[start : child.start_byte]
        _require(_BETWEEN_COMMANDS.fullmatch(gap))
        if child.type == "comment":
            stands_apart = gap or not child.start_byte
            _require(stands_apart and source[child.start_byte :].partition(b"\n")[0] == child.text)
        elif child.is_named:
            _require(not follows_a_command or b"\n" in gap.replace(b"\\\n", b""))
            yield from _commands(source, child, child.start_byte, child.end_byte)
        else:
            _require(child.type in _JOINERS[node.type])
        start, follows_a_command = child.end_byte, child.is_named
    _require(_BETWEEN_COMMANDS.fullmatch(source[start:end]))


def _redirected(source: bytes, statement: Node) -> Iterator[list[Word]]:
    body, *redirections = statement.children
    yield from _commands(source, body, statement.start_byte, end := body.end_byte)
    for each in redirections:
        _require(_BETWEEN_WORDS.fullmatch(source[end : each.start_byte]))
        _require(_WRITES_NO_FILE.fullmatch(source[each.start_byte : (end := each.end_byte)]))
    _require(end == statement.end_byte)


def _words(source: bytes, command: Node) -> list[Word]:
    words: list[Word] = []
    end = command.start_byte
    for child in command.children:
        gap = source[end : child.start_byte]
        _require(_BETWEEN_WORDS.fullmatch(gap) if words else child.type == "command_name" and not gap)
        if (found := _WORD.fullmatch(source[child.start_byte : (end := child.end_byte)].decode())) is None:
            raise _NotPlain
        words.append(word := Word(unquoted(found["start"]), bool(found["pattern"])))
        _require(word.text or found["pattern"][:1] in ("", "*"))  # after empty quotes, braces could make any word
    _require(end == command.end_byte)
    return words


def _require(condition: object) -> None:
    if not condition:
        raise _NotPlain
