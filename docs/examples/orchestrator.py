"""Takes eight tasks to proven branches, four at a time: python orchestrator.py FOLDER

Kill it at any moment and run it again. It keeps no state, since a run with the same id resumes.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import scripted

from statemachines import Project

scripted.make_repository(root := Path(sys.argv[1]).resolve() / "project")

with Project.open(root) as project, ThreadPoolExecutor(4) as pool:

    def run(id: str) -> None:
        task = project.tasks.run("Make double() double", id=id, worker="scripted", reviewer="scripted")
        print(f"{task.id} is {task.state} on {task.branch}\n", end="", flush=True)

    list(pool.map(run, [f"fix-{number}" for number in range(8)]))
