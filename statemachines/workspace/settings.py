"""The two settings files, read and changed as a pair.

A change is first written whole as one pending record, which readers lay over the files. So a process killed
between the two files leaves the change made, not half made.
"""

import os
import re
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from statemachines.evidence.checks import CheckSettings
from statemachines.journal.files import sync_folder
from statemachines.kernel import codec, documents
from statemachines.kernel.errors import Command, InvalidInput, Reason, Unavailable
from statemachines.workspace import evidence
from statemachines.workspace.paths import FOLDER

EXECUTION = "execution.json"
PROJECT = "project.json"

Contents = dict[str, bytes | None]
"""What each settings file holds; None where there is no such file."""

_PASSWORD = re.compile(r'://[^:/@"]*:(?!\d+/)[^"]*@|password\s*=', re.IGNORECASE)


class SettingsFiles:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._pending = folder / "pending.json"

    def exist(self) -> bool:
        return any(os.path.lexists(self.folder / name) for name in (EXECUTION, PROJECT))

    def read(self, name: str) -> bytes | None:
        change = self._pending_change(name)
        content = self._on_disk(name)
        return change.get(digest(content), content)  # if it is not there, it is done, or someone has edited since

    def parse(self, name: str) -> Any:
        """The file as plain values. Raises `FileNotFoundError` if there is none."""
        if (content := self.read(name)) is None:
            raise FileNotFoundError(self.folder / name)
        try:
            document = documents.parse(content, label(name))
        except InvalidInput:
            _refuse_password(_rough_text(content).partition('"store"')[2])  # a syntax error quotes what is near it
            raise
        if isinstance(document, dict):
            _refuse_password(str(document.get("store")))
        return document

    def store(self) -> str | None:
        """The journal that `project.json` names. A fault elsewhere in the file does not hide it."""
        try:
            document = self.parse(PROJECT)
        except FileNotFoundError:
            return None
        except InvalidInput:
            if any(map(_looks_like_store, re.findall(r"\w+", _rough_text(self.read(PROJECT) or b"")))):
                raise
            return None
        if not isinstance(document, dict):
            return None
        if "store" not in document and (misspelt := next(filter(_looks_like_store, document), None)):
            raise InvalidInput.of(f"{label(PROJECT)}: {misspelt} is not a known key; did you mean store?")
        store: str | None = documents.load(documents.Text | None, document.get("store"), f"{label(PROJECT)}: store")
        return store

    def contents(self) -> Contents:
        return {name: self.read(name) for name in (EXECUTION, PROJECT)}

    def fingerprints(self) -> dict[str, str]:
        """A digest of each setting, by its name, which stays the same however the file is laid out or saved."""
        found = {}
        for name in (EXECUTION, PROJECT):
            try:
                document = self.parse(name)
            except (OSError, InvalidInput):
                document = None
            if not isinstance(document, dict):
                found[name] = "unreadable"
                continue
            for key, value in document.items():
                named = value if key == "checks" and isinstance(value, dict) else None
                parts = {key: value} if named is None else {f"checks.{check}": each for check, each in named.items()}
                found |= {setting(name, part): codec.digest(each)[:16] for part, each in parts.items()}
        return found

    def replace(self, before: Contents, after: Contents) -> None:
        """Change the files together, if they still hold `before`."""
        self.finish()
        changes = {
            name: {"replaces": digest(before[name]), "hex": None if content is None else content.hex()}
            for name, content in after.items()
        }
        try:
            if self.contents() == before:
                with suppress(FileExistsError):
                    evidence.write(self._pending, codec.dumps(changes), overwrite=False)
                self.finish()
        except OSError as error:
            if self.contents() != after:
                raise
            raise _half_written(error) from None
        if self.contents() != after:
            raise _changed_meanwhile()

    def finish(self) -> None:
        """Bring the files up to a pending change."""
        if not self._pending.exists():
            return
        for name, content in self.contents().items():
            if content is None:
                (self.folder / name).unlink(missing_ok=True)
            elif content != self._on_disk(name):
                evidence.write(self.folder / name, content)
        sync_folder(self.folder)
        self._pending.unlink(missing_ok=True)

    def _pending_change(self, name: str) -> dict[str | None, bytes | None]:
        """The file's new content, under the digest of what that replaces."""
        with suppress(FileNotFoundError, NotADirectoryError, ValueError, TypeError, KeyError):
            change = codec.loads(self._pending.read_bytes())[name]
            return {change["replaces"]: None if change["hex"] is None else bytes.fromhex(change["hex"])}
        return {}

    def _on_disk(self, name: str) -> bytes | None:
        if not os.path.lexists(path := self.folder / name):
            return None
        if not path.is_file():
            raise InvalidInput.of(f"{label(name)}: is not a regular file")
        with path.open("rb") as file:
            return file.read(documents.MAX_BYTES + 1)


def label(name: str) -> str:
    return f"{FOLDER}/{name}"


def setting(file: str, key: str) -> str:
    return f"{key} in {file}"


def digest(content: bytes | None) -> str | None:
    return None if content is None else sha256(content).hexdigest()


def render(document: object) -> bytes:
    return (codec.pretty(documents.dump(document)) + "\n").encode()


def written(check: CheckSettings) -> dict[str, Any]:
    """A check as a person would write it, without the keys that it leaves alone."""
    return {key: value for key, value in documents.dump(check).items() if value}


def _half_written(error: OSError) -> Unavailable:
    """Both settings files can be written."""
    message = f"the change is in force, but the files may not show it yet: {error}"
    way = "mend that, then", Command.of("init", by="person")
    return Unavailable(Reason.mended_by("settings-pending", message, *way))


def _changed_meanwhile() -> Unavailable:
    """Nothing else changes the settings while a command does."""
    message = "something else changed the settings at the same time"
    return Unavailable(Reason("settings-busy", message, "look at them, then repeat the command", retryable=True))


def _looks_like_store(word: str) -> bool:
    return word.lower() in ("store", "stores", "stor", "stroe", "sotre", "storage")


def _rough_text(content: bytes) -> str:
    """The ASCII in a file of any encoding, however broken."""
    return content.replace(b"\0", b"").decode("ascii", "ignore")


def _refuse_password(store: str) -> None:
    if _PASSWORD.search(store):
        fix = "take the password out, and give it in PGPASSWORD, ~/.pgpass or STATEMACHINES_STORE"
        raise InvalidInput.of(f"{label(PROJECT)}: store holds a password, and this file is tracked", fix=fix) from None
