"""Plans an installation or its removal as a list of whole files, then writes them one by one.

Each file is replaced in one step, and hooks are never there without what they need. So a kill leaves a project
that works, and the same command finishes the job.
"""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from attrs import frozen

from statemachines import Reason, Unavailable
from statemachines.adapter import documents, missing_extra
from statemachines.adapter.workspace import Workspace, replace_file, repository_around
from statemachines_claude import layout
from statemachines_claude.calls import PROGRAM, SERVER, own_program
from statemachines_claude.setup import client, entries, texts
from statemachines_claude.setup.entries import Transport
from statemachines_claude.setup.files import ClientFile
from statemachines_claude.setup.installation import Installation, install_command, worktree_is_guarded, worktrees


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


def install(workspace: Workspace, transport: Transport | None, shared: bool) -> Plan:
    """With no transport, the one that is installed stays."""
    transport = transport or Installation(workspace.root).transport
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
    settings, server_file = ClientFile(root, home), ClientFile(root, layout.SERVERS)
    ours, entry = entries.additions(transport, shared), entries.command(entries.SERVE, shared)
    servers = entries.with_server(server_file.document, entry, server_file.theirs) if has_server else server_file.theirs
    receipt = entries.load(root / layout.RECEIPT) | {
        home: settings.receipt(entries.additions(Transport.MCP, shared=False)),  # all that we would ever take out
        layout.SERVERS: server_file.receipt({"mcpServers": {}}) if has_server else server_file.noted,
    }
    receipt = {name: noted for name, noted in receipt.items() if noted is not None}
    program = PROGRAM if shared else shlex.join(own_program())
    written = texts.texts(workspace.settings(), program, has_server)
    kept = [path for path in written if (root / path).exists() and not _is_marked(root / path)]
    written = {path: text for path, text in written.items() if path not in kept}
    only_ours = servers.keys() == {"mcpServers"} and servers["mcpServers"].keys() == {SERVER}
    private = [layout.RECEIPT, home, *written, *([layout.SERVERS] if only_ours else [])]
    server_change = Change(server_file.path, server_file.holding(servers))
    changes = [
        *_exclusion(root, [layout.RECEIPT, layout.LOCAL_SETTINGS] if shared else private),
        Change(root / layout.RECEIPT, (documents.pretty(receipt) + "\n").encode() if receipt else None),
        *(Change(root / path, text.encode()) for path, text in written.items()),
        *([server_change] if has_server else []),
        Change(settings.path, settings.holding(entries.merged(settings.theirs, ours))),
        *([_removal(root, layout.LOCAL_SETTINGS)] if shared else []),
        *([] if has_server else [server_change]),
    ]
    notes = [f"{path} is your own, and was kept." for path in kept]
    if version is None:
        notes.append(f"There is no `claude` on PATH to ask for its version; {client.OLDEST} or later is needed.")
    if has_server and not shared and (not only_ours or _is_tracked(workspace, layout.SERVERS)):
        notes.append(f"Our entry in {layout.SERVERS} names this machine's Python, so leave it out of your commits.")
    elsewhere = [] if shared else [folder for folder in worktrees(root) if not folder.is_relative_to(root)]
    obstacles = [*client.settings_allow_hooks(root), *(worktree_is_guarded(w, transport) for w in elsewhere)]
    notes += [f"Note that {reason.message}. To mend that: {reason.fix}" for reason in obstacles if reason]
    return Plan(tuple(filter(_differs, changes)), tuple(notes))


def uninstall(workspace: Workspace) -> Plan:
    root = workspace.root
    changes = [
        *(_removal(root, name) for name in (layout.LOCAL_SETTINGS, layout.SHARED_SETTINGS, layout.SERVERS)),
        *(Change(root / path, None) for path in texts.PATHS if _is_marked(root / path)),
        Change(root / layout.RECEIPT, None),
        *_exclusion(root, []),
    ]
    folders = {root / folder for path in texts.PATHS for folder in Path(path).parents[:-1]}
    return Plan(tuple(filter(_differs, changes)), vacated=tuple(sorted(folders, reverse=True)))


def _removal(root: Path, name: str) -> Change:
    file = ClientFile(root, name)
    return Change(file.path, file.holding(file.theirs))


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


def _is_tracked(workspace: Workspace, path: str) -> bool:
    """Git's exclude file does nothing for such a file."""
    return bool(repository_around(workspace.root) and workspace.snapshots.tracked(workspace.root, [path]))


def _is_marked(path: Path) -> bool:
    return path.is_file() and texts.MARK.encode() in path.read_bytes()


def _differs(change: Change) -> bool:
    return change.content != (change.path.read_bytes() if change.path.exists() else None)
