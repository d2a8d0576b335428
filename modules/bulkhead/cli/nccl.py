"""The command `bulkhead nccl`."""

from pathlib import Path
from typing import Annotated

import typer

from bulkhead import app, report
from bulkhead.cli import options


def nccl(
    logs: Annotated[
        list[Path],
        typer.Argument(metavar="LOG...", help="The logs of all ranks, as files or folders, or - for standard input."),
    ],
    ranks: Annotated[bool, typer.Option("--ranks", help="Also list each rank's host and GPU.")] = False,
    as_json: options.Json = False,
) -> None:
    """Find the first real error in a distributed job's logs, and its likely causes."""
    triage = app.nccl.triage_nccl(*logs)
    if as_json:
        report.results.print_result(triage)
    else:
        report.nccl.show(triage, ranks=ranks)
    raise typer.Exit(0 if triage.verdict == "clean" else 1)
