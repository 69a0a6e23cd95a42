"""The members of a group watch each other."""

import os
import signal
import subprocess
import sys

MEMBER = """
import sys, time
from photomill.components.core import settings
from photomill.components.core.runtime import cluster
from photomill.pipeline.launchers import meeting
meeting.SILENCE_SECONDS = 3
with meeting.join(cluster.find_cluster(settings.TrainSettings()), sys.argv[1]) as group:
    time.sleep(2)
    print(*(member.address for member in group.members), flush=True)
    time.sleep(600)
"""


def test_a_frozen_member_ends_the_others(tmp_path):
    chief, worker = (
        subprocess.Popen(
            [sys.executable, "-c", MEMBER, tmp_path],
            env=os.environ | {"SLURM_PROCID": str(rank), "SLURM_STEP_NUM_TASKS": "2", "SLURM_JOB_ID": "7"},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        for rank in range(2)
    )
    try:
        assert chief.stdout.readline() == worker.stdout.readline()
        worker.send_signal(signal.SIGSTOP)
        assert "worker 1 of the group has stopped answering" in chief.communicate(timeout=60)[1]
        assert chief.returncode == 1
    finally:
        for process in (chief, worker):
            process.kill()
            process.communicate()
