"""The commands `bulkhead fleet up` and `bulkhead fleet down`."""

from typing import Annotated

import typer

from bulkhead import app, report
from bulkhead.cli import options


def up(
    lab: options.Lab = None,
    check: Annotated[
        bool, typer.Option("--check", help="Only find out whether hosts can run on this machine.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Start a throw-away Debian host for each GPU instance in the sandbox. This needs Linux and root."""
    fleet = app.fleet.FleetApi(opened := options.open_lab(lab))
    if check:
        report.results.show(support := fleet.check(), report.fleet.show_support, as_json=as_json)
        raise typer.Exit(0 if support.ok else 1)
    if as_json:
        report.results.print_result(fleet.up())
    else:
        report.fleet.show_started(fleet.up(), opened.suggested_command("fleet rollout"))


def down(lab: options.Lab = None, yes: options.Yes = False, as_json: options.Json = False) -> None:
    """Remove the sandbox's hosts, with their disks and journals. The sandbox's cloud stays."""
    app.fleet.FleetApi(opened := options.open_lab(lab)).down(yes=yes)
    if as_json:
        report.terminal.print_json({"hosts": []})
    else:
        report.terminal.say(f"{opened.spec.name} has no hosts now.")
