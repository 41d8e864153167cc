import textwrap
from typing import Annotated

import typer

from mrsim.cli.common.guards import guarded
from mrsim.cli.common.options import Inputs, JobName, Json, Params, parse_params, takes
from mrsim.cli.common.output import print_json

_TITLES = {
    "combiner": "Unsafe combiner",
    "order": "Depends on the order of values",
    "state": "State kept between calls",
    "nondeterminism": "Not deterministic",
    "skew": "Skewed key",
}


def command(
    job: JobName,
    inputs: Inputs,
    param: Params = None,
    encoding: Annotated[str | None, typer.Option(help="The input's, if not UTF-8.")] = None,
    task_timeout_s: Annotated[
        float, takes("SECONDS", "Fail code that makes no progress for this long.")
    ] = 60,
    as_json: Json = False,
) -> None:
    """Find what makes a job's answer depend on how it is run."""
    from mrsim.checking.api import check

    with guarded():
        params = parse_params(param)
        report = check(job, inputs, params=params, encoding=encoding, task_timeout_s=task_timeout_s)
    if as_json:
        print_json(report)
    else:
        for finding in report.findings:
            print(_TITLES[finding.kind] + (f", in job {finding.step}" if report.steps > 1 else ""))
            print(textwrap.indent(f"{finding.example}\n{textwrap.fill(finding.why, 94)}\n", "  "))
        steps = f", through {report.steps} jobs of the chain" if report.steps > 1 else ""
        print(
            f"{report.job}: {len(report.findings) or 'nothing'} found, in a sample of "
            f"{report.records:,} record(s) with {report.keys:,} key(s){steps}."
        )
    if any(finding.kind != "skew" for finding in report.findings):  # skew is only slow
        raise typer.Exit(1)
