from pathlib import Path
from typing import Annotated

import typer

from mrsim.errors import MrsimError
from mrsim.settings import MAX_SLOTS


def command(
    master: Annotated[str, typer.Option(metavar="HOST:PORT", help="As the master printed it.")],
    key: Annotated[Path, typer.Option(metavar="FILE", help="A copy of the master's --key file.")],
    rack: Annotated[str | None, typer.Option(metavar="NAME", help="This machine's rack.")] = None,
    slots: Annotated[
        int | None,
        typer.Option(
            min=1, max=MAX_SLOTS, metavar="N", help="Tasks at once. By default one a core."
        ),
    ] = None,
    scratch: Annotated[
        str | None, typer.Option(metavar="DIR", help="For its files. By default TMPDIR.")
    ] = None,
    join_timeout_s: Annotated[
        float, typer.Option(min=0.1, metavar="SECONDS", help="How long to try for the master.")
    ] = 30.0,
) -> None:
    """Join a master as a worker, before or during its job, until that master ends."""
    from mrsim_tcp.machine.byhand import join

    host, _, port = master.strip().rpartition(":")
    if not host or not port.isdecimal() or not 0 < int(port) < 65536:
        raise MrsimError(f"--master cannot be {master!r}. Write HOST:PORT, such as lab1:7077.")
    join(host.strip("[]"), int(port), key, rack, slots, scratch, join_timeout_s)
