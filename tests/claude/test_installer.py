import itertools
import json
import os
import re
import stat
import subprocess
import sys

import pytest
import yaml

from statemachines.adapter import Caller
from statemachines.adapter.fronts import caller_of
from statemachines.cli.main import run
from statemachines.tasks.documents import roles
from statemachines_claude.tools import tools

LOCAL, SHARED, SERVERS = ".claude/settings.local.json", ".claude/settings.json", ".mcp.json"
FOREGROUND = "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS"
THEIR_HOOK = {"matcher": "Bash", "hooks": [{"type": "command", "command": "echo statemachines claude hook"}]}
THEIRS = {
    LOCAL: {
        "permissions": {"allow": ["Bash(ls)"]},
        "env": {"GREETING": "héllo", FOREGROUND: "0"},
        "hooks": {"PreToolUse": [THEIR_HOOK], "Notification": []},
        "enabledMcpjsonServers": ["other"],
    },
    SERVERS: {"mcpServers": {"other": {"command": "other"}}},
}


def put(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())


def read(path):
    return json.loads(path.read_bytes())


def tree(root):
    paths = [path for path in root.rglob("*") if ".git" not in path.parts] + [root / ".git/info/exclude"]
    return {path.relative_to(root).as_posix(): path.is_file() and path.read_bytes() for path in paths}


def untracked(root):
    return subprocess.run(["git", "status", "--porcelain"], cwd=root, capture_output=True, text=True).stdout


@pytest.mark.parametrize("transport", ["mcp", "command"])
def test_installing_twice_changes_nothing_and_uninstalling_leaves_no_trace(repo, cli, transport):
    before = tree(repo)
    assert cli("claude", "install", "--transport", transport).exit_code == 0
    installed = tree(repo)
    assert (SERVERS in installed) == (transport == "mcp")
    assert cli("claude", "install", "--transport", transport, "--json").json["changes"] == []
    assert tree(repo) == installed
    assert cli("claude", "uninstall").exit_code == 0
    assert tree(repo) == before


def test_uninstalling_after_the_folder_is_renamed_leaves_no_trace(repo, cli):
    before = tree(repo)
    cli("claude", "install")
    renamed = repo.rename(repo.with_name("renamed"))
    assert cli("claude", "uninstall").exit_code == 0
    assert tree(renamed) == before


def test_by_default_nothing_reaches_a_teammate(repo, cli):
    cli("claude", "install")
    assert untracked(repo) == ""


def test_shared_files_are_there_to_commit_and_name_no_path_of_this_machine(repo, cli):
    cli("claude", "install")
    cli("claude", "install", "--shared")
    assert untracked(repo).split() == ["??", ".claude/", "??", SERVERS]
    assert not (repo / LOCAL).exists()
    assert sys.prefix not in str(tree(repo))
    assert cli("claude", "install", "--json").json["changes"] == []


@pytest.mark.parametrize("verb", ["install", "uninstall"])
def test_a_dry_run_lists_exactly_what_the_real_one_changes(repo, cli, verb):
    if verb == "uninstall":
        cli("claude", "install")
    before = tree(repo)
    listed = cli("claude", verb, "--dry-run", "--json").json["changes"]
    assert tree(repo) == before
    cli("claude", verb)
    after = tree(repo)
    changed = {name for name in before | after if (before.get(name) or None) != (after.get(name) or None)}
    assert {change["path"] for change in listed} == changed != set()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_what_the_user_had_is_kept_and_given_back(repo, cli, encoding):
    put(repo, {name: json.dumps(content, ensure_ascii=False).encode(encoding) for name, content in THEIRS.items()})
    for transport in ("mcp", "command", "mcp"):
        assert cli("claude", "install", "--transport", transport).exit_code == 0
        settings = read(repo / LOCAL)
        assert settings["env"].items() >= {"GREETING": "héllo", FOREGROUND: "1"}.items()
        assert settings["hooks"]["PreToolUse"][0] == THEIR_HOOK
        assert len(settings["hooks"]["PreToolUse"]) == 2
        assert "other" in read(repo / SERVERS)["mcpServers"]
    cli("claude", "uninstall")
    assert {name: read(repo / name) for name in THEIRS} == THEIRS
    assert os.listdir(repo / ".claude") == ["settings.local.json"]


LAYOUTS = [
    b'{"note": 1, "mcpServers": { }, "env": {\n}, "permissions": {\n  "allow": [\n  ]\n}}',
    b'{"permissions": {"allow": ["a", "Bash(uv run statemachines task start *)" ,"a"]}}',
    b"",
    b"{}",
    b'{\n  "mcpServers": {\n  }\n}\n',
    b'{"mcpServers":{"other":{"command":"x","args":["a","\\u00e9"]}}}',
    b'{\r\n\t"mcpServers": {\r\n\t\t"other": { "args": [1.0, 2] }\r\n\t}\r\n}',
    b'\xef\xbb\xbf{\n    "note" : 1e3 ,\n    "mcpServers": {}\n}\n\n',
    b'{ "permissions": { "allow": [], "deny": [] }, "env": {}, "hooks": {"Stop": []} }',
    b'{"permissions": {"allow": ["mcp__statemachines__task_start", "Bash(ls)"]}, "env": {"BASH_MAX_TIMEOUT_MS": "9"}}',
]


