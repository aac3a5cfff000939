"""Where a batch's scope lies on this host."""

import os
from itertools import takewhile
from pathlib import Path

from statemachines.cer.commands.holding import Ground
from statemachines.workspace.paths import host_name, ignores_case, inside
from statemachines.workspace.root import Workspace


def survey(workspace: Workspace, root: str, scope: tuple[str, ...]) -> Ground | None:
    if not os.path.isdir(root):
        return None
    checkout = workspace.root if inside(Path(root), workspace.root) else Workspace.find(root).root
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
    return Ground(id, held, workspace.policy().max_parallel_workers, ignores_case(checkout))
