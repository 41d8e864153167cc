import os
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from mrsim.cli.common.guards import guarded
from mrsim.cli.common.options import Json, takes
from mrsim.cli.common.output import print_json

Policy = Annotated[str | None, takes("NAME|FILE", "For mrsim's own master.")]
Size = Annotated[int | None, takes("N", "Of the one job to search in full.")]


def command(
    coordinator: Annotated[
        str | None, typer.Argument(help="A coordinator's file. Without one, mrsim's own master.")
    ] = None,
    max_faults: Annotated[int, takes("N", "Try every schedule with up to this many faults.")] = 2,
    kinds: Annotated[
        list[str] | None,
        takes(
            "KIND,...",
            "Only these faults: drop, repeat, delay, crash, restart, pause, cut-off, "
            "partition, fail, io-error, master-crash.",
        ),
    ] = None,
    machines: Size = None,
    maps: Size = None,
    reduces: Size = None,
    samples: Annotated[int, takes("N", "How many random schedules.")] = 5000,
    seed: Annotated[int, takes("N", "Of the random schedules.")] = 0,
    max_schedules: Annotated[
        int, takes("N", "Stop the full search of one job after this many.")
    ] = 2_000_000,
    waive: Annotated[
        list[str] | None, takes("RULE,...", "Do not judge these. Backups need one-attempt.")
    ] = None,
    placement: Policy = None,
    backups: Policy = None,
    replay: Annotated[Path | None, takes("FILE", "Only follow this saved schedule.")] = None,
    output: Annotated[Path, takes("FILE", "Where a counterexample goes.", "--output", "-o")] = Path(
        "mrsim-feedback", "counterexample.json"
    ),
    step: Annotated[
        int | None, takes("N", "With --replay: stop under pdb at this step of the diagram.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Search the schedules of small jobs for one in which a coordinator breaks a rule."""
    from mrsim.exploration.states import has_steady_hashes
    from mrsim.system.children import module_command, run_in_terminal

    if not has_steady_hashes():
        # A coordinator that loops over a set must do the same when its schedule is replayed, and
        # only a new process can have a given hash seed.
        again = [*module_command(__name__), *sys.argv[1:]]
        raise typer.Exit(run_in_terminal(again, os.environ | {"PYTHONHASHSEED": "0"}))

    from mrsim.errors import MrsimError
    from mrsim.exploration.api import explore
    from mrsim.exploration.schedule import Schedule
    from mrsim.files import writing
    from mrsim.grading.debug import refuse_in_notebook
    from mrsim.grading.grader import command_line

    if replay is None and output.expanduser().exists() and not Schedule.is_stored_at(output):
        raise MrsimError(f"{output} exists, and is no schedule. Give another path with -o.")
    if step is not None and (replay is None or as_json):
        raise MrsimError("--step stops in a replay. Give --replay FILE, and no --json.")
    # A replay is for debugging, so a `breakpoint()` needs the terminal.
    with nullcontext() if replay and not as_json else guarded():
        result = explore(
            coordinator,
            max_faults=max_faults,
            kinds=kinds or None,
            machines=machines,
            maps=maps,
            reduces=reduces,
            samples=samples,
            seed=seed,
            max_schedules=max_schedules,
            waive=waive or (),
            placement=placement,
            backups=backups,
            replay=replay,
        )
    if step is not None:
        refuse_in_notebook("mrsim.explore(...).debug(STEP)")
        result.debug(step)
        return
    if as_json:
        print_json(result.plain())
    else:
        print(result)
    if found := result.counterexample:
        with writing(output) as path:
            path.parent.mkdir(parents=True, exist_ok=True)
        if replay is None:
            found.schedule.save(output)
        policies = {"--placement": placement, "--backups": backups}
        who = [coordinator] if coordinator else [w for p in policies.items() if p[1] for w in p]
        line = command_line("explore", *who, "--replay", replay or output)
        page = output.with_suffix(".messages.html")
        if found.trace:
            result.diagram(f"{line} --step").save(page)
        if found.trace and not as_json:
            print(f"\nStep through its messages in a browser:\n  {page}")
        if replay is None and not as_json:
            print(f"\nReplay it, with your prints and breakpoints:\n  {line}")
    if not result.ok:
        raise typer.Exit(1)


if __name__ == "__main__":
    from mrsim.cli import main
    from mrsim.exploration.states import steady_hashes

    steady_hashes()
    main()
