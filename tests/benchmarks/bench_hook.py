"""What the guard costs: per edit inside the real Claude Code, and as a cold process."""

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


@contextmanager
def editing(original, launch, hooks=None):
    """A client whose worker waits. Gives a function that has it make one edit. `hooks` replace the guard's."""
    orders, arrivals = Queue(), Queue()

    def worker(_):
        arrivals.put(None)
        while path := orders.get():
            arrivals.put((yield call("Write", file_path=str(root / path), content="x = 1\n")))

    def edit(folder="src"):
        orders.put(f"{folder}/{uuid4()}.py")
        return arrivals.get(timeout=PATIENCE)

    def edit_own_file():
        assert not edit().failed

    with tempfile.TemporaryDirectory() as folder:
        root = shutil.copytree(original, Path(folder, "shop"), symlinks=True)
        if hooks is not None:
            settings = root / ".claude/settings.local.json"
            settings.write_text(json.dumps(json.loads(settings.read_text()) | {"hooks": hooks}))
        main = [call("Agent", description="work", subagent_type=launch.agent, prompt=launch.prompt)]
        with Session(root, Path(folder, "home")).running((turn for turn in main), worker):
            arrivals.get(timeout=PATIENCE)
            assert edit("docs").failed or hooks is not None
            yield edit_own_file
            orders.put(None)


def in_the_client(root, launch, events, quick):
    """Three clients take turns, one edit at a time: from the model's answer to the client's next request."""
    node = {"type": "command", "command": shutil.which("node"), "args": ["-e", NODE_HOOK]}
    hooks = {"none": {}, "node": {"PreToolUse": [{"matcher": "Write", "hooks": [node]}]}, "guard": None}
    with ExitStack() as stack:
        contenders = {name: timed(stack.enter_context(editing(root, launch, hooks[name]))) for name in hooks}
        seconds = interleave(contenders, 25 if quick else 115)  # within the role's cap on turns
    guard, node = (1000 * (seconds[name] - seconds["none"]) for name in ("guard", "node"))
    work = f"Time added to an edit in Claude Code, against the smallest Node hook, with {events:,} events"
    return Row(work, guard / node, f"{guard:.1f} ms against {node:.1f} ms", at_most=0.2)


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
        return [in_the_client(root, launch, events, quick), *from_cold(root, launch, quick)]
