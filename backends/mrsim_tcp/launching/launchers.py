"""How workers get started. For each host, a launcher gives a command that runs a supervisor.

The command's standard input must lead to the supervisor's. It carries the key and the faults, and
its end tells the supervisor to clean up. What the command writes to standard error is shown if it
fails.
"""

import secrets
import shlex
import socket
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from mrsim.errors import MrsimError
from mrsim.system.children import module_command
from mrsim_tcp.addresses import Address, own_addresses, written
from mrsim_tcp.launching.hosts import Host, read_hosts
from mrsim_tcp.launching.launch import SUPERVISOR
from mrsim_tcp.settings import TcpSettings


class Launcher(ABC):
    hosts: Sequence[Host] = ()  # one for each worker; none if `--machines` says how many
    local = False  # whether its workers share the master's files and cores
    listen = ""  # the default of --listen; "" is every interface
    starts_at_once = 1000  # how many commands may be under way before their workers join

    def __init__(self, settings: TcpSettings) -> None:
        self.python = settings.remote_python or sys.executable

    @abstractmethod
    def command(self, host: Host, master: Address) -> list[str] | None:
        """None if someone else starts this worker. `master` is as this machine reaches it."""

    def supervisor(self, host: Host) -> list[str]:
        return module_command(SUPERVISOR, host.python or self.python)

    def master_addresses(self) -> list[str]:
        """Those for a worker to try, in turn, when the master listens everywhere."""
        return [socket.gethostname(), *own_addresses()]

    def remedy(self, said: str) -> str:
        """A line of advice, from what ssh, the shell or Python said when the command failed."""
        if "No module named" in said or "No such file" in said or "not found" in said:
            return "\nInstall mrsim there, and name that Python with --remote-python."
        return ""


class Local(Launcher):
    local, listen = True, "127.0.0.1"

    def command(self, host: Host, master: Address) -> list[str]:
        return module_command(SUPERVISOR)

    def master_addresses(self) -> list[str]:
        return ["127.0.0.1"]


class ByHand(Launcher):
    """The user runs `mrsim worker`."""

    listen = "127.0.0.1"

    def command(self, host: Host, master: Address) -> None:
        return None


class Ssh(Launcher):
    """The user's own `ssh`, with their own configuration and agent."""

    starts_at_once = 8  # sshd, as on a jump host, starts to drop callers past ten

    def __init__(self, settings: TcpSettings) -> None:
        super().__init__(settings)
        self.hosts = read_hosts(settings.hosts)
        self._options = ["-F", settings.ssh_config] if settings.ssh_config else []
        if settings.ssh_config and not Path(settings.ssh_config).exists():
            raise MrsimError(f"There is no file {settings.ssh_config}. Check --ssh-config.")

    def command(self, host: Host, master: Address) -> list[str]:
        python, *arguments = self.supervisor(host)
        program = "~/" + shlex.quote(python[2:]) if python[:2] == "~/" else shlex.quote(python)
        # BatchMode: there is no terminal to ask for a password on, so fail and say why.
        # RemoteCommand: ssh refuses our command if the user's configuration has one too.
        ssh = ["ssh", *self._options, "-T", "-o", "BatchMode=yes", "-o", "RemoteCommand=none"]
        if _is_behind_a_jump_host(ssh, host.host):
            # It may have no route back, so it calls the master through this same connection.
            # If its sshd forwards no ports, it falls back on the master's own addresses.
            port = 20_000 + secrets.randbelow(12_000)  # below those that systems give out
            ssh += ["-o", "ExitOnForwardFailure=no", "-R", f"127.0.0.1:{port}:{written(*master)}"]
            arguments.append(str(port))
        return [*ssh, "--", host.host, " ".join([program, *arguments])]

    def master_addresses(self) -> list[str]:
        return ["", *super().master_addresses()]

    def remedy(self, said: str) -> str:
        if "ssh:" in said or "Permission denied (" in said or "Host key" in said:
            return "\nCheck that `ssh HOST` logs in without asking anything, or drop that host."
        return super().remedy(said)


def _is_behind_a_jump_host(ssh: list[str], host: str) -> bool:
    with suppress(OSError):  # the launch itself will say that there is no ssh
        printed = subprocess.run(
            [*ssh, "-G", "--", host], stdin=subprocess.DEVNULL, capture_output=True
        ).stdout
        return any(
            line.startswith((b"proxyjump ", b"proxycommand ")) for line in printed.splitlines()
        )
    return False


def choose_launcher(settings: TcpSettings) -> Launcher:
    if settings.hosts is not None:
        if settings.by_hand:
            raise MrsimError("--hosts starts the workers, so leave out --by-hand.")
        return Ssh(settings)
    if settings.by_hand:
        if not settings.key:
            raise MrsimError("Workers that join --by-hand need the key. Add --key FILE.")
        return ByHand(settings)
    from mrsim_tcp.launching.slurm import (  # here, since it builds on this module
        Slurm,
        in_allocation,
    )

    return Slurm(settings) if in_allocation() else Local(settings)
