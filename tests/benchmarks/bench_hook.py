"""What the guard costs: per edit and per reading command inside the real Claude Code, and as a cold process."""

import json
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from queue import Queue
from uuid import uuid4

from attrs import frozen

from statemachines import Lifecycle, Project, on
from tests.benchmarks.harness import Row, interleave, timed
from tests.claude import shop
from tests.claude.client import BIN, PATIENCE, Session
from tests.claude.hooks import PASSES, Agent
from tests.claude.model import call

LIBRARIES = "import transitions, attrs, cattrs, orjson, click, sqlite3"
NODE_HOOK = "JSON.parse(require('fs').readFileSync(0))"


@frozen
class Tick:
    pass


CLOCK = Lifecycle("clock", int, initial="on", transitions=[on(Tick, "on", None, apply=lambda count, _: count + 1)])


def prepare(root, events):
    """A project with a long history, and a task whose first worker is reserved."""
    shop.make(root)
    with Project.open(root) as project:
        for clock in range(events // 100):
            with project.journal.transaction() as tx:
                tx.create(CLOCK, str(clock), 0)
                for _ in range(99):
                    tx.send(CLOCK, str(clock), Tick())
        launch = project.tasks.start("Fix the total", ["src"], id="fix").launch
    install = [sys.executable, "-m", "statemachines", "claude", "install"]
    subprocess.run(install, cwd=root, env={"PATH": str(BIN), "HOME": str(root)}, check=True, capture_output=True)
    return launch


def edit(root, folder="src"):
    return call("Write", file_path=str(root / folder / f"{uuid4()}.py"), content="x = 1\n")


def search(root, more=""):
    return call("Bash", command=f"head -n 5 src/total.py{more} | cut -d= -f1")


@contextmanager
def working(original, launch, step, forbidden, hooks=None):
    """A client that waits. Gives a function that has it take one step. `hooks` replace the guard's.

    A worker edits. The coordinator searches, since a worker's free shell is not parsed.
    """
    orders, arrivals = Queue(), Queue()

    def obey(_=None):
        arrivals.put(None)
        while order := orders.get():
            arrivals.put((yield order))

    def take(order):
        orders.put(order)
        return arrivals.get(timeout=PATIENCE)

    def take_a_step():
        assert not take(step(root)).failed

    with tempfile.TemporaryDirectory() as folder:
        root = shutil.copytree(original, Path(folder, "shop"), symlinks=True)
        if hooks is not None:
            settings = root / ".claude/settings.local.json"
            settings.write_text(json.dumps(json.loads(settings.read_text()) | {"hooks": hooks}))
        session = Session(root, Path(folder, "home"))
        with Project.open(root) as project:
            project.tasks.bind("fix", session.id)
        delegating = [call("Agent", description="work", subagent_type=launch.agent, prompt=launch.prompt)]
        with session.running((turn for turn in delegating) if step is edit else obey(), obey):
            arrivals.get(timeout=PATIENCE)
            assert take(step(root, forbidden)).failed or hooks is not None
            yield take_a_step
            orders.put(None)


def in_the_client(root, launch, events, quick):
    """Three clients take turns, one step at a time: from the model's answer to the client's next request."""
    node = {"type": "command", "command": shutil.which("node"), "args": ["-e", NODE_HOOK]}
    hooks = {"none": {}, "node": {"PreToolUse": [{"matcher": "Write|Bash", "hooks": [node]}]}, "guard": None}
    for what, step, forbidden in (("an edit", edit, "docs"), ("a reading command", search, " > copy")):
        with ExitStack() as stack:
            clients = {name: stack.enter_context(working(root, launch, step, forbidden, hooks[name])) for name in hooks}
            contenders = {name: timed(take_a_step) for name, take_a_step in clients.items()}
            seconds = interleave(contenders, 25 if quick else 115)  # within the role's cap on turns
        by_guard, by_node = (1000 * (seconds[name] - seconds["none"]) for name in ("guard", "node"))
        work = f"Time added to {what} in Claude Code, against the smallest Node hook, with {events:,} events"
        yield Row(work, by_guard / by_node, f"{by_guard:.1f} ms against {by_node:.1f} ms", at_most=0.2)


def from_cold(root, launch, quick):
    program = [sys.executable, "-P", "-m", "statemachines_claude"]  # as `claude install` writes it

    def hook(event):
        subprocess.run(program, input=json.dumps(event).encode(), cwd=root, check=True)
        return PASSES

    coordinator = Agent(hook, root, root.parent / "client")
    worker = coordinator.starts(launch)
    free = Agent(hook, root, coordinator.home, "free")
    contenders = {
        "libraries": timed(subprocess.run, [sys.executable, "-c", LIBRARIES], check=True),
        "a worker's edit": timed(worker.writes, "src/total.py"),
        "an edit in a session with no task": timed(free.writes, "src/total.py"),
    }
    seconds = interleave(contenders, 3 if quick else 31)
    floor = seconds.pop("libraries")
    for name, took in seconds.items():
        work = f"`claude hook` from cold on {name}, against importing the libraries"
        yield Row(work, took / floor, f"{1000 * took:.0f} ms against {1000 * floor:.0f} ms", at_most=1.8)


def measure(quick):
    events = 1000 if quick else 100_000
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder, "shop")
        launch = prepare(root, events)
        return [*in_the_client(root, launch, events, quick), *from_cold(root, launch, quick)]
