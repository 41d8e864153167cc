"""A real Slurm of two nodes on loopback, with its own key, ports and files."""

import getpass
import os
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

PROGRAMS = ("munged", "slurmctld", "slurmd", "sbatch", "srun", "sinfo", "scancel", "squeue")
NODES = ("node1", "node2")
CONFIGURATION = """
ClusterName=mrsim
SlurmctldHost={host}({address})
SlurmctldPort={port}
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.socket
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdSpoolDir={folder}/spool-%n
SlurmdPidFile={folder}/%n.pid
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0
ReturnToService=2
MailProg=/bin/true
{nodes}
PartitionName=all Nodes=ALL Default=YES State=UP
"""


def free_port(address):
    with socket.create_server((address, 0)) as server:
        return server.getsockname()[1]


def wait_until(condition, folder):
    deadline_s = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline_s, (folder / "log").read_text()
        time.sleep(0.1)


@pytest.fixture(scope="module")
def slurm():
    """The environment in which Slurm's commands reach this cluster."""
    path = f"{os.environ['PATH']}{os.pathsep}/usr/sbin"
    if missing := [name for name in PROGRAMS if not shutil.which(name, path=path)]:
        pytest.skip(f"{missing[0]} is not installed: apt install slurm-wlm munge")
    host = socket.gethostname().partition(".")[0]
    if not (address := socket.gethostbyname(host)).startswith("127."):
        pytest.skip(f"Slurm would listen on {address}, the address of {host}, and not on loopback")

    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))  # short enough for a socket
        folder.chmod(0o755)
        nodes = "\n".join(
            f"NodeName={name} NodeHostname={host} NodeAddr={address} CPUs=4 "
            f"Port={free_port(address)}"
            for name in NODES
        )
        fields = {"host": host, "address": address, "user": getpass.getuser(), "nodes": nodes}
        text = CONFIGURATION.format(folder=folder, port=free_port(address), **fields)
        (folder / "slurm.conf").write_text(text)
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        environment = {k: v for k, v in os.environ.items() if not k.startswith("SLURM")}
        environment |= {"PATH": path, "SLURM_CONF": str(folder / "slurm.conf")}
        log = stack.enter_context((folder / "log").open("w"))

        def start(*command):
            daemon = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
            stack.enter_context(daemon)
            stack.callback(daemon.terminate)

        def ask(*command):
            return subprocess.run(command, env=environment, capture_output=True, text=True).stdout

        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        start("munged", "--foreground", f"--socket={folder}/munge.socket", *files)
        wait_until((folder / "munge.socket").exists, folder)
        start("slurmctld", "-D")
        for name in NODES:
            start("slurmd", "-D", "-N", name)
        wait_until(lambda: ask("sinfo", "-hN", "-o%t").split() == ["idle"] * len(NODES), folder)
        yield environment
        ask("scancel", "--partition=all")
        wait_until(lambda: not ask("squeue", "-h"), folder)
