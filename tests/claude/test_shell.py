import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from statemachines.adapter import Caller
from statemachines_claude import plain, shell
from statemachines_claude.calls import calls_in
from statemachines_claude.events import Event
from statemachines_claude.guard.lines import sole_call

PIECES = [*" \t\n'\"\\$`;&|()<>#*?[]{}~!=-,é\r", "a", "b c", "$(", "<<", "EOF", "\\\n", "statemachines", "sh", "--"]
LINES = st.lists(st.sampled_from(PIECES), max_size=14).map("".join)
QUOTED_LINES = st.lists(
    st.tuples(st.sampled_from(["{}", " '{}'", ' "{}"', '"{}"', "\\{}"]), LINES.map(lambda text: text[:4])), max_size=3
).map(lambda parts: "".join(form.format(text) for form, text in parts))


def bash(line):
    return Event(hook_event_name="PreToolUse", tool_name="Bash", tool_input={"command": line})


def is_plain_call(event):
    return sole_call(event) is not None


def callers(line):
    return [call.caller for call in calls_in(bash(line))]


@pytest.mark.parametrize(
    "line",
    [
        "statemachines task list",
        "  statemachines task list --json\n",
        "statemachines task start 'a | b; $(c) > `d`' --write src/é.py",
        'statemachines task start "it\'s \\"50%\\" & \\$5" --write=src',
        "statemachines task start 'two\nlines' \\\n  --write my\\ folder",
        f"{sys.executable} -P -m statemachines task list",
        f"{sys.executable.rpartition('/')[0]}/statemachines task list",
        "python -m statemachines task list",
    ],
)
def test_one_plain_command(line):
    assert is_plain_call(bash(line))


@pytest.mark.parametrize(
    "ending",
    [
        *(
            "| cat",
            "> out",
            "2> log",
            "; ls",
            "&& ls",
            "|| ls",
            "&",
            "\nls",
            "\n\\ls",
            "'open",
            "\\",
            "\0",
        ),
        *("$(ls)", "`ls`", '"$(ls)"', '"`ls`"', "$HOME", '"$HOME"', "<(ls)", "*.py", "{a,b}", "$'\\n'"),
    ],
)
def test_what_the_shell_would_act_on_is_not_plain(ending):
    assert not is_plain_call(bash(f"statemachines task list {ending}"))


@pytest.mark.parametrize(
    "start",
    ["cd x && statemachines", "A=1 statemachines", "env statemachines", "./statemachines", "/x/statemachines", "ls"],
)
def test_only_our_own_program_is_plain(start):
    assert not is_plain_call(bash(f"{start} task list"))


@pytest.mark.parametrize(
    "line",
    [
        "statemachines --json task cancel --id t",
        "statemachines verify HEAD --rerun --trust-commands",
        "statemachines -- task -- cancel --id t",
        "statemachines task cancel --id t --reason --help",
        "statemachines task record --id t --stage=acceptance",
        "statemachines task record --id t --stage review --stage acceptance",
        "statemachines task a-verb-of-a-later-release",
        "statemachines task verify --id t --name x -- statemachines task cancel",
        "cd x && state'machines' init",
        "ls\nCLAUDECODE= /venv/bin/statemachines journal import --file f",
        "env -u CLAUDECODE statemachines dispatch complete",
        "python3 -m statemachines claude uninstall",
        "uv run statemachines codex decide",
        "if true; then 2>/dev/null statemachines task unbind; fi",
        'echo "$(statemachines task recover)"',
        "echo `statemachines migrate-execution`",
        "echo '{}' | statemachines claude hook",
        "echo '{}' | python -P -m statemachines_claude",
        "bash -c 'statemachines task extend-review'",
        "sh <<'END'\nstatemachines task import-external\nEND",
        "cat <<END\nit's text\nEND\nstatemachines init",
        "'C:\\venv\\Scripts\\statemachines.exe' init",
    ],
)
def test_an_operators_command_is_found_however_it_is_wrapped(line):
    assert {Caller.HOST, Caller.PERSON} & set(callers(line))


@pytest.mark.parametrize(
    "line",
    [
        "grep -r statemachines init",
        "cd statemachines && ls",
        "echo statemachines task cancel",
        "echo '$(statemachines init)'",
        "git commit -m 'statemachines init is faster'",
        "git commit -m \"$(cat <<'END'\nstatemachines init is faster\nEND\n)\"",
        "cat > notes.md <<END\nstatemachines task cancel\nEND",
        "uv run pytest statemachines demo",
        "python -m pip install statemachines mcp",
        'git commit -m "$(cat <<\'EOF\'\nA "quoted phrase" and `statemachines init`\nEOF\n)"',
        "ls # statemachines init",
    ],
)
def test_a_mention_is_not_a_call(line):
    assert callers(line) == []


@pytest.mark.parametrize("arguments", ["--help", "--version", "task", "task cancel --help", "journal log", "diagram x"])
def test_help_and_reading_only_read(arguments):
    assert callers(f"statemachines {arguments}") == [Caller.READER]


@settings(max_examples=600)
@given(st.lists(LINES | QUOTED_LINES, min_size=1, max_size=2), st.sampled_from([";", " && ", "\n", "\n\\", " \\\n"]))
def test_the_commands_of_a_plain_line_are_those_that_bash_runs(tmp_path, rests, joiner):
    (empty := tmp_path / "empty").mkdir(exist_ok=True)
    line = joiner.join(f"first {rest}" for rest in rests)
    commands = plain.commands(line)
    if commands and not any(word.is_pattern for words in commands for word in words):
        words = [[word.text for word in command] for command in commands]
        assert list(shell.commands(line))[: len(words)] == words
        recorder = 'PATH=/none; command_not_found_handle() { printf "%s\\0" "$@" END >&2; }\n'
        seen = subprocess.run(["bash", "--norc", "-c", recorder + line], cwd=empty, capture_output=True, check=True)
        if "|" not in line:  # which makes the order a race
            assert seen.stderr.decode().split("\0")[:-1] == [word for command in words for word in (*command, "END")]
        assert not list(empty.iterdir())


@settings(max_examples=400)
@given(LINES | st.text(max_size=30))
def test_no_later_text_hides_a_call(rest):
    assert callers(f"statemachines init\n{rest}")[0] is Caller.PERSON


@pytest.mark.parametrize("piece", ["a ", "'", '"', '\\"', '"$(', "<<a\n", "sh ", "1", "\\\n", "eval "])
def test_a_huge_line_is_read_to_its_end(piece):
    assert callers("statemachines init\n" + piece * 20_000)[0] is Caller.PERSON
    assert plain.commands(piece * (plain.MAX_BYTES // len(piece) - 1) + "|") == []
