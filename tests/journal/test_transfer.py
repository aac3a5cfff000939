"""Export and import lose nothing, and an import that fails leaves nothing."""

from io import BytesIO

import pytest

from statemachines import InvalidInput, Journal, Refused, Unavailable
from tests.journal.machines import ACCOUNT, SAVINGS, Account, Pay, fill


def exported(journal):
    journal.export(file := BytesIO())
    return file.getvalue()


@pytest.fixture
def backup():
    with Journal.open(":memory:") as journal:
        fill(journal)
        return exported(journal)


def test_a_journal_goes_to_the_other_store_and_back_unchanged(backup, store, tmp_path):
    moved = Journal.restore(store, BytesIO(backup))
    assert (moved.events, moved.instances) == (7, 3)
    with Journal.open(store, create=False) as journal:
        assert exported(journal) == backup
        assert journal.send(ACCOUNT, "a", Pay(1), key="first").data == Account(11)
        journal.send(ACCOUNT, "b", Pay(1))
        Journal.restore(tmp_path / "back.db", BytesIO(exported(journal)))
        with Journal.open(tmp_path / "back.db") as back:
            assert back.entries() == journal.entries()
            assert (back.head(), back.verify([ACCOUNT, SAVINGS]).problems) == (8, ())


def test_an_empty_journal_takes_an_import_and_one_with_events_does_not(journal, backup, store):
    Journal.restore(store, BytesIO(exported(journal)))
    Journal.restore(store, BytesIO(backup))
    with pytest.raises(Refused) as raised:
        Journal.restore(store, BytesIO(backup))
    assert raised.value.codes == ("journal-not-empty",)
    assert exported(journal) == backup


def test_an_export_is_of_one_moment_while_others_write(journal):
    class Busy(BytesIO):
        def write(self, line):
            journal.send(ACCOUNT, "b", Pay(1))
            return super().write(line)

    fill(journal)
    journal.export(file := Busy())
    with Journal.open(":memory:") as copy:
        Journal.restore(copy.store.where, BytesIO(file.getvalue()))
        assert copy.verify([ACCOUNT]).problems == ()
        assert copy.head() < journal.head()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_export_that_windows_rewrote_is_as_good(backup, tmp_path, encoding):
    Journal.restore(tmp_path / "j.db", BytesIO((backup.decode() + "\n").replace("\n", "\r\n").encode(encoding)))
    with Journal.open(tmp_path / "j.db") as journal:
        assert exported(journal) == backup


SPOILING = {
    "empty": (lambda lines: [], "is not an export"),
    "something else": (lambda lines: [b"SQLite format 3\0\xff"], "is not an export"),
    "no end": (lambda lines: lines[:-1], "is cut short after line 14"),
    "cut in a line": (lambda lines: [*lines[:4], lines[4][:30]], "line 5 "),
    "line lost": (lambda lines: lines[:3] + lines[4:], "line 4 "),
    "last row lost": (lambda lines: lines[:-2] + lines[-1:], "line 14 "),
    "line repeated": (lambda lines: lines[:3] + lines[2:], "line 4 "),
    "edited": (lambda lines: [line.replace(b"CLOSED", b"OPEN") for line in lines], "line 6 "),
    "not text": (lambda lines: [line.replace("ë".encode(), b"\xeb") for line in lines], "line 6 "),
    "two in one": (lambda lines: lines + lines, "goes on after its end"),
}


@pytest.mark.parametrize("kind", SPOILING)
def test_a_spoilt_export_is_named_and_leaves_no_journal(backup, store, kind):
    spoil, words = SPOILING[kind]
    with pytest.raises(InvalidInput, match=words):
        Journal.restore(store, BytesIO(b"".join(spoil(backup.splitlines(keepends=True)))))
    with pytest.raises(Unavailable, match="journal-missing"):
        Journal.open(store, create=False)


def test_a_failed_import_leaves_an_empty_journal_empty(journal, backup, store):
    with pytest.raises(InvalidInput):
        Journal.restore(store, BytesIO(backup[:-30]))
    assert (journal.head(), journal.machines()) == (0, [])


def test_an_export_in_a_newer_format_asks_for_an_upgrade(backup, tmp_path):
    with pytest.raises(Unavailable, match="journal-too-new"):
        Journal.restore(tmp_path / "j.db", BytesIO(backup.replace(b'"format":3', b'"format":4')))
