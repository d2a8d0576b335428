from pathlib import Path
from typing import Annotated

import typer

from bulkhead import report
from bulkhead.cli import options


def verify(
    lab: options.Lab = None,
    snapshot: options.Snapshot = None,
    plan: options.Plan = False,
    owners: options.Owners = None,
    pulumi: options.Pulumi = None,
    terraform: options.Terraform = None,
    account: options.Account = None,
    manifests: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Also check the Argo CD projects here. Default: the lab's gitops.folder."),
    ] = None,
    live: Annotated[
        bool, typer.Option("--live", help="Also send real packets and make real calls in the sandbox, and compare.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Check that no tenant can reach or touch another, and that what is approved works."""
    estate = options.open_estate(lab, snapshot, plan, owners, pulumi, terraform, account)
    result = estate.verify(manifests=manifests, live=live)
    if as_json:
        report.terminal.print_json(report.verdict.fields(result))
    else:
        report.verdict.show(result, estate.description)
    raise typer.Exit(0 if result.verdict == "holds" else 1)
