"""Plans an installation or its removal as a list of whole files, then writes them one by one.

Each file is replaced in one step, and hooks are never there without what they need. So a kill leaves a project
that works, and the same command finishes the job.
"""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from attrs import frozen

from statemachines import Reason, Unavailable
from statemachines.adapter import documents, missing_extra
from statemachines.adapter.workspace import Workspace, replace_file, repository_around
from statemachines_claude import layout
from statemachines_claude.calls import PROGRAM, SERVER
from statemachines_claude.events import at
from statemachines_claude.setup import client, entries, texts
from statemachines_claude.setup.entries import FOREGROUND, Json, Transport
from statemachines_claude.setup.installation import install_command, worktree_is_guarded, worktrees


@frozen
class Change:
    path: Path
    content: bytes | None
    """None removes the file."""


@frozen
class Plan:
    changes: tuple[Change, ...]
    notes: tuple[str, ...] = ()
    vacated: tuple[Path, ...] = ()
    """Folders to remove afterwards, if they are empty."""

    def apply(self) -> None:
        for change in self.changes:
            if change.content is None:
                change.path.unlink()
            else:
                replace_file(change.path, change.content)
        for folder in self.vacated:
            with suppress(OSError):
                folder.rmdir()


def install(workspace: Workspace, transport: Transport, shared: bool) -> Plan:
    root, has_server = workspace.root, transport is Transport.MCP
    if has_server and not find_spec("mcp"):
        [lacking] = missing_extra("mcp").reasons
        without = ("or, to do without it,", install_command(Transport.COMMAND))
        raise Unavailable(Reason.mended_by(lacking.code, lacking.message, lacking.fix, *without))
    version = client.version()
    if too_old := client.is_recent(version):
        raise Unavailable(too_old)
    shared = shared or bool(entries.our_hooks(entries.load(root / layout.SHARED_SETTINGS)))
    home = layout.SHARED_SETTINGS if shared else layout.LOCAL_SETTINGS
    settings = entries.load(root / home)
    receipt = entries.load(root / layout.RECEIPT)
    if not entries.our_hooks(settings) and (own := at(settings, "env", FOREGROUND)) is not None:
        receipt[home] = own
    servers = entries.with_server(
        entries.load(root / layout.SERVERS), entries.command(["mcp"], shared) if has_server else None
    )
    written = texts.texts(workspace.settings().model_profile, _program(shared), has_server)
    kept = [path for path in written if (root / path).exists() and not _is_marked(root / path)]
    written = {path: text for path, text in written.items() if path not in kept}
    only_ours = servers.keys() == {"mcpServers"} and servers["mcpServers"].keys() == {SERVER}
    private = [layout.RECEIPT, home, *written, *([layout.SERVERS] if only_ours else [])]
    server_change = list(_json_change(root / layout.SERVERS, servers))
    changes = [
        *_exclusion(root, [layout.RECEIPT, layout.LOCAL_SETTINGS] if shared else private),
        *_json_change(root / layout.RECEIPT, receipt),
        *(Change(root / path, text.encode()) for path, text in written.items()),
        *(server_change if has_server else []),
        *_json_change(root / home, entries.with_ours(settings, transport, shared)),
        *(_removal(root, layout.LOCAL_SETTINGS) if shared else []),
        *([] if has_server else server_change),
    ]
    notes = [f"{path} is your own, and was kept." for path in kept]
    if version is None:
        notes.append(f"There is no `claude` on PATH to ask for its version; {client.OLDEST} or later is needed.")
    if has_server and not shared and not only_ours:
        notes.append(f"Our entry in {layout.SERVERS} names this machine's Python, so leave it out of your commits.")
    elsewhere = [] if shared else [folder for folder in worktrees(root) if not folder.is_relative_to(root)]
    obstacles = [*client.settings_allow_hooks(root), *(worktree_is_guarded(w, transport) for w in elsewhere)]
    notes += [f"Note that {reason.message}. To mend that: {reason.fix}" for reason in obstacles if reason]
    return Plan(tuple(filter(_differs, changes)), tuple(notes))


def uninstall(workspace: Workspace) -> Plan:
    root = workspace.root
    changes = [
        *_removal(root, layout.LOCAL_SETTINGS),
        *_removal(root, layout.SHARED_SETTINGS),
        *_json_change(root / layout.SERVERS, entries.with_server(entries.load(root / layout.SERVERS), None)),
        *(Change(root / path, None) for path in texts.PATHS if _is_marked(root / path)),
        Change(root / layout.RECEIPT, None),
        *_exclusion(root, []),
    ]
    folders = {root / folder for path in texts.PATHS for folder in Path(path).parents[:-1]}
    return Plan(tuple(filter(_differs, changes)), vacated=tuple(sorted(folders, reverse=True)))


def _removal(root: Path, home: str) -> Iterator[Change]:
    """The receipt holds the one value of the user's that we replace."""
    foreground = entries.load(root / layout.RECEIPT).get(home)
    return _json_change(root / home, entries.without_ours(entries.load(root / home), foreground))


def _json_change(path: Path, document: Json) -> Iterator[Change]:
    if document != entries.load(path):
        yield Change(path, (documents.pretty(document) + "\n").encode() if document or path.is_symlink() else None)


def _exclusion(root: Path, paths: list[str]) -> Iterator[Change]:
    """Keep files that name this machine out of commits and snapshots, without touching a tracked .gitignore."""
    if (repository := repository_around(root)) is None:
        return
    file = repository.common_dir / "info/exclude"
    worktree = repository.git_dir.relative_to(repository.common_dir).as_posix()  # which a renamed folder keeps
    heading = (
        f"# {PROGRAM} claude install, in {worktree!a} at {root.relative_to(repository.top).as_posix()!a}\n".encode()
    )
    ending = f"# end of {PROGRAM}\n".encode()
    before = file.read_bytes() if file.exists() else b""
    names = ((root / path).relative_to(repository.top).as_posix() for path in paths)
    patterns = b"".join(os.fsencode("/" + re.sub(r"[][*?\\]", r"\\\g<0>", name) + "\n") for name in names)
    block = heading + patterns + ending if paths else b""
    above, found, below = before.partition(heading)
    if found or block:
        yield Change(file, above + block + below.partition(ending)[2] if found else block + before)


def _program(shared: bool) -> str:
    """The agent's shell need not have our environment on its PATH."""
    script = shutil.which(PROGRAM, path=os.path.dirname(sys.executable))
    return PROGRAM if shared else shlex.join([script] if script else [sys.executable, "-P", "-m", PROGRAM])


def _is_marked(path: Path) -> bool:
    return path.is_file() and texts.MARK.encode() in path.read_bytes()


def _differs(change: Change) -> bool:
    return change.content != (change.path.read_bytes() if change.path.exists() else None)
