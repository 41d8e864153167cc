"""Options that several commands share."""

import inspect
from collections.abc import Callable, Container
from typing import Annotated, Any, TypeVar

import typer

from mrsim.errors import MrsimError
from mrsim.settings import by_heading, every_setting, flag_of

F = TypeVar("F", bound=Callable[..., None])


def takes(metavar: str, help: str, *flags: str, **more: Any) -> Any:
    """An option with a value. Its flag is the parameter's name, unless `flags` are given."""
    return typer.Option(*flags, metavar=metavar, help=help, **more)


Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
BackendName = Annotated[str, takes("NAME", "sim, tcp, local or spark.", "--backend")]
JobName = Annotated[str, typer.Argument(help="A job file, or a built-in job such as wordcount.")]
Inputs = Annotated[list[str], typer.Argument(metavar="INPUT", help="Files, folders, globs.")]
Params = Annotated[
    list[str] | None, takes("NAME=VALUE", "A parameter of the job.", "--param", "-p")
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the earlier output.")]
Processes = Annotated[int | None, takes("N", "Runs at once. By default one to a core.", min=1)]
Scheduler = Annotated[str | None, takes("ADDRESS", "Spread the runs over a Dask cluster.")]


def with_settings(without: Container[str] = ()) -> Callable[[F], F]:
    """Turn a command's `**settings` into one option for each setting, less some names.

    Each arrives as it was typed, or as None: `Settings` does the parsing.
    """

    def decorate(command: F) -> F:
        signature = inspect.signature(command)
        parameters = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        for heading, setting in by_heading(every_setting()):
            about, is_flag = setting.metadata, setting.type is bool
            if setting.name in without:
                continue
            default = typer.Option(
                None,
                flag_of(setting.name),
                metavar=None if is_flag else about["metavar"],
                help=about["help"],
                rich_help_panel=heading,
                show_default=False,
            )
            parameters.append(
                inspect.Parameter(
                    setting.name,
                    inspect.Parameter.KEYWORD_ONLY,
                    default=default,
                    annotation=bool | None if is_flag else str | None,
                )
            )
        command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        return command

    return decorate


def typed(settings: dict[str, Any]) -> dict[str, Any]:
    """The options that the user gave."""
    return {name: value for name, value in settings.items() if value is not None}


def parse_params(params: list[str] | None) -> dict[str, str]:
    for param in params or ():
        if "=" not in param:
            raise MrsimError(f"--param {param} has no value. Write --param {param}=VALUE.")
    return dict(param.split("=", 1) for param in params or ())
