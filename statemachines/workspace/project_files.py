"""Manifests and tools' files, where one that cannot be read counts as missing."""

import os
from contextlib import suppress
from pathlib import Path

from statemachines.evidence.formats import MAX_BYTES, Document, document_of, text_of


def content_of(path: Path, limit: int = MAX_BYTES + 1) -> bytes | None:
    """Up to `limit` bytes of a regular file."""
    if os.path.isfile(path):
        with suppress(OSError), path.open("rb") as file:
            return file.read(limit)
    return None


def read_text(path: Path) -> str:
    return text_of(content_of(path))


def read_document(path: Path) -> Document:
    return document_of(path.name, content_of(path)) or {}


def entries(folder: Path, *suffixes: str) -> list[Path]:
    with suppress(OSError):
        return [folder / name for name in sorted(os.listdir(folder)) if name.endswith(suffixes or "")]
    return []


def real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))


def upwards(folder: Path, top: Path | None = None) -> list[Path]:
    """The folder and those around it, as far as `top`."""
    return [each for each in (folder, *folder.parents) if top is None or each.is_relative_to(top)]
