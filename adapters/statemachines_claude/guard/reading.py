"""The commands that only read, each with the options under which that holds. What is not listed is not allowed.

A word that begins with a dash is judged as an option, even after `--` or after an option that takes a value. Programs
disagree on those, and Claude Code puts ugrep and bfs behind the names `grep` and `find`. Only a search may be for one.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import dropwhile
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from statemachines_claude.plain import Word


class Program(NamedTuple):
    flags: str = ""
    """Letters that may be run together, with digits among them."""
    valued: str = ""
    """Letters that take the rest of their word as a value, in every version of the program."""
    long: str = ""
    """Whole names only, since an abbreviation may stand for another option."""
    single_dash: str = ""
    operands: str = ""
    """If any other word could make it write: a pattern for all of them, each followed by a NUL."""

    def takes(self, option: str) -> bool:
        if option.startswith("--"):
            return option == "--" or option[2:].partition("=")[0] in self.long.split()
        rest = option[1:].lstrip(f"{self.flags}0123456789")
        return not rest or rest[0] in self.valued or option[1:] in self.single_dash.split()


_NONE = "(?#no operands)"
_SEARCH = """after-context before-context color context count files-with-matches files-without-match fixed-strings
    ignore-case invert-match line-number line-regexp max-count no-filename no-messages null only-matching quiet regexp
    text with-filename word-regexp"""
_GREP = f"{_SEARCH} extended-regexp perl-regexp"
_FILES = "binary-files exclude exclude-dir include recursive"
_DIFF = """abbrev cached check color diff-filter exit-code find-renames ignore-all-space ignore-space-change merge-base
    name-only name-status no-color no-ext-diff no-index no-patch no-renames numstat patch quiet raw relative shortstat
    staged stat summary unified word-diff function-context ignore-blank-lines ignore-cr-at-eol"""
_HISTORY = """abbrev-commit after all author before branches count date decorate first-parent follow format graph grep
    left-right max-count merges no-decorate no-merges no-walk oneline pretty regexp-ignore-case reverse since skip tags
    until"""
_LISTED = "cached deleted ignored modified others stage"
_REPOSITORY = "git-common-dir git-dir is-inside-work-tree show-prefix show-toplevel"
_BRANCH = Program("arv", long="all list merged no-merged remotes show-current sort verbose")
_LOG = Program("biprsuwz", "GLMSUn", f"{_DIFF} {_HISTORY}")
_FIND = """a and atime ctime depth empty executable false follow iname ipath iregex links ls maxdepth mindepth mmin
    mtime name newer newermt not o or path perm print print0 printf prune quit readable regex regextype size true type
    wholename xdev"""
# No slash may stand in brackets, where versions of sed disagree on whether it ends the expression.
_REGEX = r"/(?:[^[/\\\n\0]|\\[^\n\0]|\[\^?+\]?+(?:\[:[a-z]+:\]|[^][/\\\n\0])*+\])*+/"
_LINE = rf"(?:\d++|\$|{_REGEX})"
_SED = rf"(?:{_LINE}(?:,\+?{_LINE})?)?(?:[dpq=]|s{_REGEX}(?:[^/\\\n\0]|\\[^\n\0])*+/[gp]*+)"
_TAKES_ANY_WORD = ("basename", "cat", "dirname", "du", "echo", "grep", "head", "ls", "stat", "tail", "wc")
"""No option makes these write or run anything. That holds for the system's grep, which `xargs` and `find` start."""
_XARGS = re.compile(r"-[0r]+|-[Ln]\d+|-I\{\}|--null|--no-run-if-empty")
_TAKES_NO_VALUE = re.compile(r"-[EFHILPRSchilnoqrsvwx]+|[^-].*|--[\w-]+=.+")
"""Of a search's words."""

