"""The commands `bulkhead fleet rollout`, `resume` and `rollback`."""

from pathlib import Path
from typing import Annotated

import typer

from bulkhead import app, report
from bulkhead.cli import options
from bulkhead.cli.fleet import flags

_OVERRIDES = "This takes the place of the same key in the lab's fleet section."
_Share = Annotated[str | None, typer.Option(metavar="N|N%", help=_OVERRIDES)]
_Seconds = Annotated[int | None, typer.Option(metavar="SECONDS", help=_OVERRIDES)]


def rollout(
    lab: options.Lab = None,
    inventory: flags.Inventory = None,
    tenant: flags.Tenant = None,
    hosts: flags.Hosts = "all",
    limit: Annotated[
        str | None,
        typer.Option(metavar="PATTERN", help="Change only these hosts. The rest still count towards the bound."),
    ] = None,
    driver: flags.Driver = None,
    settings: flags.Set = None,
    max_unavailable: _Share = None,
    max_unavailable_per_zone: _Share = None,
    max_failures: _Share = None,
    soak_seconds: _Seconds = None,
    timeout_seconds: _Seconds = None,
    drain_hook: Annotated[
        Path | None, typer.Option(metavar="PROGRAM", help="Run `PROGRAM drain|return HOST` on this machine.")
    ] = None,
    take_over: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Take the hosts of a dead rollout whose journal is lost.")
    ] = None,
    accept_degraded: Annotated[
        bool, typer.Option("--accept-degraded", help="Let a new host pass the health gate with a degraded finding.")
    ] = False,
    plan: Annotated[bool, typer.Option("--plan", help="Show the changes and the waves, and stop.")] = False,
    roles: flags.RolesFolder = None,
    vault: flags.Vault = None,
    interrupt_jobs: flags.InterruptJobs = False,
    mitogen: flags.Mitogen = False,
    full_check: flags.FullCheck = False,
    yes: options.Yes = False,
    as_json: options.Json = False,
) -> None:
    """Configure the hosts: a canary of each kind, and then growing waves. If too many fail, roll back."""
    fleet = flags.open_fleet(lab, inventory)
    chosen = app.fleet.RolloutOptions(
        tenants=tenant,
        hosts=hosts,
        limit=limit,
        driver=driver,
        settings=app.fleet.parse_settings(settings),
        max_unavailable=max_unavailable,
        max_unavailable_per_zone=max_unavailable_per_zone,
        max_failures=max_failures,
        soak_seconds=soak_seconds,
        timeout_seconds=timeout_seconds,
        drain_hook=drain_hook,
        take_over=take_over,
        accept_degraded=accept_degraded,
        roles=roles,
        vault_password_file=vault,
        interrupt_jobs=interrupt_jobs,
        mitogen=mitogen,
        full_check=full_check,
    )
    if plan:
        report.results.show(fleet.plan(**chosen), report.rollout_plan.show, as_json=as_json)
        return
    result = fleet.rollout(
        yes=yes, on_plan=report.rollout_plan.show_aside, on_event=report.rollout.show_event, **chosen
    )
    report.results.show(result, report.rollout.show, as_json=as_json)
    raise typer.Exit(0 if result.ok else 1)


def resume(
    rollout_id: flags.RolloutId = None,
    lab: options.Lab = None,
    inventory: flags.Inventory = None,
    vault: flags.Vault = None,
    interrupt_jobs: flags.InterruptJobs = False,
    mitogen: flags.Mitogen = False,
    yes: options.Yes = False,
    as_json: options.Json = False,
) -> None:
    """Finish a rollout that was interrupted, with the settings and roles that it began with."""
    result = flags.open_fleet(lab, inventory).resume(
        rollout_id,
        vault_password_file=vault,
        interrupt_jobs=interrupt_jobs,
        mitogen=mitogen,
        yes=yes,
        on_event=report.rollout.show_event,
    )
    report.results.show(result, report.rollout.show, as_json=as_json)
    raise typer.Exit(0 if result.ok else 1)


def rollback(
    rollout_id: flags.RolloutId = None,
    lab: options.Lab = None,
    inventory: flags.Inventory = None,
    vault: flags.Vault = None,
    interrupt_jobs: flags.InterruptJobs = False,
    mitogen: flags.Mitogen = False,
    yes: options.Yes = False,
    as_json: options.Json = False,
) -> None:
    """Return the hosts that a rollout changed to their earlier state, within the same bound."""
    result = flags.open_fleet(lab, inventory).rollback(
        rollout_id,
        vault_password_file=vault,
        interrupt_jobs=interrupt_jobs,
        mitogen=mitogen,
        yes=yes,
        on_event=report.rollout.show_event,
    )
    report.results.show(result, report.rollout.show, as_json=as_json)
    raise typer.Exit(0 if result.ok else 1)
