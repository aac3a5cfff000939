"""Takes 20 tasks to DONE, each in a git worktree of its own: python orchestrator.py FOLDER

Kill it at any moment and run it again. It keeps no state: the journal knows what was reserved, claimed and approved.
"""

import asyncio
import shutil
import sys
from pathlib import Path

import scripted

from statemachines import AsyncProject

TASKS = [f"fix-{number:02}" for number in range(20)]
AT_ONCE = asyncio.Semaphore(4)
GIT = asyncio.Lock()


async def add_worktree(root: Path, checkout: Path) -> None:
    async with GIT:
        shutil.rmtree(checkout, ignore_errors=True)  # half made, if we were killed here before
        await asyncio.to_thread(scripted.git, root, "worktree", "add", "-ff", "--detach", str(checkout))


async def drive(project: AsyncProject, root: Path, id: str, known: bool) -> None:
    checkout = root.parent / "worktrees" / id
    if not known:
        await add_worktree(root, checkout)
        await project.tasks.start("Make double() double", ["maths.py"], id=id, checkout=checkout)
    elif any(dispatch.state == "CLAIMED" for dispatch in await project.tasks.dispatch_status(id)):
        # Our workers run inside this process, so we know that they died with it.
        await project.tasks.recover(id, "the orchestrator was restarted")

    while launch := (task := await project.tasks.advance(id)).launch:
        dispatch = await project.dispatches.claim(launch.dispatch, "orchestrator", launch.dispatch)
        if dispatch.kind == "review":
            scripted.review(launch.prompt, root / dispatch.handoff)
        else:
            scripted.implement(launch.prompt, checkout, root / dispatch.handoff)
        await project.dispatches.complete(dispatch.id, agent_id=f"worker-{dispatch.id}")
    print(f"{id} is {task.state}, with {task.budget.spent} dispatches spent", flush=True)


async def main(folder: Path) -> None:
    root = folder / "project"
    scripted.make_repository(root)
    async with AsyncProject.open(root) as project:
        states = {task.id: task.state for task in await project.tasks.list()}

        async def in_turn(id: str) -> None:
            async with AT_ONCE:
                await drive(project, root, id, known=id in states)

        async with asyncio.TaskGroup() as group:
            for id in TASKS:
                if states.get(id) != "DONE":
                    group.create_task(in_turn(id))


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]).resolve()))
