"""What a workflow asks of SQLite."""

import sqlite3
from unittest.mock import patch

from statemachines import Journal, Worker
from tests.runtime.shop import ORDER, Approve, Charge, Charged, Order


def test_no_statement_is_compiled_again_for_a_second_workflow(tmp_path):
    compiled, connect = [], sqlite3.connect

    def watched(*arguments, **options):
        db = connect(*arguments, **options)
        db.set_authorizer(lambda *asked: compiled.append(asked) or sqlite3.SQLITE_OK)  # only compiling asks it
        return db

    def compiled_for(id):
        compiled.clear()
        journal.create(ORDER, id, Order())
        journal.send(ORDER, id, Approve())
        worker.drain()
        assert journal.get(ORDER, id).state == "paid"
        return [*compiled]

    with patch("sqlite3.connect", watched), Journal.open(tmp_path / "journal.db") as journal:
        worker = Worker(journal, [ORDER], {Charge: lambda *_: Charged()})
        assert compiled_for("first")
        assert compiled_for("second") == []
