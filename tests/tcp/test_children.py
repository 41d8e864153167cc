"""A child ends with its parent even if it cannot run, and so cannot see its pipe end."""

import sys

import psutil
import pytest
from tcp.leftovers import eventually

PARENT = """
import subprocess, sys, time
from mrsim.system.children import Child
sleep = [sys.executable, "-c", "import time; time.sleep(120)"]
ours = Child(sleep)
users = subprocess.Popen(sleep, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
ours.signal_group("suspend")
print(ours.pid, users.pid, flush=True)
time.sleep(120)
"""


@pytest.mark.skipif(sys.platform != "win32", reason="only Windows makes its processes suspended")
def test_a_suspended_child_dies_with_its_parent_and_the_users_own_does_not(shell):
    parent = shell.start(python=("-c", PARENT))
    ours, users = (psutil.Process(int(pid)) for pid in parent.stdout.readline().split())
    try:
        parent.kill()
        assert eventually(lambda: not ours.is_running())
        assert users.is_running()
    finally:
        for process in filter(psutil.Process.is_running, (ours, users)):
            process.kill()
