"""Setting a project up, and changing its policy."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from statemachines.kernel import documents
from statemachines.tasks.policy import STANDALONE, Settings
from statemachines.workspace import evidence
from statemachines.workspace.detection import evident_test_command
from statemachines.workspace.settings import EXECUTION, PROJECT, render

if TYPE_CHECKING:
    from statemachines.services.project import Project

_GITIGNORE = f"# Only the settings are tracked.\n*\n!/{EXECUTION}\n!/{PROJECT}\n"


class Setup:
    def __init__(self, project: "Project") -> None:
        self._project = project
        self._workspace = project.workspace

    def first_use(self) -> None:
        self._lay_out(may_create_journal=False)

    def _lay_out(self, *, may_create_journal: bool) -> list[Path]:
        """Make what is missing, and give the files made. Any number of processes may do this at once.

        The order lets a kill fall anywhere: the journal comes before any settings, which would read as a lost
        journal, and `execution.json` before `project.json`, which alone would read as the compatibility policy.
        """
        workspace = self._workspace
        is_new = workspace.is_new
        self._project.open_journal(create=is_new or may_create_journal)
        settings = workspace.settings_files.folder
        files = {folder / ".gitignore": _GITIGNORE.encode() for folder in (settings, workspace.folder)}
        if is_new:
            files[settings / EXECUTION] = render(STANDALONE)
        if may_create_journal or not workspace.set_up_marker.exists():
            files[settings / PROJECT] = self._first_settings()
        made = [path for path, content in files.items() if _create(path, content)]
        (workspace.folder / "evidence").mkdir(exist_ok=True)
        _create(workspace.set_up_marker, b"")
        return made

    def _first_settings(self) -> bytes:
        document = documents.dump(Settings())
        del document["store"]
        if command := evident_test_command(self._workspace.root):
            document["checks"] = {"tests": {"command": command}}
        return render(document)


def _create(path: Path, content: bytes) -> bool:
    if not path.exists():
        with suppress(FileExistsError):
            evidence.write(path, content, overwrite=False)
            return True
    return False
