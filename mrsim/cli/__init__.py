"""The `mrsim` command. A command's module is imported only when that command is asked for."""

import gc
import io
import sys
from contextlib import suppress
from importlib import import_module
from itertools import pairwise
from typing import Any

from mrsim.cli.common.terminal import inert, inert_streams
from mrsim.errors import MrsimError
from mrsim.version import __version__

# Each names a module of this package, with a function or a Typer group called `command`.
COMMANDS = (
    "experiment",
    "run",
    "simulate",
    "queue",
    "check",
    "sample",
    "report",
    "notebook",
    "replay",
    "explore",
    "lab",
    "grade",
    "streaming",
    "worker",
    "calibrate",
    "testbed",
)


def main() -> None:
    gc.set_threshold(50_000)  # modules are not garbage: do not look through them as they load
    if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows, a pipe takes few of the letters
        sys.stdout.reconfigure(errors="backslashreplace")
    if sys.argv[1:2] == ["run"]:
        _give_head_start(sys.argv[2:])
    import typer

    app = typer.Typer(add_completion=False, no_args_is_help=True)

    @app.callback(invoke_without_command=True)
    def _about(version: bool = typer.Option(False, "--version", help="Show the version.")) -> None:
        """Learn and study MapReduce, on a simulated cluster or on real machines."""
        if version:
            print(f"mrsim {__version__}")
            raise typer.Exit
        gc.freeze()  # so that the collector skips the loaded modules at exit too

    for name in [name for name in sys.argv[1:2] if name in COMMANDS] or COMMANDS:
        command = import_module(f"mrsim.cli.{name}").command
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name, context_settings=getattr(command, "context_settings", None))(command)
    built = typer.main.get_command(app)
    _adjust(built)
    try:
        built(prog_name="mrsim")
    except MrsimError as error:
        text = "\n".join([str(error), *getattr(error, "__notes__", ())])
        sys.exit(inert(f"Error: {text}"))
    except OSError as error:  # such as a full disk
        where = f": {error.filename}" if error.filename else ""
        sys.exit(inert(f"Error: {error.strerror or error}{where}"))


def _give_head_start(arguments: list[str]) -> None:
    """Let the backend start its processes, so that they load while this one does."""
    words = [word for argument in arguments for word in argument.split("=", 1)]
    if backend := dict(pairwise(words)).get("--backend"):
        from importlib.metadata import entry_points

        for point in entry_points(group="mrsim.head_starts", name=backend):
            with suppress(MrsimError, OSError):  # the run will meet it again, and report it
                point.load()(words)


def _adjust(command: Any) -> None:
    """For this command and all under it."""
    if command.callback:  # only around the command's own function, so --help keeps its colours
        command.callback = inert_streams()(command.callback)
    for param in command.get_params(command.context_class(command)):
        if getattr(param, "is_flag", False):
            param.metavar = ""  # `--json true` is an error
        elif param.param_type_name == "argument":
            param.metavar = param.metavar or param.name.upper()
    for subcommand in getattr(command, "commands", {}).values():
        _adjust(subcommand)
