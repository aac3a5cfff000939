"""A job in a sandbox notes a process id that means another process outside it."""

import os
import subprocess
import time

import psutil
import pytest

from statemachines.workspace import processes


@pytest.mark.parametrize("leader_stays", [True, False])
@pytest.mark.parametrize(("noted_after_seconds", "is_the_jobs"), [(0, True), (3600, False)])
def test_a_session_that_is_older_than_the_job_is_not_the_jobs(tmp_path, leader_stays, noted_after_seconds, is_the_jobs):
    script = "sleep 60 & echo $!" + "; wait" * leader_stays
    with subprocess.Popen(["sh", "-c", script], stdout=subprocess.PIPE, start_new_session=True) as leader:
        member = psutil.Process(int(leader.stdout.readline()))
        try:
            if not leader_stays:
                leader.wait()
            (pid_file := tmp_path / "pid").write_text(str(leader.pid))
            os.utime(pid_file, (time.time() + noted_after_seconds,) * 2)
            assert (member in processes.of_job("NO_SUCH_MARKER", processes.session_in(pid_file))) == is_the_jobs
        finally:
            member.kill()
