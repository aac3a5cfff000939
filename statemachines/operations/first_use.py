"""Makes a project's files and its journal."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from statemachines.evidence.policy import STANDALONE, Settings
from statemachines.kernel import documents
from statemachines.workspace import evidence
from statemachines.workspace.detection import evident_suites
from statemachines.workspace.root import GITIGNORE, Workspace
from statemachines.workspace.settings import EXECUTION, PROJECT, render, written


def lay_out(workspace: Workspace, open_journal: Callable[[bool], object], *, may_create_journal: bool) -> list[Path]:
    """Make what is missing, and give the files made. Any number of processes may do this at once.

    The order lets a kill fall anywhere: the journal comes before any settings, which would read as a lost
    journal, and `execution.json` before `project.json`, which alone would read as the compatibility policy.
    """
    root = f"the project's folder {str(workspace.root)!a}"
    documents.load(str, str(workspace.root), root)  # paths are stored as text
    is_new = workspace.is_new
    open_journal(is_new or may_create_journal)
    settings = workspace.settings_files.folder
    files = {folder / ".gitignore": GITIGNORE.encode() for folder in (settings, workspace.folder)}
    if is_new:
        files[settings / EXECUTION] = render(STANDALONE)
    if may_create_journal or not workspace.set_up_marker.exists():
        files[settings / PROJECT] = _first_settings(workspace)
    made = [path for path, content in files.items() if _create(path, content)]
    (workspace.folder / "evidence").mkdir(exist_ok=True)
    _create(workspace.set_up_marker, b"")
    return made


def _first_settings(workspace: Workspace) -> bytes:
    document = documents.dump(Settings())
    del document["store"], document["agents"], document["setup"]
    for name, check in evident_suites(workspace.root).items():
        document["checks"][name] = written(check)
    return render(document)


def _create(path: Path, content: bytes) -> bool:
    if not path.exists():
        with suppress(FileExistsError):
            evidence.write(path, content, overwrite=False)
            return True
    return False
