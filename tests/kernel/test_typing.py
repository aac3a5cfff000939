import re
import subprocess
import sys
from pathlib import Path

USES = """
from statemachines import Journal, explore

draft = ARTICLE.start(Article(words=900))
words: int = ARTICLE.step(draft, Publish(by="desk")).data.words
explore(ARTICLE, Article(0), [Edit(300), Publish("desk")], invariants=[lambda now: now.data.words >= 0])
untyped = Lifecycle("plain", Article, initial=Phase.DRAFT, transitions=[on(Edit, Phase.DRAFT, None, apply=recount)])
untyped.step(untyped.start(Article(1)), Edit(2))

with Journal.open("app.db") as journal:
    journal.create(ARTICLE, "a1", Article(words=100))
    journal.send(ARTICLE, "a1", Edit(words=900), key="request-7")
    phase: Phase = journal.get(ARTICLE, "a1").state
    with journal.transaction() as tx:
        tx.send(ARTICLE, "a1", Publish(by="desk"))
        tx.send(ARTICLE, "a1", Article(1))  # rejected
    journal.send(ARTICLE, "a1", Article(1))  # rejected
    journal.create(ARTICLE, "a2", Edit(1))  # rejected

ARTICLE.step(draft, Article(1))  # rejected
on(Edit, Phase.DRAFT, Phase.DRAFT, guards=[long_enough])  # rejected
on(Publish, Phase.DRAFT, Phase.DRAFT, apply=recount)  # rejected

from statemachines import History, Parallel, State, Statechart, always, done

chart = Statechart[str, Article, Edit]("chart", Article, final=["b"], states=[
    "z", State("p", ["a", "b", Parallel("q", ["l", State("r", ["r1"])]), History("h", deep=True)]),
], transitions=[on(Edit, "a", ["l", "r1"], apply=recount), always("l", "b"), done("p", "z")])
leaves: tuple[str, ...] = chart.step(chart.start(Article(1)), Edit(2)).state.leaves
Journal.open("app.db").list(chart, "p")
chart.step(chart.start(Article(1)), Publish("desk"))  # rejected
Journal.open("app.db").send(chart, "c", Publish("desk"))  # rejected
"""


def test_strict_mypy_rejects_foreign_events_and_wrong_guards_and_nothing_else(tmp_path):
    source = Path(__file__).with_name("samples.py").read_text() + USES
    (tmp_path / "user.py").write_text(source)
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "user.py"]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    marked = {number for number, line in enumerate(source.splitlines(), 1) if line.endswith("# rejected")}
    assert set(map(int, re.findall(r"^user\.py:(\d+): error", report, re.MULTILINE))) == marked, report
