"""Registers the MCP server and the skill with Codex, and leaves the rest of the user's configuration as it is."""

import os
import re
import sys
import tomllib
from collections.abc import Callable
from contextlib import suppress
from importlib.resources import files
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path
from typing import Any

import tomlkit
from attrs import frozen
from tomlkit.items import InlineTable, Table

from statemachines import InvalidInput
from statemachines.adapter import missing_extra
from statemachines.adapter.workspace import replace_file
from statemachines_codex import SERVER_NAME

SKILL = "skills/statemachines-cer/SKILL.md"
TOOL_SECONDS = 86_400  # a call stays parked until the batches are done

# Codex gives an MCP server only the variables that it is told to, and ours starts a Codex and runs checks.
VARIABLES = (
    *("CODEX_HOME", "OPENAI_API_KEY", "STATEMACHINES_STORE", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"),
    *(
        "HTTP_PROXY",
        "HTTPS_PROXY",
        "NO_PROXY",
        "http_proxy",
        "https_proxy",
        "no_proxy",
        "SSL_CERT_FILE",
        "SSL_CERT_DIR",
    ),
    *(
        "PGPASSWORD",
        "PGPASSFILE",
        "PGHOST",
        "PGPORT",
        "PGUSER",
        "PGDATABASE",
        "PGSERVICE",
        "PGSSLMODE",
        "PGSSLROOTCERT",
    ),
    *("VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH", "PYENV_ROOT", "PYENV_VERSION", "UV_PROJECT_ENVIRONMENT"),
    *("NODE_PATH", "NODE_OPTIONS", "NODE_EXTRA_CA_CERTS", "NVM_DIR", "PNPM_HOME", "VOLTA_HOME", "LD_LIBRARY_PATH"),
    *("CARGO_HOME", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "GOROOT", "GOPATH", "GOFLAGS", "GOMODCACHE", "GOPROXY"),
    *("JAVA_HOME", "GRADLE_USER_HOME", "MAVEN_OPTS", "DOTNET_ROOT", "GEM_HOME", "CC", "CXX", "PKG_CONFIG_PATH"),
    *("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "CLAUDE_CONFIG_DIR"),  # for a reviewer
)
_OF_A_TOOLCHAIN = re.compile(
    r"(PG[A-Z]|PYTHON|UV_|PIP_|POETRY_|CONDA_|NODE_|npm_config_|CARGO_|RUST|GO[A-Z]|JAVA_|GRADLE_)"
)


@frozen
class Installed:
    config: str
    skill: str
    changed: tuple[str, ...]


def install(home: Path | None = None, *, dry_run: bool = False) -> Installed:
    """Each file is replaced in one step, the configuration last, so that repeating this completes it after a crash."""
    if find_spec("mcp") is None:
        raise missing_extra("mcp")
    config, skill = _places(home)
    wanted = {skill: files(__package__).joinpath("SKILL.md").read_bytes(), config: _merged(config)}
    changed = [path for path, content in wanted.items() if _content(path) != content]
    for path in () if dry_run else changed:
        replace_file(path, wanted[path], new_mode=0o600)  # the configuration may come to hold keys
    return Installed(str(config), str(skill), tuple(map(str, changed)))


def uninstall(home: Path | None = None, *, dry_run: bool = False) -> Installed:
    """Nothing is touched if the configuration cannot be edited safely."""
    config, skill = _places(home)
    without = _without_ours(config)
    changed = [*[config] * (without is not None), *[skill] * skill.exists()]
    if not dry_run:
        if without is not None:
            replace_file(config, without)
        skill.unlink(missing_ok=True)
        with suppress(OSError):  # the user keeps something of their own there
            skill.parent.rmdir()
    return Installed(str(config), str(skill), tuple(map(str, changed)))


def _places(home: Path | None) -> tuple[Path, Path]:
    home = home or Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")
    return home / "config.toml", home / SKILL


def _read(config: Path) -> tuple[str, dict[str, Any]]:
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
    return text, settings


def _edited(config: Path, text: str, wanted: dict[str, Any], edit: Callable[[str], str]) -> bytes:
    edited = edit(text.replace("\r\n", "\n"))
    if {"mcp_servers": {}} | tomllib.loads(edited) != wanted:
        raise InvalidInput.of(f"{config}: cannot be edited safely", fix=f"remove mcp_servers.{SERVER_NAME} from it")
    return edited.replace("\n", "\r\n" if "\r\n" in text else "\n").encode()


def _merged(config: Path) -> bytes:
    text, settings = _read(config)
    ours = settings["mcp_servers"].get(SERVER_NAME, {})
    launch = {"command": sys.executable, "args": ["-P", "-m", "statemachines", "mcp", "--tools", "codex"]}
    listed = ours["env_vars"] if isinstance(ours.get("env_vars"), list) else []
    needed = dict.fromkeys([*VARIABLES, *_provider_keys(settings), *filter(_OF_A_TOOLCHAIN.match, sorted(os.environ))])
    variables = {"env_vars": [*listed, *(name for name in needed if name not in listed)]}
    settings["mcp_servers"][SERVER_NAME] = entry = (
        launch | {"tool_timeout_sec": TOOL_SECONDS} | ours | launch | variables
    )
    return _edited(config, text, settings, lambda plain: _with_entry(plain, entry))


def _without_ours(config: Path) -> bytes | None:
    text, settings = _read(config)
    if settings["mcp_servers"].pop(SERVER_NAME, None) is None:
        return None
    return _edited(config, text, settings, _without_entry)


def _without_entry(text: str) -> str:
    """Comments after our last key are the next table's, though the parser counts them as ours."""
    document: Any = tomlkit.parse(text)
    ours = document["mcp_servers"][SERVER_NAME]
    lines = tomlkit.dumps(ours).splitlines(keepends=True) if isinstance(ours, Table) else []
    theirs = "".join(reversed(list(takewhile(lambda line: line.lstrip()[:1] in ("", "#"), reversed(lines)))))
    del document["mcp_servers"][SERVER_NAME]
    without = tomlkit.dumps(document)
    if theirs.strip():
        pairs = zip(text.splitlines(keepends=True), without.splitlines(keepends=True), strict=False)
        start = sum(len(line) for line, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
        without = without[:start] + theirs.lstrip("\n") + without[start:]
    return without.rstrip("\n") + "\n" * bool(without.strip())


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
