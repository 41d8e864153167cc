import sys
from pathlib import Path
from typing import Annotated

import typer

from mrsim.cli.common.options import Overwrite, Processes, Scheduler, takes
from mrsim.files import check_target

command = typer.Typer(no_args_is_help=True, help="Hand out labs, and run a course with them.")

LabName = Annotated[str, typer.Argument(metavar="LAB", help="A lab's name, or its folder.")]
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The folder with the lab's files.")]
Junit = Annotated[Path | None, takes("FILE", "Write JUnit XML.")]
Secret = Annotated[
    str | None,
    takes(
        "SECRET",
        "Any text. It draws scenarios that students have not seen.",
        "--seed",
        envvar="MRSIM_SECRET_SEED",
    ),
]


@command.command("list")
def list_labs() -> None:
    """Show the labs, in the order in which to do them."""
    from mrsim.grading.lab import NAMES, find_lab

    for lab in map(find_lab, NAMES):
        print(f"{lab.name:<13}{lab.hours:>5} h  {lab.summary}")


@command.command()
def start(
    lab: LabName,
    folder: Folder,
    language: Annotated[
        str, takes("python|go|java", "Go and Java are for a coordinator.")
    ] = "python",
) -> None:
    """Copy a lab's handout, starter code, tests and notebook into a folder."""
    from mrsim.grading.grader import command_line
    from mrsim.grading.lab import find_lab, start_lab
    from mrsim.grading.student.workspace import HANDED_OUT

    written = start_lab(lab, folder, language)
    print(*written, "", sep="\n")
    if (folder / HANDED_OUT).is_dir():
        print(f"Whoever gets this folder can read the tests, in {folder / HANDED_OUT}.")
    if (folder / "README.md").is_file():
        print(f"Read {folder / 'README.md'}.")
    print(f"To see how far you are: {command_line('grade', find_lab(lab).name, folder)}")
    if any(folder.glob("*.ipynb")):
        print(f"For the notebook: {command_line('notebook', folder)}")


@command.command()
def debug(
    lab: LabName,
    folder: Folder,
    test: Annotated[str, typer.Argument(help="The test that fails.")],
    case: Annotated[int | None, typer.Option(help="A hidden scenario's number.")] = None,
    step: Annotated[int | None, takes("N", "Stop at this step of its message diagram.")] = None,
) -> None:
    """Replay a test's smallest failure under pdb, stopped where it goes wrong."""
    from mrsim.grading.debug import debug

    debug(lab, folder, test, case, step)


@command.command("class")
def grade_class(
    lab: LabName,
    folder: Annotated[
        Path,
        typer.Argument(
            metavar="DIR", help="Holds a folder or zip for each student, or a course site's files."
        ),
    ],
    output: Annotated[Path, takes("FILE", "The CSV file.", "--output", "-o")],
    seed: Secret = None,
    feedback: Annotated[Path | None, takes("DIR", "Write each student's report here.")] = None,
    junit: Junit = None,
    overwrite: Overwrite = False,
    scheduler: Scheduler = None,
    processes: Processes = None,
) -> None:
    """Grade a folder of submissions into one CSV file."""
    from mrsim.grading.course import classroom
    from mrsim.grading.course.downloads import find_uploads
    from mrsim.grading.report import write_junit
    from mrsim.runtime.parallel import open_executor

    check_target(output, overwrite)
    if junit:
        check_target(junit, overwrite=True)
    uploads, strays = find_uploads(folder)
    reports = {}
    with open_executor(scheduler=scheduler, processes=processes) as pool:
        for name, report in classroom.grade_uploads(lab, uploads, seed, pool):
            reports[name] = report
            print(f"[{len(reports)}/{len(uploads)}] {name!r}: {report.score:g}", file=sys.stderr)
    reports = dict(sorted(reports.items()))
    classroom.note_likeness(lab, reports, folder)
    classroom.write_csv(reports, output)
    if junit:
        write_junit(reports, junit)
    if feedback:
        classroom.write_feedback(reports, feedback)
    print(classroom.overview(reports))
    if strays:
        print(f"Not graded, since they are in no student's folder: {', '.join(strays)}")
    print(f"Wrote {output}.")


@command.command()
def gradescope(
    lab: LabName,
    output: Annotated[Path, takes("FILE", "The zip file.", "--output", "-o")],
    seed: Secret = None,
    overwrite: Overwrite = False,
) -> None:
    """Make a Gradescope autograder, which holds this very version of mrsim."""
    from mrsim.grading.course.gradescope import write_autograder

    check_target(output, overwrite)
    if left_out := write_autograder(lab, output, seed):
        print(f"Left out: {', '.join(left_out)}")
        print("If the suite needs any of those, name it in Lab(..., private=(...)).")
    print(f"Wrote {output}." + (" It holds the secret seed: keep it to yourself." if seed else ""))
