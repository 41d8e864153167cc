from pathlib import Path
from typing import Annotated

import typer

from mrsim.cli.common.options import takes
from mrsim.errors import MrsimError

_OUTPUT = "A report (.html), a figure (.png, .svg, .pdf), or a trace for Perfetto (.json)."
_FIGURE = "timeline (the default), rates, path, topology or partitions."


def command(
    trace: Annotated[Path, typer.Argument(help="A trace, from --trace FILE.")],
    output: Annotated[Path | None, takes("FILE", _OUTPUT, "-o", "--output")] = None,
    figure: Annotated[str | None, takes("NAME", _FIGURE)] = None,
    story: Annotated[str | None, takes("TASK", "Print the life of a task, such as map-3.")] = None,
) -> None:
    """Explain a run, and draw it: by default into an HTML file beside the trace."""
    from mrsim.files import writing
    from mrsim.trace import Trace
    from mrsim.views.perfetto import to_perfetto

    loaded = Trace.load(trace)
    if loaded.end is None:
        print("The trace stops before the job's end. This is the run so far.")
    elif loaded.end.outcome != "finished":
        print(f"The job did not finish ({loaded.end.outcome}). This is the run until then.")
    print(loaded.explain() if story is None else loaded.story(story))
    if story is not None and output is None and figure is None:
        return
    output = output or trace.with_suffix(".html" if figure is None else ".png")
    suffix = output.suffix.lower()
    if output.is_file() and Trace.is_stored_at(output):
        raise MrsimError(f"{output} is a trace, and would be lost. Give -o another name.")
    if figure is not None or suffix in (".png", ".svg", ".pdf"):
        loaded.plot("timeline" if figure is None else figure.lower()).save(output)
    elif suffix in (".html", ".htm"):
        loaded.report().save(output)
    elif suffix == ".json":
        with writing(output) as file:
            file.write_bytes(to_perfetto(loaded))
    else:
        raise MrsimError(f"Cannot tell what {output} should be. -o takes: {_OUTPUT}")
    print(f"Wrote {output}.")
