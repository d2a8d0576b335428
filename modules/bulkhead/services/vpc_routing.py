"""The routing of Amazon VPC: gateways, peerings, prefix lists and route tables. The module `vpc` lists them."""

from collections.abc import Iterator, Mapping
from typing import Any

from bulkhead.services.base.import_ids import by_name_tag, repeatable
from bulkhead.services.base.listing import Calls
from bulkhead.services.base.network import associate_subnet, checked_range, is_first_to_set, refuse_if_only_read
from bulkhead.services.base.planned import CannotReadError, Plan, PlannedResource
from bulkhead.services.base.responses import Item
from bulkhead.services.base.types import Modelled, Service

_ROUTE_TARGETS = (
    "gatewayId",
    "natGatewayId",
    "vpcPeeringConnectionId",
    "transitGatewayId",
    "egressOnlyGatewayId",
    "networkInterfaceId",
    "vpcEndpointId",
    "localGatewayId",
    "carrierGatewayId",
    "coreNetworkArn",
)
_ROUTE_DESTINATIONS = ("destinationCidrBlock", "cidrBlock", "destinationIpv6CidrBlock", "ipv6CidrBlock")


def add_main_table(plan: Plan, vpc: PlannedResource) -> None:
    """Add the route table that AWS gives a new VPC."""
    table = _add_table(plan, vpc, vpc["defaultRouteTableId"], vpc.id)
    plan.remember(table, f"the main table of {vpc.id}")["Associations"].append({"Main": True})


def main_table(plan: Plan, vpc_id: str) -> Item:
    """Return the route table of each of a VPC's subnets that is given no other."""
    return plan.known(f"the main table of {vpc_id}")


def local_route(cidr: str) -> Item:
    """Return the route that AWS puts in every table for one of the VPC's own ranges."""
    return {"DestinationCidrBlock": cidr, "GatewayId": "local"}


def _add_table(plan: Plan, resource: PlannedResource, table_id: str, vpc_id: str) -> Item:
    """Add a route table that has only the local routes, and return it."""
    vpc = plan.known(vpc_id)
    ranges = [
        vpc["CidrBlock"],
        *(entry["CidrBlock"] for entry in vpc["CidrBlockAssociationSet"]),
        *(entry["Ipv6CidrBlock"] for entry in vpc["Ipv6CidrBlockAssociationSet"]),
    ]
    table = {"RouteTableId": table_id, "VpcId": vpc_id, "Routes": list(map(local_route, ranges)), "Associations": []}
    return plan.add(resource, "RouteTables", table, table_id)


def _attached_to(plan: Plan, resource: PlannedResource) -> list[Item]:
    return [{"VpcId": plan.known(resource["vpcId"])["VpcId"]}] if resource["vpcId"] else []


def _internet_gateway(plan: Plan, resource: PlannedResource) -> None:
    gateway = {"InternetGatewayId": resource.id, "Attachments": _attached_to(plan, resource)}
    plan.add(resource, "InternetGateways", gateway, resource.id)


def _gateway_attachment(plan: Plan, resource: PlannedResource) -> None:
    plan.known(resource["internetGatewayId"])["Attachments"] += _attached_to(plan, resource)


def _egress_only_gateway(plan: Plan, resource: PlannedResource) -> None:
    gateway = {"EgressOnlyInternetGatewayId": resource.id, "Attachments": _attached_to(plan, resource)}
    plan.add(resource, "EgressOnlyInternetGateways", gateway)


def _peering(plan: Plan, resource: PlannedResource) -> None:
    """Add a peering as active. If the plan does not accept it, the other side can, and no plan would show that."""
    peering = {
        "VpcPeeringConnectionId": resource.id,
        "RequesterVpcInfo": {"VpcId": resource["vpcId"], "OwnerId": resource.account},
        "AccepterVpcInfo": {"VpcId": resource["peerVpcId"], "OwnerId": resource["peerOwnerId"] or resource.account},
        "Status": {"Code": "active"},
    }
    plan.add(resource, "VpcPeeringConnections", peering, resource.id)


def _part_of_peering(plan: Plan, resource: PlannedResource) -> None:
    """Make sure that the peering is in the plan, where it is judged."""
    plan.known(resource["vpcPeeringConnectionId"])


def _prefix_list(plan: Plan, resource: PlannedResource) -> None:
    refuse_if_only_read(resource, "later changes to its entries")
    ranges = [checked_range(entry["cidr"]) for entry in resource["entries"] or ()]
    plan.add(resource, "PrefixLists", {"PrefixListId": resource.id, "Cidrs": ranges}, resource.id)


def _prefix_list_entry(plan: Plan, resource: PlannedResource) -> None:
    plan.known(resource["prefixListId"])["Cidrs"].append(checked_range(resource["cidr"]))


def _route_from(inputs: Mapping[str, Any]) -> Item:
    """Return a route, from a resource of its own or from a block of its table."""

    def first_of(keys: tuple[str, ...]) -> Any:
        return next(filter(None, map(inputs.get, keys)), None)

    if list_id := inputs.get("destinationPrefixListId"):
        return {"DestinationPrefixListId": list_id, "GatewayId": first_of(_ROUTE_TARGETS)}
    return {"DestinationCidrBlock": checked_range(first_of(_ROUTE_DESTINATIONS)), "GatewayId": first_of(_ROUTE_TARGETS)}


