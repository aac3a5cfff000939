import stat
import sys
import tomllib

import pytest

from statemachines.workspace import evidence
from statemachines_codex.install import SKILL, install

CONFIGS = {
    "plain": '# mine\nmodel = "x"  # the good one\n\n[features]\napps = false\n',
    "other-server": '[mcp_servers.docs]\n# keep\ncommand = "docs"\n\n[profiles."é"]\nmodel = "y"\n',
    "split": '[mcp_servers.a]\ncommand = "a"\n[tui]\nx = 1  # between\n[mcp_servers.b]\ncommand = "b"\n',
    "inline": 'mcp_servers = { docs = { command = "docs" } }  # inline\nmodel = "x"\n',
    "dotted": 'mcp_servers.docs.command = "docs"  # dotted\nmodel = "x"\n[tui]\nx = 1\n',
    "no-final-newline": 'model = "x"  # last',
    "crlf": '# mine\r\nmodel = "x"\r\n',
    "bom": '\ufeff# mine\nmodel = "x"\n',
}


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / "my codex é"))
    (tmp_path / "my codex é").mkdir()
    return tmp_path / "my codex é"


def config_in(home):
    return tomllib.loads((home / "config.toml").read_text("utf-8"))


@pytest.mark.parametrize("text", CONFIGS.values(), ids=CONFIGS)
def test_merging_keeps_every_setting_and_comment_and_can_be_repeated(home, cli, text):
    (home / "config.toml").write_bytes(text.encode())
    assert len(cli("codex", "install", "--json").json["changed"]) == 2

    merged, before = config_in(home), tomllib.loads(text.removeprefix("\ufeff"))
    entry = merged["mcp_servers"].pop("statemachines")
    assert merged == {"mcp_servers": {}, **before}
    assert [entry["command"], *entry["args"][-2:]] == [sys.executable, "--tools", "codex"]
    written = (home / "config.toml").read_bytes().decode()
    assert all(line.partition("#")[2] in written for line in text.splitlines())
    assert written.count("\r\n") == (written.count("\n") if "\r" in text else 0)
    assert cli("codex", "install", "--json").json["changed"] == []


def test_the_users_changes_to_our_entry_stay_but_the_command_follows_this_installation(home):
    ours = '[mcp_servers.statemachines]\ncommand = "/old/python"\ntool_timeout_sec = 5  # mine\nenabled = false\n'
    (home / "config.toml").write_text(ours)
    install()
    entry = config_in(home)["mcp_servers"]["statemachines"]
    assert (entry["command"], entry["tool_timeout_sec"], entry["enabled"]) == (sys.executable, 5, False)


def test_a_linked_private_configuration_stays_linked_and_private(home, tmp_path):
    target = tmp_path / "dotfile.toml"
    target.write_text('model = "x"\n')
    target.chmod(0o640)
    (home / "config.toml").symlink_to(target)
    install()
    assert (home / "config.toml").is_symlink()
    assert "statemachines" in target.read_text()
    assert stat.S_IMODE(target.stat().st_mode) == 0o640


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"model = \n", "line 1"),
        ('model = "x"'.encode("utf-16"), "UTF-8"),
        (b"mcp_servers = 3", "must be a table"),
        (b'mcp_servers.statemachines.url = "http://127.0.0.1:1"', "something else"),
    ],
)
def test_a_configuration_that_cannot_be_merged_is_left_alone(home, cli, content, cause):
    (home / "config.toml").write_bytes(content)
    ran = cli("codex", "install")
    assert (ran.exit_code, cause in ran.err) == (2, True)
    assert {path.name: path.read_bytes() for path in home.iterdir()} == {"config.toml": content}


def test_a_dry_run_writes_nothing(home, cli):
    assert "config.toml" in cli("codex", "install", "--dry-run").out
    assert list(home.iterdir()) == []


def test_a_crash_leaves_the_old_configuration_and_a_repeat_finishes(home, cli, monkeypatch):
    (home / "config.toml").write_text('model = "x"\n')
    replace = evidence.os.replace

    def disk_full(draft, path):
        if path.name == "config.toml":
            raise OSError(28, "No space left on device")
        replace(draft, path)

    with monkeypatch.context() as patched:
        patched.setattr(evidence.os, "replace", disk_full)
        assert cli("codex", "install").exit_code == 3
    assert config_in(home) == {"model": "x"}
    assert install().changed == (str(home / "config.toml"),)
    assert (home / SKILL).read_text("utf-8").startswith("---\nname: statemachines-cer")


def test_the_server_is_given_the_variable_that_holds_a_providers_key(home):
    (home / "config.toml").write_text('[model_providers.mine]\nenv_key = "MY_KEY"\n')
    install()
    assert {"CODEX_HOME", "MY_KEY"} <= set(config_in(home)["mcp_servers"]["statemachines"]["env_vars"])


@pytest.mark.parametrize("text", CONFIGS.values(), ids=CONFIGS)
def test_uninstalling_leaves_the_users_settings_and_comments(home, cli, text):
    (home / "config.toml").write_bytes(text.encode())
    before = tomllib.loads(text.removeprefix("\ufeff"))
    install()
    assert len(cli("codex", "uninstall", "--dry-run", "--json").json["changed"]) == 2
    assert len(cli("codex", "uninstall", "--json").json["changed"]) == 2
    assert (config_in(home), (home / SKILL).parent.exists()) == (before, False)
    assert all(line.partition("#")[2] in (home / "config.toml").read_text("utf-8") for line in text.splitlines())
    assert cli("codex", "uninstall", "--json").json["changed"] == []


def test_uninstalling_keeps_the_comment_above_the_next_table(home, cli):
    (home / "config.toml").write_text('model = "x"\n')
    install()
    (home / "config.toml").write_text((home / "config.toml").read_text() + "\n# about the screen\n[tui]\nx = 1\n")
    cli("codex", "uninstall")
    assert (home / "config.toml").read_text() == 'model = "x"\n\n# about the screen\n[tui]\nx = 1\n'


def test_the_server_is_given_the_journals_and_the_toolchains_variables_also_after_an_upgrade(home, monkeypatch):
    (home / "config.toml").write_text('[mcp_servers.statemachines]\ncommand = "old"\nenv_vars = ["MINE"]\n')
    monkeypatch.setenv("CARGO_TARGET_DIR", "the value is never written")
    install()
    names = config_in(home)["mcp_servers"]["statemachines"]["env_vars"]
    assert {"MINE", "PGPASSWORD", "VIRTUAL_ENV", "JAVA_HOME", "CARGO_TARGET_DIR"} <= {*names}
    assert "never written" not in (home / "config.toml").read_text()
