"""The test cluster with free links, and ways to look into its hosts and to cut them off.

with Hosts(folder, 4) as lab:
    subprocess.run(lab.on_master("mrsim", "run", ..., *lab.options))
"""

from contextlib import suppress
from pathlib import Path

import psutil
from mrsim_tcp import testbed
from mrsim_tcp.testbed import MASTER, run


def why_unavailable():
    """What is missing for `Hosts`, or None."""
    if reason := testbed.why_unavailable():
        return reason
    tried = run("unshare", "--net", "nft", "add table inet t", check=False)
    return f"nftables does not work here: {tried.stderr.strip()}" if tried.returncode else None


class Hosts(testbed.Testbed):
    def __init__(self, folder, count, disk_bytes=256 << 20):
        super().__init__(Path(folder), count, racks=2, disk_bytes=disk_bytes)
        self.options = ["--hosts", str(self.hosts_file), "--ssh-config", str(self.ssh_config)]

    def ssh(self, name, command):
        return run(*self.on_master("ssh", name, command), check=False)

    def processes(self, name):
        """Those of a host, other than its SSH server's."""
        found = []
        for pid in self.pids(name):
            with suppress(psutil.Error):
                if not (process := psutil.Process(pid)).name().startswith("sshd"):
                    found.append(process)
        return found

    def files(self, name):
        """What lies on a host's disk."""
        seen_from_here = Path(f"/proc/{self.servers[name].pid}/root{self.disk}")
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
