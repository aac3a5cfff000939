"""The shell lines that a role without a free shell may run."""

import subprocess

import pytest

from statemachines_claude.guard.lines import doubt_about
from tests.claude.test_shell import bash

READING = [
    "ls -la src docs/*.md",
    "cat src/total.py | head -20 | tail -n 5 | wc -l",
    "grep -rnE 'TOTAL|a;b > `c`' --include=*.py . | cut -d: -f1 | sort -u | uniq -c",
    'grep -A3 -e "TOTAL" -- src/total.py',
    "find . -maxdepth 2 \\( -name '*.py' -o -iname '*.md' \\) -not -path './.git/*' -mtime -1 -print",
    "sed -n '1,20p' src/total.py",
    "git status --short && git --no-pager diff --stat HEAD; git log --oneline -5 --format='%h %s'",
    "git show HEAD:src/total.py\ngit blame -L1,1 src/total.py",
    "git diff HEAD~0 HEAD^0 -- src",
    "git branch --show-current || echo none",
    "git stash list; git worktree list; git ls-files \\\n  src",
]
WRITING_OR_RUNNING = [
    *("rm -rf src", "tee log", "xargs ls", "env ls", "awk 1", "sh -c ls", "./ls", "/tmp/ls", "l?", "'git status'"),
    *("find . -delete", "find . -exec rm x \\;", "find . -fprint out", "find . -name x -okdir ls \\;", "find . -rm"),
    *("git diff --output=x", "git diff --output x", "git diff --outp=x", "git log --grep -- --output=x", "git show -O"),
    *("git -c core.pager=x log", "git -C elsewhere status", "git --git-dir=x log", "git diff --ext-diff", "git"),
    *("git grep -Ovim x", "git grep -nO x", "git branch new", "git branch -D old", "git branch -- -", "git tag v1"),
    *("git stash", "git stash pop", "git remote add a b", "git checkout .", "git config a b", "git log --help"),
    *("rg --pre sh x", "rg --pre=sh x", "rg -z x", "rg --hostname-bin=x y", "grep --filter=x y", "grep --save-config"),
    *("sort -o x y", "sort -ro x y", "sort --out=x", "sort --compress-program=sh", "sort -t -- -o x", "uniq a b"),
    *("sed -i s/a/b/ x", "sed -n '1w x' y", "sed -n '1p;e ls' y", "sed -n 1p x -i", "sed -n -e 1p x", "sed -n 1p*"),
    *(
        "tree -o x",
        "tree -R",
        "tree -Lo 1 x",
        "file -C",
        "tail -f x",
        "find . '-'delete",
        'find . -del"ete"',
        "find . \\-delete",
    ),
]
NOT_JUDGED = [
    *("ls > x", "ls >> x", "ls &> x", "ls <> x", "cat <<< x", "cat <<E\nx\nE", "ls |& cat", "ls &", "(ls)", "{ ls; }"),
    *("ls $(rm x)", "ls `rm x`", 'ls "$(rm x)"', "cat <(rm x)", "ls $X", 'ls "${X}"', "ls $'\\x2d'", "ls $[1]", "! ls"),
    *("PAGER=x git log", "X=1", "ls() { rm x; }", "if ls; then ls; fi", "time ls", "cd src", "ls # x", "", "ls 'x"),
    *("find *", "find ''*", "find . -d*", "sort ?o", "sort [-]o", "find . {-delete,}", "git diff --out*=x", "ls =ls"),
    *("ls | rm x", "ls && rm x", "ls; rm x", "ls\nrm x", "ls\n\\rm x", "ls\rrm x", "find . -de\\\nlete", "ls \ud800"),
]


@pytest.mark.parametrize("line", READING)
def test_a_reading_line_passes_and_runs_without_changing_anything(pristine_shop, line):
    def contents():
        return {path: path.read_bytes() for path in pristine_shop.rglob("*") if path.is_file() and path.name != "index"}

    assert doubt_about(bash(line)) == ""
    before = contents()
    assert subprocess.run(["bash", "-c", line], cwd=pristine_shop, capture_output=True).stderr == b""
    assert contents() == before


@pytest.mark.parametrize("line", WRITING_OR_RUNNING + NOT_JUDGED)
def test_what_could_write_or_run_something_is_doubted(line):
    assert doubt_about(bash(line))
    assert doubt_about(bash(f"ls | {line}"))


def test_the_doubt_names_the_word_at_fault():
    assert doubt_about(bash("rg -n --type py -g '!x' a")) == ""
    assert "`--pre`" in doubt_about(bash("ls | rg -n --pre sh a"))
