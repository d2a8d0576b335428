"""The commands `bulkhead cluster up`, `status` and `down`."""

from typing import Annotated

import typer

from bulkhead import app, report
from bulkhead.cli import options

_Tenant = Annotated[str | None, typer.Option(metavar="NAME", help="Work only on this tenant's cluster.")]


def up(
    lab: options.Lab = None,
    tenant: Annotated[
        str | None, typer.Option(metavar="NAME", help="The default is the first tenant whose hosts Kubernetes owns.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Run a tenant's Kubernetes control plane on this machine, with its manifests and a node for each GPU host."""
    cluster = app.clusters.ClustersApi(opened := options.open_lab(lab)).up(tenant=tenant)
    if as_json:
        report.results.print_result(cluster)
    else:
        report.clusters.show_started(cluster, opened.suggested_command("env"))


def status(lab: options.Lab = None, tenant: _Tenant = None, as_json: options.Json = False) -> None:
    """Show each cluster's nodes: whether they are ready and open, and their GPUs. Exit with 1 if GPUs are lacking."""
    listing = app.clusters.ClustersApi(opened := options.open_lab(lab)).status(tenant=tenant)
    if as_json:
        report.results.print_result(listing)
    else:
        report.clusters.show_listing(listing, opened.suggested_command)
    raise typer.Exit(0 if listing.ok else 1)


def down(
    lab: options.Lab = None, tenant: _Tenant = None, yes: options.Yes = False, as_json: options.Json = False
) -> None:
    """Remove the sandbox's clusters, with all that was applied to them. The cloud and the hosts stay."""
    deleted = app.clusters.ClustersApi(options.open_lab(lab)).down(tenant=tenant, yes=yes)
    report.results.show(deleted, report.clusters.show_deleted, as_json=as_json)
