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
    "ls -la src/ 2>/dev/null; grep -rn TOTAL src 2>&1 | head; wc -l < src/total.py; ls &>/dev/null",
    "cd src && git log --oneline -5 2> /dev/null && wc -l *.py",
    "(cd docs; ls -d *) && git -C src status >/dev/null 2>&1",
    "find src -name '*.py' -print0 | xargs -0 grep -n TOTAL",
    "find src ! -type d -name '*.py' -exec grep -l TOTAL {} + -exec wc -l {} \\;",
    '# the total\ngrep -v "^$" src/total.py # and $(nothing) else\necho ---; echo === ./{src,docs}',
    "grep -rn -- --force src; grep -e -x -e '--y' src/total.py; grep -r x --include=*.{py,md} docs",
    "sed -n '/^T[A-Z]/,+2p' src/total.py | sed -E 's/[0-9]+/n/g; 1q'",
    "test -f x || printf '%s\\n' none; git show HEAD@{0}; git branch --list 'a*'; git config --get core.bare",
]
WRITING_OR_RUNNING = [
    *("xargs rm", "xargs sort", "xargs rg x", "xargs -I cat cat", "xargs", "xargs --process-slot-var=PATH cat"),
    *("find . -exec cat {} + -delete", "find . -name -exec grep -exec rm {} \\;", "find . -exec sed -i p {} +"),
    *(
        "find . -exec cat",
        "grep -f -- --filter=x",
        "grep -f -e --filter=x",
        "grep -e -e --filter=x",
        "rg -g -- --pre=x",
    ),
    *("sed s/a/b/e x", "sed 's/a/b/w x'", "sed 's/[/]/;/w x/p'", "sed 'p\nw x'", "sed /a/e", "sed p -e 'w x'"),
    *("printf -v PATH x", "printf %n PATH", "test -v 'a[$(rm x)]'", "date 01010000", "git reflog expire --all"),
    *("git config --get a --add", "git branch --list -D a", "git tag -l -d a", "git stash show --output=x"),
    *("rm -rf src", "tee log", "env ls", "awk 1", "sh -c ls", "./ls", "/tmp/ls", "l?", "'git status'"),
    *("find . -delete", "find . -exec rm x \\;", "find . -fprint out", "find . -name x -okdir ls \\;", "find . -rm"),
    *("git diff --output=x", "git diff --output x", "git diff --outp=x", "git log --grep -- --output=x", "git show -O"),
    *("git -c core.pager=x log", "git -C / status", "git --git-dir=x log", "git diff --ext-diff", "git"),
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
    *("ls 2>x", "ls >&x", "ls >/dev/null/x", "ls >/dev/null >x", "find . 2>/dev/null -delete", "cat </dev/tcp/a/1"),
    *("((ls))", "ls # x\nrm x", "ls\\\n#; rm x", "find . ''{-delete,}", "find . {a},-delete}", "ls a{Z..a}'$(rm x)'"),
    *(
        "ls > x",
        "ls >> x",
        "ls &> x",
        "ls <> x",
        "cat <<< x",
        "cat <<E\nx\nE",
        "ls |& rm x",
        "ls &",
        "(rm x)",
        "{ ls; }",
    ),
    *("ls $(rm x)", "ls `rm x`", 'ls "$(rm x)"', "cat <(rm x)", "ls $X", 'ls "${X}"', "ls $'\\x2d'", "ls $[1]", "! ls"),
    *("PAGER=x git log", "X=1", "ls() { rm x; }", "if ls; then ls; fi", "time ls", "cd", "cd -", "", "ls 'x"),
    *("uniq *", "find . -d*", "sort ?o", "sort [-]o", "find . {-delete,}", "git diff --out*=x", "ls =ls"),
    *("ls | rm x", "ls && rm x", "ls; rm x", "ls\nrm x", "ls\n\\rm x", "ls\rrm x", "find . -de\\\nlete", "ls \ud800"),
]


@pytest.mark.parametrize("line", READING)
def test_a_reading_line_passes_and_runs_without_changing_anything(pristine_shop, line, monkeypatch):
    def contents():
        return {path: path.read_bytes() for path in pristine_shop.rglob("*") if path.is_file() and path.name != "index"}

    monkeypatch.chdir(pristine_shop)
    assert doubt_about(bash(line)) == ""
    before = contents()
    assert subprocess.run(["bash", "-c", line], cwd=pristine_shop, capture_output=True).stderr == b""
    assert contents() == before


@pytest.mark.parametrize("line", WRITING_OR_RUNNING + NOT_JUDGED)
def test_what_could_write_or_run_something_is_doubted(line):
    assert doubt_about(bash(line))
    assert doubt_about(bash(f"ls | {line}"))


def test_a_leading_star_is_doubted_where_it_could_match_an_option(root):
    (root / "docs/-delete").touch()
    assert doubt_about(bash("find *")) == doubt_about(bash("cd docs && find ./*")) == ""
    assert "write `./*`" in doubt_about(bash("cd docs && find *"))


@pytest.mark.parametrize("form", ["cd {} && git status", "git -C {} status", "cd src; cd ../{}"])
def test_no_line_moves_to_where_git_would_obey_other_settings(root, form):
    subprocess.run("git init -q --bare src/bare && git init -q nested", shell=True, check=True)
    subprocess.run(["git", "worktree", "add", "-q", "../twin"], check=True)
    (root / ".statemachines/evidence/intake").mkdir(parents=True, exist_ok=True)
    (root / "out").symlink_to(root.parent)
    others = ["src/bare", "src/bare/refs", "nested", ".statemachines/evidence/intake", "out", ".git"]
    assert [folder for folder in [*others, "docs", "../twin"] if doubt_about(bash(form.format(folder)))] == others


def test_a_file_is_not_written_from_another_folder(root):
    line = "statemachines diagram task --out .statemachines/evidence/intake/a.md"
    assert "--out" in doubt_about(bash(f"cd src && {line}"))
    assert doubt_about(bash(line)) == doubt_about(bash("cd src && statemachines task list")) == ""


def test_the_doubt_names_the_word_at_fault():
    assert doubt_about(bash("rg -n --type py -g '!x' a")) == ""
    assert "`--pre`" in doubt_about(bash("ls | rg -n --pre sh a"))