def _route_table(plan: Plan, resource: PlannedResource) -> None:
    table = _add_table(plan, resource, resource.id, resource["vpcId"])
    table["Routes"] += map(_route_from, resource["routes"] or ())


def _default_table(plan: Plan, resource: PlannedResource) -> None:
    """Replace the routes of the table that came with a VPC. The provider keeps only the local ones."""
    table = plan.known(resource["defaultRouteTableId"])
    local = [route for route in table["Routes"] if route["GatewayId"] == "local"]
    former, table["Routes"] = table["Routes"], [*local, *map(_route_from, resource["routes"] or ())]
    if not is_first_to_set(plan, table["RouteTableId"]) and former != table["Routes"]:
        raise CannotReadError("another resource gives the default route table different routes, and either may win")


def _route(plan: Plan, resource: PlannedResource) -> None:
    plan.known(resource["routeTableId"])["Routes"].append(_route_from(resource.values))


def _association(plan: Plan, resource: PlannedResource) -> None:
    table = plan.known(resource["routeTableId"])
    if resource["subnetId"]:
        associate_subnet(plan, table, resource["subnetId"], "route table")
    else:
        table["Associations"].append({"GatewayId": resource.values["gatewayId"]})


def _main_association(plan: Plan, resource: PlannedResource) -> None:
    vpc_id, table = resource["vpcId"], plan.known(resource["routeTableId"])
    main_table(plan, vpc_id)["Associations"].remove({"Main": True})
    plan.remember(table, f"the main table of {vpc_id}")["Associations"].append({"Main": True})
    chosen = f"the chosen main table of {vpc_id}"
    if (plan.find(chosen) or plan.remember(table, chosen)) is not table:
        raise CannotReadError("another resource gives its VPC a different main route table, and either may win")


def _table(caller: Calls, inputs: Item) -> Item:
    table: Item = caller.listed("ec2 describe_route_tables", "RouteTables", RouteTableIds=[inputs["routeTableId"]])[0]
    return table


def _find_route(caller: Calls, inputs: Item) -> Iterator[str]:
    if any(
        route.get("DestinationCidrBlock") == inputs.get("destinationCidrBlock", "")
        for route in _table(caller, inputs)["Routes"]
    ):
        yield f"{inputs['routeTableId']}_{inputs['destinationCidrBlock']}"


def _find_association(caller: Calls, inputs: Item) -> Iterator[str]:
    if any(association.get("SubnetId") == inputs["subnetId"] for association in _table(caller, inputs)["Associations"]):
        yield f"{inputs['subnetId']}/{inputs['routeTableId']}"


# These let one side resolve the other's public host names to private addresses, which carries no packet.
_DNS_OPTIONS = ("accepter.allowRemoteVpcDnsResolution", "requester.allowRemoteVpcDnsResolution")
# A VPN gateway puts routes into the table that no plan shows.
_FROM_OUTSIDE_AWS = ("propagatingVgws",)

SERVICE = Service(
    "VPC routing",
    {
        "ec2.InternetGateway": Modelled(
            _internet_gateway,
            id="igw-{digest}",
            arn="ec2:{region}:{account}:internet-gateway/{id}",
            import_id=by_name_tag("describe_internet_gateways", "InternetGateways", "InternetGatewayId"),
        ),
        "ec2.EgressOnlyInternetGateway": Modelled(
            _egress_only_gateway, id="eigw-{digest}", arn="ec2:{region}:{account}:egress-only-internet-gateway/{id}"
        ),
        "ec2.InternetGatewayAttachment": Modelled(_gateway_attachment),
        "ec2.VpcPeeringConnection": Modelled(
            _peering,
            id="pcx-{digest}",
            arn="ec2:{region}:{account}:vpc-peering-connection/{id}",
            import_id=by_name_tag(
                "describe_vpc_peering_connections", "VpcPeeringConnections", "VpcPeeringConnectionId"
            ),
            despite=_DNS_OPTIONS,
        ),
        "ec2.VpcPeeringConnectionAccepter": Modelled(
            _part_of_peering, id="{vpcPeeringConnectionId}", import_id=repeatable, despite=_DNS_OPTIONS
        ),
        "ec2.PeeringConnectionOptions": Modelled(_part_of_peering, id="{vpcPeeringConnectionId}", despite=_DNS_OPTIONS),
        "ec2.ManagedPrefixList": Modelled(
            _prefix_list, id="pl-{digest}", arn="ec2:{region}:{account}:prefix-list/{id}"
        ),
        "ec2.ManagedPrefixListEntry": Modelled(_prefix_list_entry),
        "ec2.DefaultRouteTable": Modelled(_default_table, id="{defaultRouteTableId}", unless=_FROM_OUTSIDE_AWS),
        "ec2.RouteTable": Modelled(
            _route_table,
            id="rtb-{digest}",
            arn="ec2:{region}:{account}:route-table/{id}",
            import_id=by_name_tag("describe_route_tables", "RouteTables", "RouteTableId"),
            unless=_FROM_OUTSIDE_AWS,
        ),
        "ec2.Route": Modelled(_route, import_id=_find_route),
        "ec2.RouteTableAssociation": Modelled(_association, import_id=_find_association),
        "ec2.MainRouteTableAssociation": Modelled(_main_association),
    },
    after=("VPC",),
    bears_on_the_network=True,
)
