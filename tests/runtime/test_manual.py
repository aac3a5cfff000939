import re
import runpy
import sys
from datetime import timedelta

import pytest
from fastapi.testclient import TestClient

from statemachines import FakeClock, Journal, Lifecycle, Worker, after, explore
from statemachines.drawing.diagram import draw
from tests.docs.blocks import ROOT
from tests.docs.transcripts import follow
from tests.runtime.shop import eventually

EXAMPLE = ROOT / "docs/examples/orders.py"


@pytest.fixture
def service(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLE.parent)
    names = runpy.run_path(str(EXAMPLE))
    with names["journal"]:
        yield names | vars(sys.modules.pop("providers"))


def test_the_order_service_takes_an_order_to_its_end(service):
    assert len(EXAMPLE.read_text(encoding="utf-8").splitlines()) < 60
    with TestClient(service["app"]) as web:
        assert web.post("/orders/o/approve").status_code == 404
        assert web.put("/orders/o", json={"cents": 700, "items": ["tea", "cup"]}).json() == "approval"
        assert web.put("/orders/o", json={"cents": 1, "items": []}).status_code == 409
        assert [web.post("/orders/o/approve").json() for _ in range(2)] == ["charging"] * 2
        eventually(lambda: web.get("/orders/o").json() == "done")
    assert ([*service["charges"].values()], sorted(service["parcels"].values())) == ([700], ["cup", "tea"])


def test_its_orders_expire(service):
    with Journal.open(":memory:", clock=(clock := FakeClock())) as journal:
        journal.create(order := service["ORDER"], "o", service["Order"](1, ()))
        clock.advance(hours=24)
        Worker(journal, [order], {service["Charge"]: service["charge"], service["Ship"]: service["ship"]}).drain()
        assert journal.get(order, "o").state == "expired"


def test_it_never_charges_twice_unless_that_is_planted(service):
    def charged_once(now, done):
        return sum(isinstance(effect, service["Charge"]) for effect in done) <= 1

    def explored(*planted):
        sound = service["ORDER"]
        rows = [*planted, *sound.transitions, *sound.duties]
        machine = Lifecycle("order", sound.data_type, initial=sound.initial, final=sound.final, transitions=rows)
        results = {service["Charge"]: [service["Charged"]("r")], service["Ship"]: [service["Shipped"]()]}
        data = service["Order"](1, ("tea", "cup"))
        return explore(machine, data, [service["Approve"]()], results=results, effect_invariants=[charged_once])

    assert (explored().proved, explored().untaken) == (True, {})
    assert explored(after(timedelta(minutes=5), "charging", "approval")).violations[0].rule == "charged_once"


def test_its_picture_shows_every_row(service):
    def texts(svg):
        return sorted(re.findall(r">([^<>\n]+)</text>", svg))

    fresh = texts(draw(service["ORDER"], "svg").decode())
    assert texts((ROOT / "docs/images/orders.svg").read_text(encoding="utf-8")) == fresh
    assert {"after 24h", "do / Charge", "do / spawn parcel"} <= {*fresh}


def test_the_guide_prints_what_it_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    follow("docs/workflows.md")
