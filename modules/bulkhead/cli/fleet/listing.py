"""The command `bulkhead fleet list`."""

import typer

from bulkhead import report
from bulkhead.cli import options
from bulkhead.cli.fleet import flags


def list_(
    lab: options.Lab = None,
    inventory: flags.Inventory = None,
    tenant: flags.Tenant = None,
    hosts: flags.Hosts = "all",
    vault: flags.Vault = None,
    as_json: options.Json = False,
) -> None:
    """Show each host's driver and health, and who holds it. The exit status is 1 if one is failed or unknown."""
    listing = flags.open_fleet(lab, inventory).list(tenants=tenant, hosts=hosts, vault_password_file=vault)
    if as_json:
        report.terminal.print_json(report.fleet.listing_fields(listing))
    else:
        report.fleet.show_listing(listing)
    raise typer.Exit(0 if listing.ok else 1)