@pytest.mark.parametrize("options", [[], ["--shared"]])
@pytest.mark.parametrize("content", LAYOUTS)
def test_uninstalling_gives_each_file_back_byte_for_byte(repo, cli, content, options):
    put(repo, dict.fromkeys([LOCAL, SHARED, SERVERS], content))
    before = tree(repo)
    assert cli("claude", "install", *options).exit_code == 0
    assert "statemachines" in read(repo / SERVERS)["mcpServers"]
    assert cli("claude", "install", "--json").json["changes"] == []
    cli("claude", "uninstall")
    assert tree(repo) == before


def test_a_server_entry_that_the_user_wrote_is_neither_taken_over_nor_removed(repo, cli):
    put(repo, {SERVERS: {"mcpServers": {"statemachines": {"command": "statemachines", "args": ["mcp"]}}}})
    before = tree(repo)
    assert "rename or remove" in cli("claude", "install").err
    assert cli("claude", "install", "--transport", "command").exit_code == 0
    cli("claude", "uninstall")
    assert tree(repo) == before


def test_installing_again_keeps_the_transport_and_the_users_own_rules(repo, cli):
    put(repo, {LOCAL: {"permissions": {"allow": ["mcp__statemachines__task_list"]}}})
    before = tree(repo)
    cli("claude", "install", "--transport", "command")
    assert cli("claude", "install", "--json").json["changes"] == []
    cli("claude", "uninstall")
    assert tree(repo) == before


def test_what_the_user_changes_meanwhile_stays_as_they_wrote_it(repo, cli):
    put(repo, {SERVERS: b'{\n\t"mcpServers": {\n\t\t"a": {"args": [1,2]}\n\t}\n}\n'})
    cli("claude", "install")
    put(repo, {SERVERS: (repo / SERVERS).read_bytes().replace(b'"a": ', b'"b": { },\n\t\t"a": ')})
    (repo / ".claude/statemachines.json").unlink()  # as in a teammate's clone
    cli("claude", "uninstall")
    assert (repo / SERVERS).read_bytes() == b'{\n\t"mcpServers": {\n\t\t"b": { },\n\t\t"a": {"args": [1,2]}\n\t}\n}\n'


def test_no_allow_rule_covers_a_persons_verb_or_a_command_that_an_agent_names(repo, cli):
    cli("claude", "install")
    rules = read(repo / LOCAL)["permissions"]["allow"]
    verbs = {found[1] for rule in rules if (found := re.fullmatch(r"Bash\(.* task (\S+) \*\)", rule))}
    assert {caller_of(["task", verb]) for verb in verbs} == {Caller.READER, Caller.AGENT}
    assert not verbs & {"verify", "commit", "record", "export-external"}
    offered = {f"mcp__statemachines__{tool.name}": tool.takes for tool in list(tools())[1:]}
    assert not any(hasattr(offered[rule], "command") for rule in rules if rule.startswith("mcp__"))


def test_uninstalling_what_was_never_installed_touches_nothing(repo, cli):
    put(repo, THEIRS)
    before = tree(repo)
    assert cli("claude", "uninstall", "--json").json["changes"] == []
    assert tree(repo) == before


def test_a_role_of_the_users_own_survives(repo, cli):
    own = {f".claude/agents/{roles.REVIEWER}.md": b"---\nname: mine\n---\n"}
    put(repo, own)
    assert "is your own" in cli("claude", "install").out
    cli("claude", "uninstall")
    assert {name: content for name, content in tree(repo).items() if name.endswith(".md")} == own


def test_a_linked_private_settings_file_stays_linked_and_private(repo, cli, tmp_path):
    put(tmp_path, {"dotfile.json": {"model": "opus"}})
    (tmp_path / "dotfile.json").chmod(0o600)
    (repo / ".claude").mkdir()
    (repo / LOCAL).symlink_to(tmp_path / "dotfile.json")
    cli("claude", "install")
    assert (repo / LOCAL).is_symlink()
    assert "hooks" in read(tmp_path / "dotfile.json")
    assert stat.S_IMODE((repo / LOCAL).stat().st_mode) == 0o600


@pytest.mark.parametrize("verb", ["install", "uninstall"])
@pytest.mark.parametrize(
    ("name", "content", "complaint"),
    [
        (LOCAL, b'{"a": 1,}', "is not JSON at line 1"),
        (LOCAL, b"[]", "must be a JSON object"),
        (LOCAL, b'{"hooks": {"Stop": [{}]}}', "hooks.Stop must be a list"),
        (LOCAL, b'{"permissions": "all"}', "permissions must be an object"),
        (LOCAL, b'{"permissions": {"allow": "Bash"}}', "permissions.allow must be a list"),
        (SHARED, b'{"env": {}, "env": {}}', "env is given twice"),
        (SERVERS, b'{"mcpServers": []}', "mcpServers must be an object"),
    ],
)
def test_malformed_settings_are_left_untouched(repo, cli, verb, name, content, complaint):
    put(repo, {name: content})
    before = tree(repo)
    ran = cli("claude", verb)
    assert (ran.exit_code, tree(repo)) == (2, before)
    assert name in ran.err
    assert complaint in ran.err


