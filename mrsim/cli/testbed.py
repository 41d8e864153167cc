import os
import signal
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from mrsim.cli.common.options import takes
from mrsim.errors import MrsimError

HOSTS = Path("testbed.hosts")


def command(
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="-- COMMAND", help="To run on the master. By default a shell."),
    ] = None,
    machines: Annotated[int, takes("N", "Hosts, each with one worker.")] = 4,
    racks: Annotated[int, takes("N", "Racks to divide them among.")] = 2,
    link: Annotated[str, takes("RATE", "Of each host's cable.")] = "200Mbit",
    uplink: Annotated[str, takes("RATE", "Of each rack's.")] = "100Mbit",
) -> None:
    """Build a test cluster of network namespaces, run a command on it, and take it down.

    The kernel shapes its links. Use it with --hosts testbed.hosts. It needs Linux and root.
    """
    from mrsim_tcp.testbed import Testbed

    from mrsim.system.children import run_in_terminal

    link_bytes_per_s, uplink_bytes_per_s = _rate(link, "--link"), _rate(uplink, "--uplink")
    if HOSTS.is_symlink() and not HOSTS.exists():  # left by one that was killed
        HOSTS.unlink()
    if HOSTS.exists():
        raise MrsimError(f"{HOSTS} exists, as if a test cluster stood. Use another folder.")
    for name in ("SIGTERM", "SIGHUP"):
        signal.signal(getattr(signal, name, signal.SIGTERM), lambda n, _: sys.exit(128 + n))
    with (
        TemporaryDirectory(prefix="mrsim-") as folder,
        Testbed(Path(folder), machines, racks, link_bytes_per_s, uplink_bytes_per_s) as testbed,
    ):
        HOSTS.symlink_to(testbed.hosts_file)
        try:
            if not words:
                print(f"The cluster is up: use --hosts {HOSTS}. `exit` ends it.", file=sys.stderr)
            code = run_in_terminal(testbed.on_master(*(words or [os.environ.get("SHELL", "sh")])))
        finally:
            HOSTS.unlink(missing_ok=True)
    raise typer.Exit(code if code >= 0 else 128 - code)


def _rate(text: str, flag: str) -> float:
    from mrsim.cluster.storage import with_rates

    rate: float = with_rates({"bytes_per_s": text}, flag)["bytes_per_s"]
    if not 1e5 <= rate <= 1e10:
        raise MrsimError(f"{flag} cannot be {text!r}. Give a rate from 1Mbit to 80Gbit.")
    return rate
