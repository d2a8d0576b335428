from typing import Annotated

import typer

from bulkhead import report
from bulkhead.cli import options


def reach(
    source: Annotated[
        str, typer.Option("--from", metavar="ID|IP|internet", help="The host, service or subnet that connects.")
    ],
    destination: Annotated[
        str, typer.Option("--to", metavar="ID|IP|internet", help="The host, service or subnet that it connects to.")
    ],
    protocol: Annotated[str, typer.Option(metavar="tcp|udp|icmp|NUMBER", help="The IP protocol.")] = "tcp",
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="The port, or for ICMP the type. Default: any, or echo.")
    ] = None,
    source_port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="The sender's port. Default: any that Linux picks.")
    ] = None,
    lab: options.Lab = None,
    snapshot: options.Snapshot = None,
    plan: options.Plan = False,
    owners: options.Owners = None,
    pulumi: options.Pulumi = None,
    terraform: options.Terraform = None,
    account: options.Account = None,
    as_json: options.Json = False,
) -> None:
    """Follow one connection hop by hop, and its reply back."""
    estate = options.open_estate(lab, snapshot, plan, owners, pulumi, terraform, account)
    answer = estate.reach(source, destination, protocol=protocol, port=port, source_port=source_port)
    if as_json:
        report.terminal.print_json(report.access.reach_fields(answer))
    else:
        report.access.show_reach(answer)
    raise typer.Exit(0 if answer.verdict == "reachable" else 1)
