"""The command `bulkhead fleet drift`."""

import typer

from bulkhead import app, report
from bulkhead.cli import options
from bulkhead.cli.fleet import flags


def drift(
    lab: options.Lab = None,
    inventory: flags.Inventory = None,
    tenant: flags.Tenant = None,
    hosts: flags.Hosts = "all",
    driver: flags.Driver = None,
    settings: flags.Set = None,
    roles: flags.RolesFolder = None,
    vault: flags.Vault = None,
    mitogen: flags.Mitogen = False,
    full_check: flags.FullCheck = False,
    as_json: options.Json = False,
) -> None:
    """Show what a rollout would change on each host, and which are out of service. Nothing is changed."""
    found = flags.open_fleet(lab, inventory).drift(
        tenants=tenant,
        hosts=hosts,
        driver=driver,
        settings=app.fleet.parse_settings(settings),
        roles=roles,
        vault_password_file=vault,
        mitogen=mitogen,
        full_check=full_check,
    )
    report.results.show(found, report.fleet.show_drift, as_json=as_json)
    raise typer.Exit(1 if found.drifted else 0)
