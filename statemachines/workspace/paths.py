"""Paths as people type them, compared as the file system sees them."""

import os
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath

FOLDER = ".statemachines"


def real(path: str | os.PathLike[str]) -> Path:
    """Like `Path.resolve`, but a loop of links is no error."""
    return Path(os.path.realpath(path))


def inside(root: Path, text: str | Path) -> str | None:
    """`text` resolved, as a POSIX path relative to `root` ("." for the root itself), or None if it leads outside."""
    typed = str(text).replace("\\", "/") if isinstance(text, str) else str(text)
    if "\0" in typed or (os.name != "nt" and PureWindowsPath(typed).drive.endswith(":")):
        return None
    base = real(root)
    try:
        target = real(base / typed)
    except UnicodeEncodeError:  # no file can have this name, in this locale
        return None
    return target.relative_to(base).as_posix() if target.is_relative_to(base) else None


def resolved(root: Path, paths: Iterable[str]) -> tuple[str, ...]:
    """Each once, relative to `root`. One that leads outside it starts with `../`, for a guard to refuse."""
    return tuple(dict.fromkeys(inside(root, path) or f"../{path}" for path in paths))


def ignores_case(root: Path) -> bool:
    """Whether names that differ only in letter case are one file in `root`. Found without writing anything."""
    folder = real(root)
    with os.scandir(folder) as entries:
        probe = next((Path(entry) for entry in entries if entry.name.isascii() and _has_case(entry.name)), None)
    if probe is None:
        return folder != folder.parent and ignores_case(folder.parent)
    try:
        return os.path.samestat(probe.lstat(), probe.with_name(probe.name.swapcase()).lstat())
    except FileNotFoundError:
        return False


def host_name() -> str:
    return os.uname().nodename if hasattr(os, "uname") else os.environ["COMPUTERNAME"]


def checkout_id(path: Path) -> str:
    """A checkout's name among all the hosts that share a journal."""
    return f"{host_name()}:{real(path).as_posix()}"


def _has_case(name: str) -> bool:
    return name != name.swapcase()


def paths_from(folder: Path | None, typed: Iterable[str | Path]) -> tuple[str, ...]:
    """Paths as they were typed in `folder`. A blank one stays blank, to be refused."""
    return tuple(os.path.join(folder, path) if folder and str(path).strip() else str(path) for path in typed)
