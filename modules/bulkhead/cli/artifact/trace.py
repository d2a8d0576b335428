"""The command `bulkhead artifact trace`."""

from typing import Annotated

import typer

from bulkhead import report
from bulkhead.cli import options
from bulkhead.cli.artifact import flags


def trace(
    wanted: Annotated[
        str, typer.Argument(metavar="DIGEST|[NAME:]VERSION", help="The digest may also be a file's or a layer's.")
    ],
    hosts: Annotated[bool, typer.Option(help="Ask the lab's hosts what they run.")] = True,
    lab: options.Lab = None,
    as_json: options.Json = False,
) -> None:
    """Show a version's commit, build and tests, who promoted it and when, and the hosts that run it."""
    traced = flags.open_artifacts(lab).trace(wanted, hosts=hosts)
    report.results.show(traced, report.artifacts.show_trace, as_json=as_json)
    raise typer.Exit(0 if traced.ok else 1)
