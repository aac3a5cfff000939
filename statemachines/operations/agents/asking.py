"""One agent's turn, from its start until none of its processes is left, also if its caller was killed meanwhile."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from attrs import evolve

from statemachines.evidence.checks import CheckSettings
from statemachines.kernel import codec, documents
from statemachines.kernel.errors import Failure, InvalidInput, Reason, Refused, as_failure
from statemachines.operations import clients
from statemachines.operations.agents.interface import Agent, Answer, Assignment
from statemachines.operations.cancellation import stop_if_cancelled
from statemachines.workspace import evidence, processes
from statemachines.workspace.environment import check_environment
from statemachines.workspace.inherited import inherited
from statemachines.workspace.order import PID
from statemachines.workspace.sandbox import Rights, variables_within

_MARKER, _ANSWER = "marker", "answer.json"
_TICK_SECONDS = 0.25


def ask(agent: Agent, assignment: Assignment, on_tick: Callable[[float], object] = lambda seconds: None) -> Answer:
    """Any exception ends the agent, also one from `on_tick`, which is called a few times a second."""
    folder, began = assignment.folder, time.monotonic()
    with (
        TemporaryDirectory(prefix="statemachines-", ignore_cleanup_errors=True) as temporary,
        ThreadPoolExecutor(1) as pool,
    ):
        ready, abandoned = _equipped(agent, assignment, Path(temporary).resolve()), threading.Event()

        def work() -> Answer:
            answer = _attempt(agent, ready)
            answer = evolve(answer, usage={"durationMs": round((time.monotonic() - began) * 1000), **answer.usage})
            if not abandoned.is_set():
                evidence.write(folder / _ANSWER, codec.dumps(documents.dump(answer)), durable=False)
            return answer

        turn = pool.submit(work)
        try:
            while not wait([turn], _TICK_SECONDS).done:
                stop_if_cancelled()
                on_tick(time.monotonic() - began)
        finally:
            abandoned.set()
            stop(folder)
            while not wait([turn], _TICK_SECONDS).done:  # it may have been about to start its program
                stop(folder)
    return turn.result()


def has_begun(folder: Path) -> bool:
    return (folder / _MARKER).exists()


def kept_answer(folder: Path) -> Answer | None:
    """The answer of a turn that ran to its end."""
    with suppress(OSError, ValueError, InvalidInput):
        return documents.load(Answer, codec.loads((folder / _ANSWER).read_bytes()), _ANSWER)
    return None


def stop(folder: Path) -> None:
    """An agent's processes have all ended before anything else happens in its checkout."""
    if marker := evidence.read(folder, _MARKER):
        if left := processes.end_all(lambda: processes.of_job(marker.decode(), processes.session_in(folder / PID))):
            ids = ", ".join(str(process.pid) for process in left)
            fix = "end them, then repeat the command"
            raise Refused(Reason("worker-not-stopped", f"these processes will not end: {ids}", fix, retryable=True))
        (folder / PID).unlink(missing_ok=True)  # its number may go to another process now


def variables_for_commands(checkout: Path, temporary: Path, rights: Rights) -> dict[str, str]:
    """What a confined worker's commands need, beyond our own variables, to run as its checks will."""
    usual, aimed = inherited(), check_environment(checkout, CheckSettings())
    changed = {name: value for name, value in aimed.items() if usual.get(name) != value and name != "PWD"}
    return changed | variables_within(checkout, temporary, rights)


def _equipped(agent: Agent, assignment: Assignment, temporary: Path) -> Assignment:
    checkout, marker = assignment.checkout, f"STATEMACHINES_TURN_{codec.digest(ascii(temporary))[:16]}"
    evidence.write(assignment.folder / _MARKER, marker, durable=False)
    # It works with the project's own tools, aimed at this checkout as they are for a check.
    outside = check_environment(checkout, CheckSettings()) if assignment.write and not agent.sandbox else inherited()
    sessions = {name for client in clients.known() for name in client.markers}
    own = {name: value for name, value in outside.items() if name not in sessions}
    ready = evolve(assignment, environment=own | {marker: "1", clients.WORKER: "1", "PWD": str(checkout)})
    if not (agent.sandbox and assignment.write):
        return ready
    within = variables_for_commands(checkout, temporary, assignment.rights)
    return evolve(ready, for_commands=within, rights=assignment.rights.at_work_in(checkout, temporary))


def _attempt(agent: Agent, assignment: Assignment) -> Answer:
    try:
        return agent.work(assignment)
    except (Failure, OSError) as error:
        return Answer(fault=as_failure(error).reasons[0])
