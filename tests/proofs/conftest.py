import subprocess

import pytest

from tests.evidence.shop import Shop
from tests.tasks.team import GOOD, Team

LINES = "".join(f"line {number}\n" for number in range(1, 13))


class Author(Team):
    """Takes edits to DONE, and looks at what git then holds."""

    def __init__(self, root, files=None):
        self.root = root
        for path, content in {"src/list.txt": LINES, "notes.txt": "notes\n", **(files or {})}.items():
            self.write(path, content)
        super().__init__(root)
        self.git("add", ".statemachines")
        self.git("commit", "-qm", "Set up")

    def git(self, *words, cwd=None, check=True):
        done = subprocess.run(["git", *map(str, words)], cwd=cwd or self.root, capture_output=True)
        assert done.returncode == 0 or not check, done.stderr
        return done.stdout.decode(errors="replace")

    def finish(self, edit=None, id="t", paths=("src",), objective="Answer correctly", afterwards=None):
        view = self.tasks.start(objective, paths, id=id)
        handoff = self.claim(view.launch.dispatch).handoff
        self.write("src/app.py", GOOD)
        edit() if callable(edit) else [self.write(*each) for each in (edit or {}).items()]
        self.write(handoff, "Status: COMPLETE\n")
        self.dispatches.complete(view.launch.dispatch, "writer")
        for each in (afterwards or {}).items():
            self.write(*each)
        self.conclude(id)

    def conclude(self, id):
        while (view := self.tasks.advance(id)).launch:
            if "review" in view.launch.agent:
                self.review(id, dispatch=view.launch.dispatch, agent=f"critic-{len(view.dispatches)}")
            else:
                self.run(view.launch.dispatch)
        assert view.state == "DONE", view.waiting

    def ship(self, edit=None, **options):
        self.finish(edit, **options)
        return self.tasks.commit(options.get("id", "t"))

    def verdict(self, revision="HEAD", **options):
        return [reason.code for reason in self.project.proofs.verify(revision, **options).reasons]

    def status(self):
        return self.git("status", "--porcelain", "-uall").splitlines()

    def committed(self):
        return self.git("show", "--format=", "--name-status", "--no-renames").split()

    def upstream(self, files):
        """A branch `up` that forks below HEAD."""
        self.git("checkout", "-qb", "up", "HEAD~")
        self.commit(files)
        self.git("checkout", "-q", "main")

    def commit(self, files, *options):
        for path, content in files.items():
            self.git("add", *options, self.write(path, content))
        self.git("commit", "-qm", "By hand", "--", *files)

    def hook(self, name, script, folder=".git/hooks"):
        self.write(f"{folder}/{name}", f"#!/bin/sh\n{script}\n").chmod(0o755)

    def _everything(self):
        return self.git("rev-parse", "HEAD"), self.git("ls-files", "-s")


@pytest.fixture
def open_author(repo):
    made = []
    yield lambda files=None, root=repo: made.append(Author(root, files)) or made[-1]
    for each in made:
        each.project.close()


@pytest.fixture
def author(open_author):
    return open_author()


@pytest.fixture
def open_shop(repo):
    made = []
    yield lambda files=None: made.append(Shop(repo, files or {})) or made[-1]
    for shop in made:
        shop.project.close()
