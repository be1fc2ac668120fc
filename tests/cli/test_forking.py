import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")


def shared_out(work, jobs):
    """In a fresh process, since this one may have threads."""
    script = f"""import os
from gridlift.cli.forking import MOST_JOBS, share_out
parent = os.getpid()
print(share_out({work}, {jobs}, 3))"""
    return eval(subprocess.check_output([sys.executable, "-c", script], timeout=60))


def test_each_job_is_taken_once_and_in_order():
    taken = shared_out("list", "MOST_JOBS")
    assert sorted(job for own in taken for job in own) == list(range(2048))
    assert [sorted(own) for own in taken] == taken


def test_a_copy_that_dies_gives_none():
    assert shared_out("lambda jobs: os.getpid() == parent or os._exit(1)", 9) == [True, None, None]
