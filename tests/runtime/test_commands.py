import os
import re
import signal
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

from statemachines import Journal, Project
from statemachines.operations import catalogue
from tests.docs.blocks import ROOT
from tests.runtime.shop import HOUR, ORDER, approved, eventually

SHOP = "tests.runtime.shop:ORDER"
APP = """
import pathlib, time
from statemachines import Project, Worker
from tests.runtime.shop import ORDER, Approve, Charge, Charged

def charge(effect, key):
    print("charging")
    pathlib.Path("begun").touch()
    while pathlib.Path("wait").exists():
        time.sleep(0.01)
    return Approve() if pathlib.Path("poison").exists() else Charged()

def make():
    return Worker(Project.open().ensure(), [ORDER], {Charge: charge})

def lacking():
    return Worker(Project.open().ensure(), [ORDER])
"""


@pytest.fixture
def app(repo, monkeypatch):
    (repo / "shop_app.py").write_text(APP)
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield "shop_app:make"
    sys.modules.pop("shop_app", None)


def test_a_send_from_the_command_line_queues_the_effect(cli, app):
    cli("machine", "new", SHOP, "--id", "o")
    assert cli("journal", "pending", "--json").json["pending"][0]["name"] == "after 24h"
    cli("machine", "send", SHOP, "--id", "o", "Approve")
    Path("poison").touch()
    assert cli("worker", app, "--drain", "--json").json == {"machines": ["order"]}
    assert "stuck" in cli("journal", "pending", "--stuck", "--machine", SHOP).out
    assert (
        cli("journal", "retry", "--machine", "order", "--id", "o", "--json").json["pending"][0]["status"] == "waiting"
    )
    assert cli("journal", "retry", "--machine", "order", "--id", "o", "--json").codes == ["not-stuck"]
    Path("poison").unlink()
    cli("worker", app, "--drain")
    assert cli("machine", "show", SHOP, "--id", "o", "--json").json["state"] == "paid"
    assert cli("journal", "verify", "--machine", SHOP).exit_code == 0


@pytest.mark.parametrize(
    ("reference", "words"),
    [
        ("shop_app", "MODULE:ATTRIBUTE"),
        ("nowhere:w", "nowhere"),
        (SHOP, "none for Charge"),
        ("shop_app:Charge", "not a Worker"),
        ("shop_app:lacking", "Charge"),
    ],
)
def test_what_is_no_worker_is_bad_input(cli, app, reference, words):
    ran = cli("worker", reference, "--json")
    assert (ran.exit_code, words in ran.out) == (2, True)


FILE = """
name = "door"
initial = "open"
final = ["shut"]
states = ["open", "held", "shut"]
transitions = [{ trigger = "hold", source = "open", dest = "held" }, { after = "24h", source = "*", dest = "shut" }]
"""


def test_a_files_timers_and_its_old_instances(repo, cli):
    Path("door.toml").write_text(FILE)
    with Project.open() as project:
        project.ensure()
        with Journal.open(project.workspace.store, clock=lambda: datetime.now(UTC) - 25 * HOUR) as earlier:
            earlier.create(catalogue.lifecycle("door.toml"), "old", {})
    assert "after" not in str(cli("machine", "new", "door.toml", "--id", "new", "--json").json["events"])

    def listed(*options):
        return [
            (each["id"], each["state"])
            for each in cli("machine", "list", "door.toml", *options, "--json").json["instances"]
        ]

    assert listed("--older-than", "24h") == listed("--state", "open", "--older-than", "1d") == [("old", "open")]
    assert (listed("--older-than", "26h"), listed("--limit", "1")) == ([], [("new", "open")])
    assert cli("machine", "list", "door.toml", "--older-than", "24").exit_code == 2
    assert cli("machine", "send", "door.toml", "--id", "new", "after 24h").exit_code == 2
    assert cli("worker", "door.toml", "--drain").exit_code == 0
    assert listed() == [("new", "open"), ("old", "shut")]
    assert cli("journal", "log", "--id", "old").out.split()[-4:] == ["shut", "set", "in", "open"]
    assert (
        cli("journal", "verify", "--machine", "door.toml").exit_code
        == cli("machine", "check", "door.toml").exit_code
        == 0
    )
    assert cli("explore", "door.toml", "--json").json["untaken"] == {}


@pytest.mark.parametrize(
    "row",
    [
        'after = "24"',
        "after = 24",
        'after = "1h", trigger = "t"',
        'after = "1h", when = [{ pointer = "/a", op = "eq", value = 1 }]',
    ],
)
def test_a_wrong_timer_in_a_file_is_named(repo, cli, row):
    Path("door.toml").write_text(FILE.replace('after = "24h"', row))
    ran = cli("machine", "check", "door.toml")
    assert (ran.exit_code, "transitions[1]." in ran.err) == (2, True)


def test_diagrams_and_diffs_show_timers_effects_and_children(repo, cli):
    cli("init")
    assert {"after 24h", "do / Charge"} <= {*re.findall(r"after \w+|do / \w+", cli("diagram", SHOP).out)}
    assert "do / spawn parcel" in cli("diagram", "tests.runtime.shop:SHIPMENT", "--format", "dot").out
    assert "- during charging: Charge" in cli("machine", "diff", SHOP, "tests.runtime.shop:PARCEL").out


def test_a_signal_lets_the_handler_finish(app):
    with Project.open() as project:
        approved(project.ensure(), "o")
        Path("wait").touch()
        command, env = [sys.executable, "-m", "statemachines", "worker", app], {**os.environ, "PYTHONPATH": str(ROOT)}
        with subprocess.Popen(command, env=env) as worker:
            try:
                eventually(Path("begun").exists)
                worker.send_signal(signal.SIGTERM)
                Path("wait").unlink()
                assert worker.wait(60) == 0
            finally:
                worker.kill()
        assert project.journal.get(ORDER, "o").state == "paid"