def test_a_strangers_server_of_our_name_is_not_replaced(repo, cli):
    put(repo, {SERVERS: {"mcpServers": {"statemachines": {"url": "http://localhost/"}}}})
    before = tree(repo)
    assert (cli("claude", "install").exit_code, tree(repo)) == (2, before)


def test_an_old_client_is_refused_before_anything_is_written(repo, cli, client_version):
    before = tree(repo)
    client_version("2.1.294")
    ran = cli("claude", "install", "--json")
    assert (ran.exit_code, ran.codes, tree(repo)) == (3, ["client-too-old"], before)
    client_version("2.1.295")
    assert cli("claude", "install", "--json").json["notes"] == []


def test_each_role_has_its_tools_model_and_turn_cap(repo, cli):
    put(repo, {".statemachines/project.json": {"modelProfile": {"FAST": {"model": "a: b\n#", "effort": "low"}}}})
    cli("claude", "install")
    headers = [yaml.safe_load(path.read_text().split("---\n")[1]) for path in (repo / ".claude/agents").iterdir()]
    by_name = {header["name"]: header for header in headers}
    assert set(by_name) == {*roles.IMPLEMENTERS.values(), roles.REVIEWER, roles.SCOUT, roles.QA}
    assert by_name["nccgs-fast-implementer"]["model"] == "a: b\n#"
    for name, header in by_name.items():
        assert header["maxTurns"] > 0
        assert "Agent" in header["disallowedTools"] if "implementer" in name else "Agent" not in header["tools"]


def test_only_a_failed_tool_decision_blocks_and_reading_is_not_hooked(repo, cli):
    cli("claude", "install")
    hooks = read(repo / LOCAL)["hooks"]
    assert [event for event in hooks if "onFailure" in json.dumps(hooks[event])] == ["PreToolUse"]
    tools = ["Read", "Grep", "SubagentHandback", "Edit", "NotebookEdit", "Agent", "ReadAndWrite", "mcp__x__Read"]
    assert [tool for tool in tools if re.search(hooks["PreToolUse"][0]["matcher"], tool)] == tools[3:]


def killed_at(step, arguments):
    """Runs a command that dies just before its nth change to the disk. False if it finished first."""
    if (child := os.fork()) == 0:
        steps = itertools.count()

        def die(event, _):
            if event in ("os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.chmod") and next(steps) == step:
                os._exit(9)

        sys.addaudithook(die)
        os._exit(run(arguments))
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("command", ["install", "install --transport command", "uninstall"])
def test_a_kill_at_any_point_leaves_a_working_project_that_a_repeat_finishes(repo, cli, command):
    def reset():
        cli("claude", "uninstall")
        put(repo, THEIRS)
        if command != "install":
            cli("claude", "install")

    arguments = ["claude", *command.split()]
    reset()
    cli(*arguments)
    finished = tree(repo)
    for step in itertools.count():
        reset()
        if not killed_at(step, arguments):
            break
        settings, servers = read(repo / LOCAL), read(repo / SERVERS)["mcpServers"]
        assert THEIR_HOOK in settings["hooks"]["PreToolUse"]
        assert "mcp_tool" not in json.dumps(settings) or "statemachines" in servers
        assert cli(*arguments).exit_code == 0
        assert tree(repo) == finished
    assert step > 5


def test_a_value_that_the_first_release_noted_is_given_back_after_an_upgrade(repo, cli):
    hook = {"type": "command", "command": sys.executable, "args": ["-P", "-m", "statemachines", "claude", "hook"]}
    put(repo, {LOCAL: {"hooks": {"Stop": [{"hooks": [hook]}]}, "env": {FOREGROUND: "1"}}})
    put(repo, {".claude/statemachines.json": {LOCAL: "0"}})
    cli("claude", "install")
    cli("claude", "uninstall")
    assert read(repo / LOCAL) == {"env": {FOREGROUND: "0"}}


def test_a_hook_that_an_earlier_release_installed_is_replaced(root, cli):
    earlier = {"type": "command", "command": sys.executable, "args": ["-P", "-m", "statemachines", "claude", "hook"]}
    (root / LOCAL).parent.mkdir(exist_ok=True)
    (root / LOCAL).write_text(json.dumps({"hooks": {"Stop": [{"hooks": [earlier]}]}}))
    cli("claude", "install", "--transport", "command")
    [group] = json.loads((root / LOCAL).read_text())["hooks"]["Stop"]
    assert [hook["args"] for hook in group["hooks"]] == [["-P", "-m", "statemachines_claude"]]


def test_our_entry_in_a_tracked_file_is_pointed_out(root, cli):
    assert "leave it out of your commits" not in cli("claude", "install", "--dry-run").out
    (root / ".mcp.json").write_text('{"mcpServers": {}}')
    subprocess.run(["git", "add", ".mcp.json"], check=True)
    assert "leave it out of your commits" in cli("claude", "install").out
