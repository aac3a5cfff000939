import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from statemachines import Project
from tests.docs.blocks import ROOT
from tests.runtime.shop import ORDER, approved, eventually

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
        (SHOP, "not a Worker"),
        ("shop_app:lacking", "Charge"),
    ],
)
def test_what_is_no_worker_is_bad_input(cli, app, reference, words):
    ran = cli("worker", reference, "--json")
    assert (ran.exit_code, words in ran.out) == (2, True)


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