PROGRAMS = {
    "basename": Program("a", "s"),
    "cat": Program("AbeEnsTtv", long="number show-all"),
    "cmp": Program("bls"),
    "column": Program("t", "s"),
    "comm": Program(),
    "cut": Program("s", "bcdf", "characters complement delimiter fields"),
    "date": Program("IRu", operands=r"(?:\+[^\0]*\0)?"),
    "diff": Program("abBciNqruwy", "CUx", "brief color exclude ignore-all-space recursive unified"),
    "dirname": Program(),
    "du": Program("abchkms", "d", "exclude human-readable max-depth summarize"),
    "echo": Program(),
    "file": Program("bhiL", long="brief mime mime-type"),
    "find": Program(single_dash=f"{_FIND} H L P"),
    "grep": Program("ABCEFGHILPRabchilmnoqrsvwx", "ef", f"{_GREP} {_FILES}"),
    "head": Program("qv", "cn", "bytes lines"),
    "jq": Program("CMRSacejnrs", long="arg argjson compact-output indent null-input raw-output slurp sort-keys"),
    "ls": Program("AFGLRSadghilnoprstu", long="all almost-all color group-directories-first human-readable recursive"),
    "nl": Program(valued="bnsvw"),
    "od": Program("abcdovx", "ANjt"),
    "printf": Program(operands=r"(?:[^%\\\0]|%s|\\[nt])*+\0.*"),  # other formats evaluate or assign
    "pwd": Program("LP"),
    "readlink": Program("efm"),
    "realpath": Program("ems", long="relative-to"),
    "rg": Program(
        "FHILNPSUabcilnopqsuvwx",
        "ABCMTdefgmt",
        f"""{_SEARCH} case-sensitive column count-matches files follow glob heading hidden iglob json max-columns
        max-depth multiline no-heading no-ignore no-line-number pcre2 smart-case sort stats trim type type-list type-not
        vimgrep""",
    ),
    "sed": Program("Enr", operands=rf"{_SED}(?:; ?{_SED})*+;?\0.*"),
    "sha256sum": Program(),
    "sort": Program("Vbdfghnrsu", "kt", "field-separator key numeric-sort reverse unique"),
    "stat": Program("L", "cf", "format"),
    "tac": Program(),
    "tail": Program("qv", "cn", "bytes lines"),
    "test": Program("Ldefrsx"),
    "tr": Program("cds"),
    "tree": Program("CFILPadfhips", long="dirsfirst gitignore noreport prune"),
    "true": Program(),
    "uniq": Program("cdiu", long="count repeated unique", operands=_NONE),
    "wc": Program("Lclmw", long="bytes chars lines words"),
    "which": Program("a"),
    "git --version": Program(operands=_NONE),
    "git blame": Program("eflnpstw", "CLM", "date line-porcelain porcelain"),
    "git branch": _BRANCH._replace(operands=_NONE),
    "git branch --contains": _BRANCH,
    "git branch --list": _BRANCH,
    "git cat-file": Program("epst"),
    "git check-ignore": Program("nqv", long="verbose"),
    "git config --get": Program(),
    "git config --list": Program(long="local show-origin", operands=_NONE),
    "git describe": Program(long="abbrev all always long tags"),
    "git diff": Program("Rbpsuwz", "GMSU", _DIFF),
    "git grep": Program("ABCEFGHILPWachilmnopqvwz", "e", f"{_GREP} and cached name-only not or untracked"),
    "git log": _LOG,
    "git ls-files": Program("cdimostz", long=f"{_LISTED} error-unmatch exclude-standard"),
    "git ls-tree": Program("dlrtz", long="full-tree long name-only"),
    "git merge-base": Program("a", long="all fork-point is-ancestor"),
    "git reflog": _LOG._replace(operands=_NONE),
    "git remote": Program("v", long="verbose", operands=_NONE),
    "git remote get-url": Program(),
    "git rev-list": _LOG,
    "git rev-parse": Program("q", long=f"{_REPOSITORY} abbrev-ref short verify"),
    "git shortlog": Program("ens", long=f"email numbered summary {_HISTORY}"),
    "git show": _LOG,
    "git show-ref": Program(long="heads tags"),
    "git stash list": Program(),
    "git stash show": Program("p", long="name-only stat"),
    "git status": Program("bsvz", "u", "branch ignored long porcelain short untracked-files verbose"),
    "git tag": Program("l", long="list sort", operands=_NONE),
    "git tag --list": Program(long="sort"),
    "git tag -l": Program(long="sort"),
    "git worktree list": Program(long="porcelain"),
}


def doubt_about(command: "Sequence[Word]") -> str:
    """What keeps a command from being known to only read. Empty if it is known to.

    The caller sees to it that a word which begins with a wildcard expands to no option.
    """
    words = [word for index, word in enumerate(command) if (index, word) != (1, ("--no-pager", False))]
    if words[0] == ("xargs", False):
        return _doubt_about_started(list(dropwhile(_is_for_xargs, words[1:])))
    if words[0] == ("find", False) and ("-exec", False) in words:
        return _doubt_about_exec(words)
    length = 1 if words[0].text != "git" else 3 if _name(words[:3]) in PROGRAMS else 2
    name = _name(words[:length])
    if (program := PROGRAMS.get(name)) is None:
        return f"`{name}` is not among the commands that only read"
    operands, given = "", words[length:]
    for text, is_pattern in _without_search_text(given) if name in ("grep", "rg") else given:
        if is_pattern and (program.operands or (text.startswith("-") and not re.match(r"--[\w-]+=", text))):
            return f"`{name}` could take a file that `{text}*` matches for an option or an order"
        if not text.startswith("-") or text == "-" or name == "echo":
            operands += f"{text}\0"
        elif not program.takes(text) or (program.operands and text == "--"):
            return f"`{text}` is not among the options with which `{name}` only reads"
    if program.operands and not re.fullmatch(program.operands, operands, re.S):
        return f"`{name}` is not known to only read with those arguments"
    return ""


def _name(words: "Sequence[Word]") -> str:
    return " ".join(f"{text}*" if is_pattern else repr(text) if " " in text else text for text, is_pattern in words)


def _without_search_text(words: "Sequence[Word]") -> "Iterator[Word]":
    """What follows `--` or `-e` is no option, unless these are themselves the value of one."""
    is_in_step, is_value = True, False
    for word in words:
        if is_in_step and word == ("--", False):
            return
        if word.is_pattern or not is_value:
            yield word
        is_whole = not word.is_pattern and (is_value or bool(_TAKES_NO_VALUE.fullmatch(word.text)))
        is_in_step, is_value = is_whole, is_in_step and word == ("-e", False)


def _is_for_xargs(word: "Word") -> bool:
    return not word.is_pattern and bool(_XARGS.fullmatch(word.text))


def _doubt_about_started(words: "Sequence[Word]") -> str:
    """Of a command to which another adds arguments that we cannot see."""
    if _name(words[:1]) not in _TAKES_ANY_WORD:
        return f"`xargs` and `find -exec` may start only {', '.join(_TAKES_ANY_WORD)}"
    return doubt_about(words)


def _doubt_about_exec(words: "list[Word]") -> str:
    start = [word.text for word in words].index("-exec")
    end = next((at for at in range(start, len(words)) if words[at].text in (";", "+")), 0)
    may_be_a_value = words[start - 1].text.startswith("-")
    if not end or may_be_a_value or any(word.is_pattern for word in words[start - 1 : end + 1]):
        return "where `find` takes this `-exec` to begin and end is not judged"
    return _doubt_about_started(words[start + 1 : end]) or doubt_about([*words[:start], *words[end + 1 :]])
