"""Somebody edits a route between the platform and a tenant by hand."""

from ipaddress import IPv4Network
from typing import Any

from bulkhead.runbook import Fault, Stage


class PeeringRouteMistake(Fault):
    variants = ("deleted", "wrong-target", "longer-prefix")
    hints = (
        "A connection needs a route there and a route back, and the two are in different accounts.",
        "`bulkhead reach --from RUNNER --to $ADDRESS --port 22` follows both, and names the table.",
        "The longest prefix wins. Each side needs the other's whole range routed to the peering.",
    )

    def prepare(self, stage: Stage) -> None:
        stage.alert["ADDRESS"] = stage.host.address
        stage.memory["routes"] = _routes(stage)

    def inject(self, stage: Stage) -> None:
        if stage.variant == "deleted":
            table = _route_table(stage, stage.host.id)
            stage.aws().one(
                "ec2 delete_route", RouteTableId=table.id, DestinationCidrBlock=str(stage.lab.platform.cidr)
            )
            return
        table = _route_table(stage, stage.outputs("platform")["runner_id"])
        nat = next(route.target for route in table.routes if route.target.startswith("nat-"))
        call, prefix = "ec2 replace_route", stage.tenant.cidr
        if stage.variant == "longer-prefix":
            call, prefix = "ec2 create_route", IPv4Network(f"{stage.host.address}/28", strict=False)
        stage.aws("platform").one(call, RouteTableId=table.id, DestinationCidrBlock=str(prefix), NatGatewayId=nat)

    def symptom(self, stage: Stage) -> str | None:
        if stage.connects(stage.outputs("platform")["runner_id"], stage.host.address, 22):
            return None
        return f"port 22 of {stage.host.name} does not answer the runner"

    def unmended(self, stage: Stage) -> str | None:
        if _routes(stage) != stage.memory["routes"]:
            return "the host answers, but the route tables are not as they were deployed"
        return None


def _route_table(stage: Stage, instance: str) -> Any:
    interfaces = stage.estate().network.interfaces
    return next(interface for interface in interfaces if interface.resource == instance).subnet.table


def _routes(stage: Stage) -> list[str]:
    return sorted(
        f"{table['RouteTableId']} {route.get('DestinationCidrBlock')} {route.get('VpcPeeringConnectionId')}"
        for account in ("platform", stage.tenant.name)
        for table in stage.aws(account).listed("ec2 describe_route_tables", "RouteTables")
        for route in table["Routes"]
    )
