"""The floor: a hand-written SQLite store with no keys, no chain and no checks on what it stores."""

import sqlite3
import time

import cattrs

from statemachines.kernel import codec
from tests.benchmarks.ticket import STEPS, Ticket, count_move


class Bare:
    def __init__(self, path):
        self.db = sqlite3.connect(path, timeout=60, isolation_level=None)
        self.db.executescript("""
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = FULL;
            CREATE TABLE IF NOT EXISTS tickets (id TEXT PRIMARY KEY, state TEXT, data BLOB) WITHOUT ROWID;
            CREATE TABLE IF NOT EXISTS events (seq INTEGER PRIMARY KEY, id TEXT, body BLOB);
        """)
        self._read, self._write = cattrs.get_structure_hook(Ticket), cattrs.get_unstructure_hook(Ticket)

    def open_tickets(self, ids):
        self.db.execute("BEGIN IMMEDIATE")
        rows = [(id, codec.dumps(self._write(Ticket()))) for id in ids]
        self.db.executemany("INSERT INTO tickets VALUES (?, 'NEW', ?)", rows)
        self.db.execute("COMMIT")

    def send(self, id, step):
        """Read, update, insert, commit."""
        self.db.execute("BEGIN IMMEDIATE")
        state, data = self.db.execute("SELECT state, data FROM tickets WHERE id = ?", [id]).fetchone()
        ticket, (source, dest) = self._read(codec.loads(data), Ticket), STEPS[step]
        assert (state, ticket.allowed) == (source, True)
        data = codec.dumps(self._write(count_move(ticket, step)))
        self.db.execute("UPDATE tickets SET state = ?, data = ? WHERE id = ?", [dest, data, id])
        body = codec.dumps({"event": step, "state": dest, "at": time.time()})
        self.db.execute("INSERT INTO events (id, body) VALUES (?, ?)", [id, body])
        self.db.execute("COMMIT")

    def close(self):
        self.db.close()
