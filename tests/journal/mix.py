"""A seeded mix of all that can part a SQLite connection from its log, with sends in between."""

import os
import random
import signal
import sqlite3
import threading
import traceback
import warnings
from contextlib import closing, contextmanager, suppress
from itertools import count
from pathlib import Path

from statemachines import Journal
from tests.journal.crowd import context
from tests.journal.machines import ACCOUNT, Account, Pay


def read_every_file(folder):
    """As a copy or an archive does."""
    for file in Path(folder).iterdir():
        with suppress(FileNotFoundError):
            file.read_bytes()


def use_plain_sqlite(path, statement):
    with closing(sqlite3.connect(path, timeout=0.01)) as db, suppress(sqlite3.OperationalError):
        db.execute(statement).fetchall()


def forked(function):
    """Gives the process id of a child that runs `function`, and exits 1 if it raises."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # about forking beside threads
        if child := os.fork():
            return child
    try:
        function()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def exit_code(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def play(folder, seed):
    """One round. Gives the keys of the sends that were acknowledged, and of those that are stored."""
    path, receipts = Path(folder, "journal/j.db"), Path(folder, "receipts")
    with Journal.open(path) as journal:
        journal.create(ACCOUNT, "a", Account())
    reader, writer = context().Pipe(duplex=False)
    players = [context().Process(target=_start, args=[path, receipts, f"{seed}-{n}", writer]) for n in range(2)]
    for player in players:
        player.start()
    writer.close()
    with reader, suppress(EOFError):  # once every descendant has ended too
        raise AssertionError(reader.recv())
    for player in players:
        player.join()
        assert player.exitcode in (0, -signal.SIGKILL)
    with Journal.open(path, create=False) as journal:
        assert journal.verify([ACCOUNT]).problems == ()
        return set(receipts.read_text().split()), {entry.key for entry in journal.entries(1)}


def _start(path, receipts, name, faults, depth=0):
    try:
        Player(path, receipts, name, faults, depth).play()
    except Exception:
        faults.send(f"{name}: {traceback.format_exc()}")


class Player:
    def __init__(self, path, receipts, name, faults, depth):
        self.path, self.receipts, self.name, self.faults, self.depth = path, receipts, name, faults, depth
        self.chance, self.numbers = random.Random(name), count()
        self.journal = Journal.open(path, create=False, timeout=20)

    def play(self):
        anywhere = [self.copy, self.fork, self.let_a_stranger_in]
        outside = [self.reopen, self.send_beside_a_copier, self.open_in_this_process]
        self.send()
        for _ in range(6 >> self.depth):
            if self.chance.random() < 0.3:
                with self.sending():
                    for act in self.chance.sample(anywhere, 2):
                        act()
            else:
                self.chance.choice(anywhere + outside)()
            self.send()
        if self.chance.random() < 0.5:
            threading.Timer(self.chance.uniform(0, 0.003), os.kill, [os.getpid(), signal.SIGKILL]).start()
            while True:
                self.send()
        self.journal.close()

    @contextmanager
    def sending(self):
        key = f"{self.name}/{next(self.numbers)}"
        with self.journal.transaction() as tx:
            tx.send(ACCOUNT, "a", Pay(1), key=key)
            yield
        with self.receipts.open("a") as receipts:
            receipts.write(f"{key}\n")

    def send(self):
        with self.sending():
            pass

    def copy(self):
        read_every_file(self.path.parent)

    def fork(self):
        if self.depth < 2:
            name = f"{self.name}.{next(self.numbers)}"
            forked(lambda: _start(self.path, self.receipts, name, self.faults, self.depth + 1))

    def let_a_stranger_in(self):
        statement = self.chance.choice(["SELECT * FROM journal_instances", "PRAGMA wal_checkpoint(TRUNCATE)"])
        assert exit_code(forked(lambda: use_plain_sqlite(self.path, statement))) == 0

    def open_in_this_process(self):
        use_plain_sqlite(self.path, "SELECT * FROM journal_instances")

    def reopen(self):
        self.journal.close()
        self.journal = Journal.open(self.path, create=False, timeout=20)

    def send_beside_a_copier(self):
        def keep_checkpointing():
            for _ in range(5):
                use_plain_sqlite(self.path, "PRAGMA wal_checkpoint(TRUNCATE)")

        stranger = forked(keep_checkpointing)
        copier = threading.Thread(target=lambda: [self.copy() for _ in range(10)])
        copier.start()
        while copier.is_alive():
            self.send()
        assert exit_code(stranger) == 0
