from pathlib import Path
from typing import Annotated

import typer


def command(
    job: Annotated[str, typer.Argument(help="A built-in job, such as wordcount.")],
    folder: Annotated[Path, typer.Argument(help="Where to write the files.")],
) -> None:
    """Write a small input for a built-in job."""
    from mrsim.jobs.samples import write_sample

    print(*write_sample(job, folder), sep="\n")
