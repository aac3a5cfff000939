"""Copies of the settings from before each migration. A backup's id ends in the hash of its manifest."""

from datetime import UTC, datetime
from pathlib import Path

from attrs import evolve

from statemachines.kernel import codec
from statemachines.kernel.errors import Reason, Refused
from statemachines.kernel.ledger import not_found
from statemachines.workspace import evidence
from statemachines.workspace.settings import Contents, digest, label

_MANIFEST = "manifest.json"
_BY_HAND = "migrate again with --to, or edit the settings yourself"


class Backups:
    def __init__(self, settings_folder: Path) -> None:
        self.folder = settings_folder / "backups" / "execution"

    def keep(self, before: Contents, after: Contents) -> str:
        hashes = {name: {"before": digest(before[name]), "after": digest(after[name])} for name in before}
        manifest = codec.pretty({"schemaVersion": 1, "files": hashes}).encode()
        id = f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{_seal(manifest)}"
        for name, content in {**before, _MANIFEST: manifest}.items():
            if content is not None:
                evidence.write(self.folder / id / name, content)
        return id

    def restorable(self, id: str, now: Contents) -> Contents:
        """What the backup holds. Refuses if it cannot safely take the place of `now`."""
        folder = self.folder / id
        if not folder.is_dir():
            latest = sorted(path.parent.name for path in self.folder.glob(f"*/{_MANIFEST}"))[-5:]
            fix = f"the latest are {', '.join(latest)}" if latest else f"there are none; {_BY_HAND}"
            raise Refused(evolve(not_found("backup", f"{id} in {self.folder}").reasons[0], fix=fix))
        manifest = evidence.read(folder, _MANIFEST) or b""
        if not id.endswith(f"-{_seal(manifest)}"):
            raise _unsafe(f"{folder / _MANIFEST} is damaged")
        hashes = codec.loads(manifest)["files"]
        saved = {name: evidence.read(folder, name) for name in now}
        faults = [f"{folder / name} is damaged" for name in now if digest(saved[name]) != hashes[name]["before"]]
        faults += [
            f"{label(name)} has changed since that migration"
            for name in now
            if digest(now[name]) != hashes[name]["after"]
        ]
        if faults:
            raise _unsafe(*faults)
        return saved


def _unsafe(*faults: str) -> Refused:
    """To roll a migration back, its backup is intact and the settings have not changed since."""
    return Refused(*(Reason("rollback-unsafe", fault, _BY_HAND) for fault in faults))


def _seal(manifest: bytes) -> str:
    return str(digest(manifest))[:16]
