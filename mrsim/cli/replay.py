from pathlib import Path
from typing import Annotated

import typer

from mrsim.cli.common.options import takes
from mrsim.errors import MrsimError

CodeOption = Annotated[str | None, takes("NAME|FILE", "As given to the run.")]


def command(
    trace: Annotated[Path, typer.Argument(help="A trace with raw events.")],
    placement: CodeOption = None,
    backups: CodeOption = None,
    coordinator: CodeOption = None,
) -> None:
    """Feed a trace's events to a fresh master, and compare its commands."""
    from mrsim.core.backups import BACKUPS
    from mrsim.core.placement import PLACEMENTS
    from mrsim.runtime.masters import master_factory
    from mrsim.settings import Settings
    from mrsim.trace import Trace
    from mrsim.trace.replay import replay

    loaded = Trace.load(trace)
    given = {"placement": placement, "backups": backups, "coordinator": coordinator}
    for name, value in given.items():
        recorded = loaded.header.settings.get(name)
        if value is None and recorded is not None and coordinator is None:
            # A trace may come from anyone, so the files that it names are never run unasked.
            if str(recorded).lower() not in (*PLACEMENTS, *BACKUPS):
                raise MrsimError(f"The run used {recorded} as its {name}. Give --{name} FILE.")
            given[name] = recorded
    events = replay(loaded, master_factory(Settings.of(given), loaded.header.cluster))
    print(f"{events:,} events replayed, with the same commands.")
