"""A JSON file that we share with the user. Taking our entries out again leaves it as it was, byte for byte."""

import json
from pathlib import Path

from statemachines_claude import layout
from statemachines_claude.events import at
from statemachines_claude.setup import entries, jsontext
from statemachines_claude.setup.entries import FOREGROUND, Json


class ClientFile:
    def __init__(self, root: Path, name: str) -> None:
        self.path = root / name
        self.document = entries.load(self.path)
        self._content = self.path.read_bytes() if self.path.exists() else None
        noted = entries.load(root / layout.RECEIPT).get(name)
        if noted is not None and not isinstance(noted, dict):  # the first release noted only this value
            noted = {"had": {"env": {FOREGROUND: noted}}}
        self.noted: Json | None = noted
        """From the receipt: what the user `had` where we write, and the `text` of a file that held no value."""
        self.theirs, had = self.document, at(noted, "had") or {}
        if name != layout.SERVERS:
            self.theirs = entries.without_ours(self.document, had)
        elif entries.wrote_server(root):
            self.theirs = entries.without_server(self.document, had)

    def receipt(self, ours: Json) -> Json | None:
        """What to note before `ours` goes in. None if the file is wholly ours."""
        if self._content is None or (self.noted is None and self.document and not self.theirs):
            return None
        text = self._content.decode("latin-1") if self.document == self.theirs else at(self.noted, "text")
        return {"had": entries.overlap(self.theirs, ours), **({"text": text} if _is_blank(self.theirs) else {})}

    def holding(self, document: Json) -> bytes | None:
        """The file's content with this document in it. None if there is to be no file."""
        if document == self.document:
            return self._content
        if isinstance(text := at(self.noted, "text"), str) and document == _value_of(text.encode("latin-1")):
            return text.encode("latin-1")
        if not document and self.noted is None and not self.path.is_symlink():
            return None
        return jsontext.rewritten(self._content or b"", document)


def _is_blank(value: object) -> bool:
    return all(map(_is_blank, value.values())) if isinstance(value, dict) else value == []


def _value_of(content: bytes) -> object:
    return json.loads(content) if content.strip() else {}
