"""Writers of one SQLite file take turns, whatever the other processes are doing."""

import fcntl
import multiprocessing
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from statemachines import Journal
from tests.journal.machines import ACCOUNT, Account, Pay, balance


def test_a_waiting_writer_goes_before_one_that_has_just_written(path):
    with Journal.open(path) as busy, Journal.open(path) as other, ThreadPoolExecutor() as pool:
        other.send(ACCOUNT, "b", Pay(1))
        with busy.transaction() as tx:
            waiting = pool.submit(other.send, ACCOUNT, "b", Pay(1), key="waiting")
            with pytest.raises(TimeoutError):
                waiting.result(0.5)
            tx.get(ACCOUNT, "b")
        busy.send(ACCOUNT, "b", Pay(1), key="again")
        waiting.result()
        assert [entry.key for entry in busy.latest(2)] == ["waiting", "again"]


def test_a_suspended_writer_at_the_head_of_the_queue_shuts_nobody_out(path):
    with open(f"{path}-queue") as queue, Journal.open(path, timeout=0.1) as journal:
        fcntl.flock(queue, fcntl.LOCK_EX)
        threads = threading.active_count()
        for _ in range(5):
            journal.send(ACCOUNT, "b", Pay(1))
            time.sleep(0.01)
        assert balance(journal, "b") == 25
        assert threading.active_count() <= threads + 1


def test_a_child_forked_while_a_writer_waits_holds_nobody_up(path):
    child = multiprocessing.get_context("fork").Process(target=signal.pause)
    with Journal.open(path) as journal, ThreadPoolExecutor() as pool, open(f"{path}-queue") as queue:
        with journal.transaction():
            waiting = pool.submit(journal.send, ACCOUNT, "b", Pay(1))
            with pytest.raises(TimeoutError):
                waiting.result(0.5)
            child.start()
        try:
            assert waiting.result().data == Account(21)
            fcntl.flock(queue, fcntl.LOCK_EX | fcntl.LOCK_NB)  # raises if the child has it
        finally:
            child.kill()
            child.join()
