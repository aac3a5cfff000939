"""A file of tests cut into its tests and what they use, by indentation, which serves every language alike."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_LONG_STRING = r'''"""[\s\S]*?"""|\'\'\'[\s\S]*?\'\'\'|r#+"[\s\S]*?"#|`(?:\\[\s\S]|[^`\\])*`'''
_SHORT_STRING = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
_COMMENT = r"(?<!\S)(?://.*|#(?![\[!\w]).*|/\*[\s\S]*?(?:\*/|\Z))"
_LEXEME = re.compile(f"({_LONG_STRING}|{_SHORT_STRING})|{_COMMENT}")
_ATTRIBUTE = ("@", "#[")
_CONTINUATION = re.compile(r"[)\]}{.]|(end|where|else|elif|except|finally)\b")
_MODIFIERS = r"(?:(?:pub(?:\(\w+\))?|export|default|async|public|private|protected|static|final|internal|abstract) )*"
_GROUP = re.compile(rf"{_MODIFIERS}(?:class|mod|object) (\w+)|(?:\w+\.)?[fx]?(?:describe|suite|context)\b|import \($")
_TITLED = re.compile(r"(?:await )?(?:Deno\.|t\.)?[fx]?(?:it|test|specify)\b(?!\.(?:before|after|use|extend))[ .(]")
_TITLE = re.compile(r"""(?:^(?:await )?[\w.]+|[)`])[( ]\s*(["'`])(.+?)(?<!\\)\1""")
_NAME = re.compile(
    rf"{_MODIFIERS}(?:(?:def|fn|fun|function\*?|func(?: \([^)]*\))?|const|let|var|val|type|struct|enum|interface) "
    r"(\w+|`[^`]+`)|(\w+)(?::[^=]*)? ?=(?!=)|(?!await |if |for |new |return )[\w<>\[\]]+ (\w+) ?[(=;])"
)
_IMPORTS = [
    re.compile(pattern)
    for pattern in (
        r"from (?P<source>\S+) import (?P<names>[^*]+)",
        r"""import (?P<names>.+) from (?P<source>["'].*)""",
        r"(?:const|let|var) (?P<names>{.*}) = (?P<source>require.*)",
        r"use (?P<source>[\w:]+)::(?P<names>[^*]+)",
    )
]
_WHOLE_IMPORT = re.compile(r"""(?:import (?:static )?[\w. ]*?|(?:import )?(?:\w+ )?"(?:[^" ]*/)?)(\w+)"?;?""")
_MARKED_AS_TEST = re.compile(r"@\w*Test\b|#\[(\w+::)*\w*test")
_RUNS_UNASKED = re.compile(
    r"(?i)pytestmark|pytest_\w+|(set_?up|tear_?down)\w*|init|TestMain|__\w+__|.*(autouse|@Before|@After|@Rule).*"
)
_MAX_DEPTH = 20


class Part(NamedTuple):
    name: str
    """What others call it by. Empty if it takes effect without being called."""
    text: str
    """Without comments and layout."""
    groups: tuple[str, ...]
    """The opening lines of the classes, modules and `describe` blocks around it."""
    is_test: bool = False
    is_titled: bool = False


def outline(source: str) -> list[Part]:
    # A string of several lines becomes one, so that its indentation is not taken for the code's.
    flat = _LEXEME.sub(lambda found: (found[1] or "").replace("\n", "\\n"), source)
    return list(_parts([line for line in flat.splitlines() if line.strip()], ()))


def _parts(lines: list[str], groups: tuple[str, ...]) -> Iterator[Part]:
    for attributes, body in _statements(lines):
        marks, head, code = _joined(attributes), body[0].strip(), _joined(body)
        if _GROUP.match(head) and len(body) > 1 and len(groups) < _MAX_DEPTH:
            inner = [line for line in body[1:] if _indent(line) > _indent(body[0])]
            yield from _parts(inner, groups if head == "import (" else (*groups, f"{marks} {head}"))
        elif imported := next(filter(None, (pattern.fullmatch(code) for pattern in _IMPORTS)), None):
            for item in imported["names"].split(","):
                for name in re.findall(r"\w+", item)[-1:]:
                    yield Part(name, f"{imported['source']} {item.strip(' (){};')}", groups)
        elif whole := _WHOLE_IMPORT.fullmatch(code):
            yield Part(whole[1], code.removeprefix("import "), groups)
        elif _TITLED.match(head) and not _NAME.match(head):
            title = _TITLE.search(code)
            yield Part(title[2].replace("\\", "") if title else "", code, groups, is_test=True, is_titled=True)
        else:
            name = next(filter(None, named.groups()), "").strip("`") if (named := _NAME.match(head)) else ""
            unasked = _RUNS_UNASKED.fullmatch(name) or _RUNS_UNASKED.fullmatch(marks)
            is_test = bool(re.match(r"(?i)test|Example|Fuzz", name) and "(" in head) or bool(
                _MARKED_AS_TEST.search(marks)
            )
            yield Part("" if unasked else name, f"{marks} {code}", groups, is_test and not unasked)


def _statements(lines: list[str]) -> list[tuple[list[str], list[str]]]:
    """Each with the decorators or attributes before it."""
    level = min(map(_indent, lines), default=0)
    blocks: list[list[str]] = []
    for line in lines:
        if not blocks or (_indent(line) == level and not _CONTINUATION.match(line, level)):
            blocks.append([])
        blocks[-1].append(line)
    statements, attributes = [], []
    for block in blocks:
        inline = re.match(r"\s*((?:@\w+|#\[[^\]]*\]) +)+(?=\w)", block[0])
        if inline:
            attributes.append(inline[0])
            block[0] = " " * level + block[0][inline.end() :]
        if block[0].lstrip().startswith(_ATTRIBUTE):
            attributes += block
        else:
            statements.append((attributes, block))
            attributes = []
    return statements


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _joined(lines: list[str]) -> str:
    return " ".join(map(str.strip, lines))
