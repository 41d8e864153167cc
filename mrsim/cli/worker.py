from pathlib import Path
from typing import Annotated

from mrsim.cli.common.options import takes
from mrsim.errors import MrsimError
from mrsim.settings import MAX_SLOTS


def command(
    master: Annotated[str, takes("HOST:PORT", "As the master printed it.")],
    key: Annotated[Path, takes("FILE", "A copy of the master's --key file.")],
    rack: Annotated[str | None, takes("NAME", "This machine's rack.")] = None,
    slots: Annotated[
        int | None, takes("N", "Tasks at once. By default one a core.", min=1, max=MAX_SLOTS)
    ] = None,
    scratch: Annotated[str | None, takes("DIR", "For its files. By default TMPDIR.")] = None,
    join_timeout_s: Annotated[
        float, takes("SECONDS", "How long to try for the master.", min=0.1)
    ] = 30.0,
) -> None:
    """Join a master as a worker, before or during its job, until that master ends."""
    from mrsim_tcp.machine.byhand import join

    host, _, port = master.strip().rpartition(":")
    if not host or not port.isdecimal() or not 0 < int(port) < 65536:
        raise MrsimError(f"--master cannot be {master!r}. Write HOST:PORT, such as lab1:7077.")
    join(host.strip("[]"), int(port), key, rack, slots, scratch, join_timeout_s)
