"""Where a batch's scope lies on this host."""

import os
from itertools import takewhile
from pathlib import Path

from statemachines.cer.commands.holding import Ground
from statemachines.cer.machines.batch import BATCH, batch_key
from statemachines.cer.machines.thread import THREAD
from statemachines.operations.context import Context
from statemachines.workspace.paths import host_name, ignores_case, inside
from statemachines.workspace.root import Workspace


def survey(workspace: Workspace, root: str, scope: tuple[str, ...], snapshot: str | None = None) -> Ground | None:
    if (checkout := _checkout(workspace, root)) is None:
        return None
    paths = []
    # An entry may go on in prose, as in "src/app.py (only the parser)".
    first_words = (word for entry in scope for word in entry.split()[:1] if os.path.exists(Path(root, word)))
    for typed in (*scope, *first_words) or (".",):
        # A pattern holds the folder in which it starts to vary.
        fixed = takewhile(lambda part: not {"*", "?"} & set(part), typed.strip().replace("\\", "/").split("/"))
        target = Path(root, "/".join(fixed))
        paths.append(inside(checkout, target) or ("." if inside(target, checkout) else None))
    if not (held := tuple(dict.fromkeys(filter(None, paths)))):
        return None
    id = workspace.checkout_ids(checkout, host_name())[0]
    return Ground(id, held, workspace.policy().max_parallel_workers, ignores_case(checkout), snapshot)


def witness(context: Context, thread: str, batch: str, *, starts: bool) -> str | None:
    """The source of the project's checkout that a batch works in, as it starts, or ends having been seen to start."""
    workspace, serving = context.workspace, context.journal.find(THREAD, thread)
    known = context.journal.find(BATCH, batch_key(thread, batch))
    if serving is None or not (starts or (known and known.data.snapshot)):
        return None
    checkout = _checkout(workspace, serving.data.binding.target_root)
    is_ours = checkout is not None and Workspace(checkout).main_root == workspace.main_root
    return workspace.snapshots.take(checkout) if checkout and is_ours else None


def _checkout(workspace: Workspace, root: str) -> Path | None:
    if not os.path.isdir(root):
        return None
    return workspace.root if inside(Path(root), workspace.root) else Workspace.find(root).root
