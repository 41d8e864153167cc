"""Pickling a job so that a worker with none of the user's files can run it."""

import sys
import sysconfig
from pathlib import Path

import cloudpickle

from mrsim.errors import MrsimError
from mrsim.jobs.loading import ship_modules_beside
from mrsim.jobs.tasks import Program


def pack_program(program: Program) -> bytes:
    installed = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]
    job, folders = program.job, set()
    for part in (job.mapper, job.reducer, job.combiner, job.partitioner, job.input_format):
        part = getattr(part, "function", getattr(part, "func", part))  # whole_task, partial
        name = getattr(part, "__module__", None) or ""
        file = getattr(sys.modules.get(name), "__file__", None)
        if name == "__main__":
            folders.add(Path(file).absolute().parent if file else Path.cwd())  # or a notebook's
        elif file and name.partition(".")[0] != "mrsim":
            folders.add(Path(file).parent)
    for folder in folders:
        if "site-packages" not in folder.parts and not any(map(folder.is_relative_to, installed)):
            ship_modules_beside(folder)
    try:
        pickled: bytes = cloudpickle.dumps(program)
    except Exception as error:
        raise MrsimError(
            f"The job cannot be sent to workers: {error}. Make such things, like open files and "
            "locks, inside the function that uses them."
        ) from None
    return pickled
