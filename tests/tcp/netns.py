"""Several hosts on one Linux machine: network namespaces, each with an sshd and a private disk.

    with Hosts(folder, 4) as lab:
        subprocess.run(lab.on_master("mrsim", "run", ..., *lab.options))

The master has a namespace too, with the bridge that joins them all, so the machine's own network
is not touched. Hosts cannot see `lab.private`. It needs root, iproute2, nftables and OpenSSH.
"""

import os
import secrets
import shutil
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

MASTER = "master"
_PATH = f"{os.environ.get('PATH', '')}:/usr/sbin:/sbin"
_TOOLS = ("ip", "nft", "sshd", "ssh", "ssh-keygen", "unshare", "mount")


def why_unavailable():
    """What is missing for `Hosts`, or None."""
    if sys.platform != "linux":
        return "network namespaces need Linux"
    if missing := [tool for tool in _TOOLS if not shutil.which(tool, path=_PATH)]:
        return f"not installed: {', '.join(missing)}"
    if os.geteuid() != 0:
        return "making network namespaces needs root"
    probe = "mount -t tmpfs none /run && ip link add v0 type veth peer v1 && nft add table inet t"
    tried = run("unshare", "--net", "--mount", "sh", "-c", probe, check=False)
    return f"namespaces are not allowed here: {tried.stderr.strip()}" if tried.returncode else None


def run(*command, check=True):
    environment = {**os.environ, "PATH": _PATH}
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=environment)
    if check and done.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))}: {done.stderr.strip()}")
    return done


class Hosts:
    def __init__(self, folder, count, disk_size="256m"):
        self.folder, self._disk_size = Path(folder), disk_size
        self.names = [f"h{number}" for number in range(count)]
        self.private = self.folder / "private"  # the master's files
        self.disk = self.folder / "disk"  # each host has its own here, as its TMPDIR
        self.ssh_config, self.hosts_file = self.folder / "ssh_config", self.folder / "hosts"
        self.options = ["--hosts", str(self.hosts_file), "--ssh-config", str(self.ssh_config)]
        self._prefix = f"mrsim-{secrets.token_hex(3)}"
        self._servers = {}

    def address(self, name):
        return f"10.77.0.{254 if name == MASTER else self.names.index(name) + 1}"

    def rack(self, name):
        return f"r{self.names.index(name) * 2 // len(self.names)}"

    def namespace(self, name):
        return f"{self._prefix}-{name}"

    def inside(self, name, *command):
        """The command line that runs a command in a host's, or the master's, network."""
        ip = shutil.which("ip", path=_PATH)
        return [ip, "netns", "exec", self.namespace(name), *map(str, command)]

    def on_master(self, *command):
        return self.inside(MASTER, *command)

    def ssh(self, name, command):
        return run(*self.on_master("ssh", "-F", self.ssh_config, name, command), check=False)

    def processes(self, name):
        """Those of a host, other than its SSH server's."""
        found = []
        for pid in run("ip", "netns", "pids", self.namespace(name)).stdout.split():
            with suppress(psutil.Error):
                if not (process := psutil.Process(int(pid))).name().startswith("sshd"):
                    found.append(process)
        return found

    def files(self, name):
        """What lies on a host's disk."""
        seen_from_here = Path(f"/proc/{self._servers[name].pid}/root{self.disk}")
        return sorted(path.relative_to(seen_from_here) for path in seen_from_here.rglob("*"))

    def cut_off(self, name, others=None):
        """Drop every packet between a host and some others, by default all and the master."""
        addresses = ", ".join(map(self.address, others or {MASTER, *self.names} - {name}))
        rules = (
            "add table ip cut; "
            "add chain ip cut in { type filter hook input priority 0; }; "
            "add chain ip cut out { type filter hook output priority 0; }; "
            f"add rule ip cut in ip saddr {{ {addresses} }} drop; "
            f"add rule ip cut out ip daddr {{ {addresses} }} drop"
        )
        run(*self.inside(name, "nft", rules))

    def reconnect(self, name):
        run(*self.inside(name, "nft", "delete table ip cut"))

    def __enter__(self):
        with ExitStack() as stack:
            for folder in (self.private, self.disk):
                folder.mkdir(parents=True)
            for name in (MASTER, *self.names):
                run("ip", "netns", "add", self.namespace(name))
                stack.callback(self._remove, name)
                self.ip(name, "link set lo up")
            self.wire()
            self._configure_ssh()
            for name in self.names:
                self._start_sshd(name)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def ip(self, name, *commands):
        for command in commands:
            run("ip", "-n", self.namespace(name), *command.split())

    def wire(self):
        """One switch. A host's end of its cable is `eth0`, and the switch's has the host's name."""
        address = f"addr add {self.address(MASTER)}/24 dev switch"
        self.ip(MASTER, "link add name switch type bridge", address, "link set switch up")
        for name in self.names:
            cable = f"link add name {name} type veth peer name eth0 netns {self.namespace(name)}"
            self.ip(MASTER, cable, f"link set dev {name} master switch up")
            self.ip(name, f"addr add {self.address(name)}/24 dev eth0", "link set eth0 up")

    def _configure_ssh(self):
        folder = self.folder
        for key in ("host_key", "user_key"):
            run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key)
        (folder / "known_hosts").write_text(f"* {(folder / 'host_key.pub').read_text()}")
        passed_on = [f"{name}={value}" for name, value in os.environ.items() if "PYTHON" in name]
        (folder / "sshd_config").write_text(
            f"HostKey {folder}/host_key\nAuthorizedKeysFile {folder}/user_key.pub\n"
            "StrictModes no\nPasswordAuthentication no\nPidFile none\nAddressFamily inet\n"
            f"KexAlgorithms curve25519-sha256\nSetEnv TMPDIR={self.disk} {' '.join(passed_on)}\n"
        )
        self.ssh_config.write_text(
            "".join(f"Host {name}\n  HostName {self.address(name)}\n" for name in self.names)
            + f"Host *\n  IdentityFile {folder}/user_key\n  IdentitiesOnly yes\n"
            f"  UserKnownHostsFile {folder}/known_hosts\n  CheckHostIP no\n"
        )
        self.hosts_file.write_text("".join(f"{name} {self.rack(name)} 1\n" for name in self.names))

    def _start_sshd(self, name):
        log = self.folder / f"{name}.log"
        script = (
            'mount -t tmpfs -o "size=$1" disk "$2" && mount -t tmpfs hidden "$3" && '
            'mount -t tmpfs run /run && mkdir /run/sshd && exec "$4" -D -f "$5" -E "$6"'
        )
        sshd = shutil.which("sshd", path=_PATH)
        words = (self._disk_size, self.disk, self.private, sshd, self.folder / "sshd_config", log)
        command = self.inside(name, "unshare", "--mount", "sh", "-c", script, "sh", *words)
        server = self._servers[name] = subprocess.Popen(command)
        while not (log.exists() and "Server listening" in log.read_text()):
            with suppress(subprocess.TimeoutExpired):
                raise RuntimeError(f"sshd on {name} ended with code {server.wait(0.02)}: see {log}")

    def _remove(self, name):
        for pid in run("ip", "netns", "pids", self.namespace(name)).stdout.split():
            with suppress(psutil.Error):
                psutil.Process(int(pid)).kill()
        if name in self._servers:
            self._servers[name].wait()
        run("ip", "netns", "delete", self.namespace(name))
