"""The commands that only read, each with the options under which that holds. What is not listed is not allowed.

Every word that begins with a dash is judged as an option, even after `--` or after an option that takes a value.
Programs disagree on those, and Claude Code puts ugrep and bfs behind the names `grep` and `find`.
"""

import re
from collections.abc import Sequence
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
_GREP = f"{_SEARCH} extended-regexp perl-regexp"
_DIFF = """abbrev cached check color diff-filter exit-code find-renames ignore-all-space ignore-space-change merge-base
    name-only name-status no-color no-ext-diff no-index no-patch no-renames numstat patch quiet raw relative shortstat
    staged stat summary unified word-diff"""
_HISTORY = """abbrev-commit after all author before branches count date decorate first-parent follow format graph grep
    left-right max-count merges no-decorate no-merges oneline pretty regexp-ignore-case reverse since skip tags until"""
_LOG = Program("biprsuwz", "GLMSUn", f"{_DIFF} {_HISTORY}")
_FIND = """a and atime ctime depth empty executable false follow iname ipath iregex links ls maxdepth mindepth mmin
    mtime name newer not o or path perm print print0 printf prune quit readable regex regextype size true type xdev"""

PROGRAMS = {
    "basename": Program("a", "s"),
    "cat": Program("AbeEnsTtv", long="number show-all"),
    "cmp": Program("bls"),
    "comm": Program(),
    "cut": Program("s", "bcdf", "characters complement delimiter fields"),
    "diff": Program("abBciNqruwy", "CUx", "brief color exclude ignore-all-space recursive unified"),
    "dirname": Program(),
    "du": Program("abchkms", "d", "exclude human-readable max-depth summarize"),
    "echo": Program("-Een"),
    "file": Program("bhiL", long="brief mime mime-type"),
    "find": Program(single_dash=f"{_FIND} H L P"),
    "grep": Program("ABCEFGHILPRabchilmnoqrsvwx", "ef", f"{_GREP} exclude exclude-dir include recursive"),
    "head": Program("qv", "cn", "bytes lines"),
    "jq": Program("CMRSacejnrs", long="arg argjson compact-output indent null-input raw-output slurp sort-keys"),
    "ls": Program("AFGLRSadghilnoprstu", long="all almost-all color group-directories-first human-readable recursive"),
    "nl": Program(valued="bnsvw"),
    "pwd": Program("LP"),
    "readlink": Program("efm"),
    "realpath": Program("ems", long="relative-to"),
    "rg": Program(
        "FHILNPSUabcilnopqsuvwx",
        "ABCMTdefgmt",
        f"""{_SEARCH} case-sensitive column count-matches files follow glob heading hidden iglob json max-columns
        max-depth multiline no-heading no-ignore no-line-number pcre2 smart-case sort stats type type-list type-not""",
    ),
    "sed": Program("n", operands=r"(?:(?:\d+|\$)(?:,(?:\+?\d+|\$))?p;?)+\0.*"),
    "sort": Program("Vbdfghnrsu", "kt", "field-separator key numeric-sort reverse unique"),
    "stat": Program("L", "cf", "format"),
    "tail": Program("qv", "cn", "bytes lines"),
    "tr": Program("cds"),
    "tree": Program("CFILPadfhips", long="dirsfirst gitignore noreport prune"),
    "true": Program(),
    "uniq": Program("cdiu", long="count repeated unique", operands=_NONE),
    "wc": Program("Lclmw", long="bytes chars lines words"),
    "which": Program("a"),
    "git blame": Program("eflnpstw", "CLM", "date line-porcelain porcelain"),
    "git branch": Program("arv", long="all list remotes show-current verbose", operands=_NONE),
    "git cat-file": Program("epst"),
    "git describe": Program(long="abbrev all always long tags"),
    "git diff": Program("Rbpsuwz", "GMSU", _DIFF),
    "git grep": Program("ABCEFGHILPWachilmnopqvwz", "e", f"{_GREP} and cached name-only not or untracked"),
    "git log": _LOG,
    "git ls-files": Program("cdimostz", long="cached deleted exclude-standard ignored modified others stage"),
    "git ls-tree": Program("dlrtz", long="full-tree long name-only"),
    "git merge-base": Program("a", long="all fork-point is-ancestor"),
    "git remote": Program("v", long="verbose", operands=_NONE),
    "git rev-list": _LOG,
    "git rev-parse": Program("q", long="abbrev-ref git-dir is-inside-work-tree short show-prefix show-toplevel verify"),
    "git shortlog": Program("ens", long=f"email numbered summary {_HISTORY}"),
    "git show": _LOG,
    "git stash": Program(operands=r"list\0"),
    "git status": Program("bsvz", "u", "branch ignored long porcelain short untracked-files verbose"),
    "git tag": Program("l", long="list sort", operands=_NONE),
    "git worktree": Program(long="porcelain", operands=r"list\0"),
}


def doubt_about(command: "Sequence[Word]") -> str:
    """What keeps a command from being known to only read. Empty if it is known to."""
    words = [word for index, word in enumerate(command) if (index, word) != (1, ("--no-pager", False))]
    named = words[: 2 if words[0].text == "git" else 1]
    name = " ".join(word.text for word in named)
    if any(word.is_pattern or " " in word.text for word in named) or (program := PROGRAMS.get(name)) is None:
        return f"`{name}` is not among the commands that only read"
    operands = ""
    for text, is_pattern in words[len(named) :]:
        may_become_an_option = not text or (text.startswith("-") and not re.match(r"--[\w-]+=", text))
        if is_pattern and (program.operands or may_become_an_option):
            return f"`{name}` could take a file that `{text}*` matches for an option or an order"
        if not text.startswith("-") or text == "-":
            operands += f"{text}\0"
        elif not program.takes(text) or (program.operands and text == "--"):
            return f"`{text}` is not among the options with which `{name}` only reads"
    if program.operands and not re.fullmatch(program.operands, operands, re.S):
        return f"`{name}` is not known to only read with those arguments"
    return ""
