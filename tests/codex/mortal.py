"""The command line, in a process that kills itself at a commit: mortal.py before|after NUMBER ARGUMENTS..."""

import os
import signal
import sys

from statemachines.cli.main import run
from statemachines.journal.sqlite_connection import SqliteConnection

fatal = (sys.argv[1], int(sys.argv[2]))
commit, commits = SqliteConnection.commit, 0


def counted(connection, writes=()):
    global commits
    commits += 1
    if fatal == ("before", commits):
        os.kill(os.getpid(), signal.SIGKILL)
    commit(connection, writes)
    if fatal == ("after", commits):
        os.kill(os.getpid(), signal.SIGKILL)


SqliteConnection.commit = counted
exit_code = run(sys.argv[3:])
print(commits)
sys.exit(exit_code)
