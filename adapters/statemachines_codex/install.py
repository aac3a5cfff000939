"""Registers the MCP server and the skill with Codex, and leaves the rest of the user's configuration as it is."""

import os
import stat
import sys
import tomllib
from collections.abc import MutableMapping
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path

import tomlkit
from attrs import frozen
from tomlkit.items import InlineTable

from statemachines.kernel.errors import InvalidInput, missing_extra
from statemachines.workspace import evidence
from statemachines_codex import SERVER_NAME

SKILL = "skills/statemachines-cer/SKILL.md"
DEFAULTS = {
    # Codex gives an MCP server only the variables that it is told to, and ours starts a Codex of its own.
    "env_vars": ["CODEX_HOME", "CODEX_API_KEY", "OPENAI_API_KEY", "STATEMACHINES_STORE", "VIRTUAL_ENV"],
    "tool_timeout_sec": 86_400,  # a call stays parked until the batches are done
}


@frozen
class Installed:
    config: str
    skill: str
    changed: tuple[str, ...]


def install(home: Path | None = None, *, dry_run: bool = False) -> Installed:
    """Each file is replaced in one step, the configuration last, so that repeating this completes it after a crash."""
    if find_spec("mcp") is None:
        raise missing_extra("mcp")
    home = home or Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")
    config, skill = home / "config.toml", home / SKILL
    wanted = {skill: files(__package__).joinpath("SKILL.md").read_bytes(), config: _merged(config)}
    changed = [path for path, content in wanted.items() if _content(path) != content]
    for path in () if dry_run else changed:
        mode = stat.S_IMODE(path.stat().st_mode) if path.exists() else 0o600
        with evidence.writing(path.resolve()) as file:  # through a link, as dotfile managers make them
            os.chmod(file.name, mode)  # first, because the configuration may hold keys
            file.write(wanted[path])
    return Installed(str(config), str(skill), tuple(map(str, changed)))


def _merged(config: Path) -> bytes:
    fix = "correct that file; nothing was changed"
    try:
        text = _content(config).decode("utf-8-sig")
        tomllib.loads(text)
    except UnicodeDecodeError:
        raise InvalidInput.of(f"{config}: is not UTF-8 text", fix="save it as UTF-8; nothing was changed") from None
    except tomllib.TOMLDecodeError as error:
        raise InvalidInput.of(f"{config}: is not TOML: {error}", fix=fix) from None
    document = tomlkit.parse(text.replace("\r\n", "\n"))
    servers = document.setdefault("mcp_servers", tomlkit.table(is_super_table=True))
    if not isinstance(servers, MutableMapping):
        raise InvalidInput.of(f"{config}: mcp_servers must be a table", fix=fix)
    ours = servers.get(SERVER_NAME, {})
    if not isinstance(ours, MutableMapping) or "url" in ours:
        raise InvalidInput.of(f"{config}: mcp_servers.{SERVER_NAME} is something else", fix="rename or remove it")
    launch = {"command": sys.executable, "args": ["-P", "-m", "statemachines", "mcp", "--tools", "codex"]}
    entry = launch | {key: value for key, value in DEFAULTS.items() if key not in ours}
    if ours:
        ours.update({key: value for key, value in entry.items() if ours.get(key) != value})
    else:
        table = tomlkit.inline_table() if isinstance(servers, InlineTable) else tomlkit.table()
        table.update(entry)
        servers[SERVER_NAME] = table
    return document.as_string().replace("\n", "\r\n" if "\r\n" in text else "\n").encode()


def _content(path: Path) -> bytes:
    return path.read_bytes() if path.exists() else b""
