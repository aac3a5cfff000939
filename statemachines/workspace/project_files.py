"""Manifests and tools' files, where one that cannot be read counts as missing."""

import os
import re
from contextlib import suppress
from pathlib import Path

from statemachines.evidence.formats import MAX_BYTES, Document, dig, document_of, text_of

NODE_LOCKS = {
    "pnpm-lock.yaml": "pnpm",
    "pnpm-workspace.yaml": "pnpm",
    "yarn.lock": "yarn",
    "bun.lock": "bun",
    "bun.lockb": "bun",
    "package-lock.json": "npm",
}
_NAMED_AT: dict[str, list[tuple[str, ...]]] = {
    "pyproject.toml": [("project", "name"), ("tool", "poetry", "name")],
    "setup.cfg": [("metadata", "name")],
    "package.json": [("name",)],
}
MANIFESTS = (*_NAMED_AT, "setup.py")


def content_of(path: Path | bytes, limit: int = MAX_BYTES + 1) -> bytes | None:
    """Up to `limit` bytes of a regular file."""
    if os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            return file.read(limit)
    return None


def read_text(path: Path) -> str:
    return text_of(content_of(path))


def read_document(path: Path) -> Document:
    return document_of(path.name, content_of(path)) or {}


def declared_names(manifest: Path) -> list[str]:
    """What one of `MANIFESTS` calls its project."""
    if manifest.name == "setup.py":
        return re.findall(r"""\bname\s*=\s*["']([^"']+)""", read_text(manifest))[:1]
    document = read_document(manifest)
    declared = (dig(document, *keys) for keys in _NAMED_AT[manifest.name])
    return [name for name in declared if isinstance(name, str)]


def entries(folder: Path, *suffixes: str) -> list[Path]:
    with suppress(OSError):
        return [folder / name for name in sorted(os.listdir(folder)) if name.endswith(suffixes or "")]
    return []


def upwards(folder: Path, top: Path | None = None) -> list[Path]:
    """The folder and those around it, as far as `top`."""
    return [each for each in (folder, *folder.parents) if top is None or each.is_relative_to(top)]
