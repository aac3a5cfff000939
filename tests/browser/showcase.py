"""A project with something in each part of the board. `python -m tests.browser.showcase` renews its pictures."""

import json
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from statemachines.board.server import serving
from tests.board.test_cycles import send_batch, start
from tests.evidence.shop import EMPTY, FIXED, Shop

PICTURES = Path(__file__).parents[2] / "docs/images"
GIFT_CARDS = '''def total(prices, gift_card=0):
    """What is left to pay."""
    if gift_card < 0:
        raise ValueError("a gift card cannot be overdrawn")
    return max(0, sum(prices) - gift_card)
'''
GIFT_CARD_TEST = "\n\ndef test_a_gift_card_pays_for_part():\n    assert total([5, 7], gift_card=10) == 2\n"
REMARK = "I tried cards worth less and more than the order. Both give the right amount, and a negative one is refused."
FINDING = {"severity": "LOW", "status": "OPEN", "description": "What is left on the card is lost without a word."}


def showcase(root):
    shop = Shop(root, {"shop.py": FIXED})

    def begin(id, objective, *paths, **intake):
        shop.git("worktree", "add", "-q", root.parent / id)
        terms = {"schemaVersion": 1, "objective": objective, "mode": "implement", "requiredChecks": ["tests"]}
        shop.write({f".statemachines/evidence/{id}.json": json.dumps(terms | intake)})
        shop.tasks.init(id, root / f".statemachines/evidence/{id}.json", checkout=root.parent / id)
        shop.tasks.reserve(id, write=paths)
        return shop.tasks.advance(id)

    def work(view, files, handoff=""):
        shop.work(view, lambda: shop.write(files, root.parent / view.id), handoff)
        return shop.tasks.advance(view.id)

    def approve(view, words="", **said):
        block = json.loads(re.search(r"```nccgs-review\n(.*?)```", view.launch.prompt, re.DOTALL)[1])
        flags = {flag.id: "The new test covers the same sum." for flag in view.flags}
        block |= {"verdict": "PASS", "criteriaMet": True, "flags": flags, **said}
        return work(view, {}, f"\n{words}\n\n```nccgs-review\n{json.dumps(block)}\n```\n")

    approve(work(begin("vat-ids", "Validate VAT numbers at checkout", "vat.py"), {"vat.py": "PREFIXES = ['DE']\n"}))
    shop.claim(work(begin("webhooks", "Retry failed webhooks with back-off", "hooks.py"), {"hooks.py": "TRIES = 5\n"}))
    begin("login-loop", "Fix the redirect loop after login", "login.py")
    refunds = begin("refunds", "Round partial refunds so that no cent is lost", "shop.py")
    shop.claim(work(refunds, {"shop.py": FIXED.replace("sum(prices)", "sum(prices) // 2")}))
    shop.claim(shop.tasks.start("Export orders as CSV", ["export"], id="csv-export"))
    shop.write({".statemachines/evidence/audit.json": json.dumps(AUDIT)})
    shop.tasks.init("card-data", root / ".statemachines/evidence/audit.json")

    gates = [{"id": "till", "description": "It was tried on a real till"}]
    objective = "Let a gift card pay for part of an order"
    view = begin("gift-cards", objective, "shop.py", "test_shop.py", manualGates=gates)
    view = work(view, {"shop.py": GIFT_CARDS, "test_shop.py": EMPTY + GIFT_CARD_TEST}, "\nTotals now take a gift card.")
    approve(view, REMARK, findings=[FINDING | {"file": "shop.py", "line": 5}])

    shop.git("worktree", "add", "-q", root.parent / "flags")
    cycle = start(shop.project, "Rename --dry to --dry-run", targetRoot=str(root.parent / "flags"))
    send_batch(shop.project, cycle.id, "Rename it in the parser")
    return shop


AUDIT = {
    "schemaVersion": 1,
    "objective": "Audit where card data is logged",
    "mode": "audit",
    "acceptance": [{"id": "listed", "description": "Each place is listed"}],
    "analysisArtifacts": ["audit.md"],
}


def photograph():
    from playwright.sync_api import sync_playwright

    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        subprocess.run(["git", "init", "-q", root := Path(folder, "shop")], check=True)
        with showcase(root).project, serving(root, port=0) as served:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1360, "height": 700}, device_scale_factor=1.5)
            page.goto(served.url)
            page.get_by_role("status").get_by_text("Live").wait_for()
            page.screenshot(path=PICTURES / "board.png", full_page=True)
            page.get_by_role("link", name="See the work").click()
            page.get_by_role("status").get_by_text("Live").wait_for()
            page.set_viewport_size({"width": 1360, "height": round(page.locator("#checks").bounding_box()["y"])})
            page.screenshot(path=PICTURES / "board-task.png")


if __name__ == "__main__":
    photograph()
