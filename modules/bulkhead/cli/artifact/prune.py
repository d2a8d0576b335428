"""The command `bulkhead artifact prune`."""

from typing import Annotated

import typer

from bulkhead import report
from bulkhead.cli import options
from bulkhead.cli.artifact import flags


def prune(
    name: flags.AnyName = None,
    keep: Annotated[int, typer.Option(min=0, metavar="N", help="Keep the newest N versions in each stage.")] = 10,
    days: Annotated[
        int, typer.Option(min=0, max=36500, metavar="N", help="Keep all that is younger than N days.")
    ] = 14,
    plan: Annotated[bool, typer.Option("--plan", help="Show what would be deleted, and stop.")] = False,
    lab: options.Lab = None,
    yes: options.Yes = False,
    as_json: options.Json = False,
) -> None:
    """Delete old versions from snapshot and staging, after showing them. Release is never touched."""
    artifacts = flags.open_artifacts(lab)
    if as_json:
        on_plan = None if plan else report.artifacts.show_prune_aside
        report.results.print_result(artifacts.prune(name, keep=keep, days=days, plan=plan, yes=yes, on_plan=on_plan))
    else:
        artifacts.prune(name, keep=keep, days=days, plan=plan, yes=yes, on_plan=report.artifacts.show_prune)
