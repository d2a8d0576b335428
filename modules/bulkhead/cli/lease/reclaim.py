"""The command `bulkhead lease reclaim`."""

from typing import Annotated

import typer

from bulkhead import report
from bulkhead.cli import options
from bulkhead.cli.lease import flags


def reclaim(
    lease_id: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="The lease to end. The default is every lost lease.")
    ] = None,
    tenant: flags.Tenant = None,
    lab: options.Lab = None,
    yes: options.Yes = False,
    as_json: options.Json = False,
) -> None:
    """End the leases that have expired or that the table has lost, with their jobs, and free the idle devices."""
    reclaimed = flags.open_leases(lab).reclaim(lease_id, tenant=tenant, yes=yes)
    report.results.show(reclaimed, report.leases.show_reclaimed, as_json=as_json)
    raise typer.Exit(1 if reclaimed.quarantined else 0)
