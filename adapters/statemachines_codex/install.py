"""Registers the MCP server and the skill with Codex, and leaves the rest of the user's configuration as it is."""

import os
import sys
import tomllib
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import tomlkit
from attrs import frozen
from tomlkit.items import InlineTable

from statemachines import InvalidInput
from statemachines.adapter import missing_extra
from statemachines.adapter.workspace import replace_file
from statemachines_codex import SERVER_NAME

SKILL = "skills/statemachines-cer/SKILL.md"
TOOL_SECONDS = 86_400  # a call stays parked until the batches are done

# Codex gives an MCP server only the variables that it is told to, and ours starts a Codex of its own.
VARIABLES = ("CODEX_HOME", "OPENAI_API_KEY", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE", "STATEMACHINES_STORE")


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
        replace_file(path, wanted[path], new_mode=0o600)  # the configuration may come to hold keys
    return Installed(str(config), str(skill), tuple(map(str, changed)))


def _merged(config: Path) -> bytes:
    fix = "correct that file; nothing was changed"
    try:
        text = _content(config).decode("utf-8-sig")
        settings = tomllib.loads(text)
    except UnicodeDecodeError:
        raise InvalidInput.of(f"{config}: is not UTF-8 text", fix="save it as UTF-8; nothing was changed") from None
    except tomllib.TOMLDecodeError as error:
        raise InvalidInput.of(f"{config}: is not TOML: {error}", fix=fix) from None
    if not isinstance(servers := settings.setdefault("mcp_servers", {}), dict):
        raise InvalidInput.of(f"{config}: mcp_servers must be a table", fix=fix)
    if not isinstance(ours := servers.get(SERVER_NAME, {}), dict) or "url" in ours:
        raise InvalidInput.of(f"{config}: mcp_servers.{SERVER_NAME} is something else", fix="rename or remove it")
    launch = {"command": sys.executable, "args": ["-P", "-m", "statemachines", "mcp", "--tools", "codex"]}
    defaults = {"env_vars": [*VARIABLES, *_provider_keys(settings)], "tool_timeout_sec": TOOL_SECONDS}
    servers[SERVER_NAME] = entry = launch | defaults | ours | launch
    merged = _with_entry(text.replace("\r\n", "\n"), entry)
    if tomllib.loads(merged) != settings:
        raise InvalidInput.of(f"{config}: cannot be edited safely", fix=f"remove mcp_servers.{SERVER_NAME} from it")
    return merged.replace("\n", "\r\n" if "\r\n" in text else "\n").encode()


def _with_entry(text: str, entry: dict[str, Any]) -> str:
    document: Any = tomlkit.parse(text)
    servers = document.get("mcp_servers", {})
    if SERVER_NAME in servers:
        ours = servers[SERVER_NAME]
        ours.update({key: value for key, value in entry.items() if ours.get(key) != value})
    elif isinstance(servers, InlineTable):
        servers[SERVER_NAME] = entry
    else:  # as text, because tomlkit would put the header beside a dotted key, above settings that are not ours
        return (f"{text.rstrip()}\n\n" if text else "") + tomlkit.dumps({"mcp_servers": {SERVER_NAME: entry}})
    return tomlkit.dumps(document)


def _provider_keys(settings: dict[str, Any]) -> list[str]:
    providers = settings.get("model_providers")
    entries = providers.values() if isinstance(providers, dict) else ()
    return [entry["env_key"] for entry in entries if isinstance(entry, dict) and "env_key" in entry]


def _content(path: Path) -> bytes:
    return path.read_bytes() if path.exists() else b""
