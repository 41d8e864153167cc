import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mrsim.cli.common.options import Json, takes
from mrsim.cli.common.output import print_json
from mrsim.cli.lab import Folder, Junit, LabName, Secret

if TYPE_CHECKING:
    from mrsim.grading.report import Grade


def command(
    lab: LabName,
    folder: Folder = Path(),
    test: Annotated[
        list[str] | None, takes("NAME", "Only this test or stage, in full.", "--test", "-t")
    ] = None,
    seed: Secret = None,
    junit: Junit = None,
    check: Annotated[
        bool, typer.Option("--check", help="Exit with status 1 unless every test passes.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Grade a lab, and explain the first thing that goes wrong."""
    from mrsim.grading.grader import command_line, grade
    from mrsim.grading.report import write_junit

    report = grade(lab, folder, tests=test or (), seed=seed, after_each=_tell_of_a_hang)
    if junit:
        write_junit({report.lab: report}, junit)
    if as_json:
        print_json(report.plain())
    else:
        print(report.text(explain=None if test else 1), flush=True)
        if caution := report.caution():
            print(caution)
        if saved := report.save_feedback(folder / "mrsim-feedback"):
            print(f"Timeline: {saved[0]}\nThe run in full: {command_line('report', saved[1])}")
        if pages := report.save_diagrams(folder / "mrsim-feedback"):
            print(f"Step through its messages in a browser: {pages[0]}")
    if check and report.failures:
        raise typer.Exit(1)


def _tell_of_a_hang(so_far: "Grade") -> None:
    """The other tests must still be run, since they may not meet the loop. But say it now."""
    stopped = [test for test in so_far.tests if test.met_limit]
    if len(stopped) == 2 and stopped[1] is so_far.tests[-1]:
        cause = stopped[0].output.partition("\n\n")[0]
        waiting = "Each such test waits for a limit. Press Ctrl-C to mend this first."
        print(f"{stopped[0].name} was stopped:\n{cause}\n{waiting}\n", file=sys.stderr, flush=True)
