"""A LangGraph graph gated by a task: python langgraph_gate.py FOLDER (needs `pip install langgraph`)

The graph runs the agents. The task decides which one may run next, and the graph ends only when the task stops asking.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypedDict

import scripted
from langgraph.graph import END, START, StateGraph

from statemachines import Project


class State(TypedDict, total=False):
    task: str
    state: str
    next: str
    dispatch: str
    prompt: str


def build(project: Project, root: Path):
    def gate(state: State) -> State:
        task = project.tasks.advance(state["task"])
        print(f"{task.state}: {', '.join(task.steps) or 'a worker is needed'}")
        if task.launch is None:
            return {"state": task.state, "next": END}
        node = "review" if task.dispatches[-1].kind == "review" else "implement"
        return {"next": node, "dispatch": task.launch.dispatch, "prompt": task.launch.prompt}

    @contextmanager
    def dispatched(state: State, agent: str) -> Iterator[Path]:
        """Raises `Refused` before the agent runs, unless this very work was reserved."""
        dispatch = project.dispatches.claim(state["dispatch"], "langgraph", agent)
        try:
            yield root / dispatch.handoff
        except Exception as error:
            project.dispatches.fail(dispatch.id, repr(error))
            raise
        project.dispatches.complete(dispatch.id, agent)

    def implement(state: State) -> None:
        with dispatched(state, "implementer") as handoff:
            scripted.implement(state["prompt"], root, handoff, careless=True)

    def review(state: State) -> None:
        with dispatched(state, "reviewer") as handoff:
            scripted.review(state["prompt"], handoff)

    graph = StateGraph(State).add_node(gate).add_node(implement).add_node(review)
    graph.add_edge(START, "gate").add_edge("implement", "gate").add_edge("review", "gate")
    return graph.add_conditional_edges("gate", lambda state: state["next"]).compile()


if __name__ == "__main__":
    root = Path(sys.argv[1]).resolve()
    scripted.make_repository(root)
    with Project.open(root) as project:
        task = project.tasks.start("Make double() double", ["maths.py"], fast=True)
        print(build(project, root).invoke({"task": task.id})["state"])
