"""Amazon VPC: networks and subnets, with their gateways, peerings and routes."""

from collections.abc import Iterator, Mapping
from typing import Any

from bulkhead.services import vpc_filters
from bulkhead.services.base.import_ids import by_listing, by_name_tag, repeatable
from bulkhead.services.base.listing import IN_PAGES, INCLUDE_HIDDEN, Calls, Listed, single_call
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.responses import Item
from bulkhead.services.base.types import Harmless, Modelled, Service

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


def _vpc(plan: Plan, resource: PlannedResource) -> None:
    """Add a VPC, with the main route table, the network ACL and the security group that AWS gives it."""
    vpc = {
        "VpcId": resource.id,
        "CidrBlock": resource["cidrBlock"],
        "CidrBlockAssociationSet": [],
        "Tags": resource.tags,
    }
    dns = {
        "EnableDnsSupport": resource["enableDnsSupport"] is not False,
        "EnableDnsHostnames": bool(resource["enableDnsHostnames"]),
    }
    plan.add(resource, "Vpcs", vpc | dns, resource.id)
    _add_table(plan, resource, resource["mainRouteTableId"], resource.id)["Associations"].append({"Main": True})
    vpc_filters.add_defaults(plan, resource)


def _vpc_outputs(made: Item) -> Item:
    table = f"rtb-{made['digest']}"
    filters = {"defaultNetworkAclId": f"acl-{made['digest']}", "defaultSecurityGroupId": f"sg-{made['digest']}"}
    return filters | {"mainRouteTableId": table, "defaultRouteTableId": table}


def _subnet(plan: Plan, resource: PlannedResource) -> None:
    subnet = {
        "SubnetId": resource.id,
        "VpcId": resource["vpcId"],
        "CidrBlock": resource["cidrBlock"],
        "Tags": resource.tags,
        "AvailabilityZoneId": resource["availabilityZoneId"] or resource["availabilityZone"],
        "MapPublicIpOnLaunch": resource["mapPublicIpOnLaunch"],
    }
    plan.add(resource, "Subnets", subnet, resource.id)


def _internet_gateway(plan: Plan, resource: PlannedResource) -> None:
    plan.add(
        resource, "InternetGateways", {"InternetGatewayId": resource.id, "Attachments": [{"VpcId": resource["vpcId"]}]}
    )


def _egress_only_gateway(plan: Plan, resource: PlannedResource) -> None:
    gateway = {"EgressOnlyInternetGatewayId": resource.id, "Attachments": [{"VpcId": resource["vpcId"]}]}
    plan.add(resource, "EgressOnlyInternetGateways", gateway)


def _elastic_ip(plan: Plan, resource: PlannedResource) -> None:
    plan.remember(
        {"PublicIp": resource["publicIp"]},
        *(f"the address {name}" for name in (resource.id, resource["instance"]) if name),
    )


def _nat_gateway(plan: Plan, resource: PlannedResource) -> None:
    address = {"PrivateIp": resource["privateIp"]} | (plan.find(f"the address {resource['allocationId']}") or {})
    gateway = {"NatGatewayId": resource.id, "SubnetId": resource["subnetId"], "Tags": resource.tags}
    plan.add(resource, "NatGateways", gateway | {"NatGatewayAddresses": [address]})


def _peering(plan: Plan, resource: PlannedResource) -> None:
    peering = {
        "VpcPeeringConnectionId": resource.id,
        "RequesterVpcInfo": {"VpcId": resource["vpcId"], "OwnerId": resource.account},
        "AccepterVpcInfo": {"VpcId": resource["peerVpcId"], "OwnerId": resource["peerOwnerId"] or resource.account},
        "Status": {"Code": "active" if resource["autoAccept"] else "pending-acceptance"},
    }
    plan.add(resource, "VpcPeeringConnections", peering, resource.id)


def _peering_accepter(plan: Plan, resource: PlannedResource) -> None:
    peering = plan.known(resource["vpcPeeringConnectionId"])
    if resource["autoAccept"]:
        peering["Status"] = {"Code": "active"}


def _add_table(plan: Plan, resource: PlannedResource, table_id: str, vpc_id: str) -> Item:
    """Add a route table that has only the local route, and return it."""
    local = {"DestinationCidrBlock": plan.known(vpc_id)["CidrBlock"], "GatewayId": "local"}
    table = {"RouteTableId": table_id, "VpcId": vpc_id, "Routes": [local], "Associations": []}
    return plan.add(resource, "RouteTables", table, table_id)


def _route_from(inputs: Mapping[str, Any]) -> Item:
    """Return a route, from a resource of its own or from a block of its table."""

    def first_of(keys: tuple[str, ...]) -> Any:
        return next(filter(None, map(inputs.get, keys)), None)

    return {
        "DestinationCidrBlock": first_of(_ROUTE_DESTINATIONS),
        "DestinationPrefixListId": inputs.get("destinationPrefixListId"),
        "GatewayId": first_of(_ROUTE_TARGETS),
    }


def _route_table(plan: Plan, resource: PlannedResource) -> None:
    _add_table(plan, resource, resource.id, resource["vpcId"])["Routes"] += map(_route_from, resource["routes"] or ())


def _route(plan: Plan, resource: PlannedResource) -> None:
    plan.known(resource["routeTableId"])["Routes"].append(_route_from(resource.values))


def _association(plan: Plan, resource: PlannedResource) -> None:
    association = {"SubnetId": resource["subnetId"], "GatewayId": resource["gatewayId"]}
    plan.known(resource["routeTableId"])["Associations"].append(association)


def _list_vpcs(caller: Calls) -> Listed:
    vpcs = caller.listed("ec2 describe_vpcs", "Vpcs")
    for vpc in vpcs:
        for attribute, key in (("enableDnsSupport", "EnableDnsSupport"), ("enableDnsHostnames", "EnableDnsHostnames")):
            response = caller.one("ec2 describe_vpc_attribute", VpcId=vpc["VpcId"], Attribute=attribute)
            vpc[key] = response[key]["Value"]
    yield "Vpcs", vpcs


def _list_routes_and_groups(caller: Calls) -> Listed:
    """List the route tables and the security groups, with the prefix lists that they name."""
    tables = caller.listed("ec2 describe_route_tables", "RouteTables")
    yield "RouteTables", tables
    groups = caller.listed("ec2 describe_security_groups", "SecurityGroups")
    yield "SecurityGroups", groups
    rules = (rule for group in groups for rule in (*group["IpPermissions"], *group["IpPermissionsEgress"]))
    named = {entry["PrefixListId"] for rule in rules for entry in rule.get("PrefixListIds", ())}
    named |= {route.get("DestinationPrefixListId") for table in tables for route in table["Routes"]}
    yield "PrefixLists", [_prefix_list(caller, list_id) for list_id in sorted(filter(None, named))]


def _prefix_list(caller: Calls, list_id: str) -> Item:
    entries = caller.listed("ec2 get_managed_prefix_list_entries", "Entries", PrefixListId=list_id)
    return {"PrefixListId": list_id, "Cidrs": [entry["Cidr"] for entry in entries]}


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


SERVICE = Service(
    "VPC",
    {
        "ec2.Vpc": Modelled(
            _vpc,
            id="vpc-{digest}",
            arn="ec2:{region}:{account}:vpc/{id}",
            outputs=_vpc_outputs,
            import_id=by_name_tag("describe_vpcs", "Vpcs", "VpcId"),
        ),
        "ec2.Subnet": Modelled(
            _subnet,
            id="subnet-{digest}",
            arn="ec2:{region}:{account}:subnet/{id}",
            import_id=by_name_tag("describe_subnets", "Subnets", "SubnetId"),
        ),
        "ec2.InternetGateway": Modelled(
            _internet_gateway,
            id="igw-{digest}",
            arn="ec2:{region}:{account}:internet-gateway/{id}",
            import_id=by_name_tag("describe_internet_gateways", "InternetGateways", "InternetGatewayId"),
        ),
        "ec2.EgressOnlyInternetGateway": Modelled(
            _egress_only_gateway, id="eigw-{digest}", arn="ec2:{region}:{account}:egress-only-internet-gateway/{id}"
        ),
        "ec2.Eip": Modelled(
            _elastic_ip,
            id="eipalloc-{digest}",
            arn="ec2:{region}:{account}:elastic-ip/{id}",
            outputs=lambda made: {"allocationId": made["id"]},
            import_id=by_name_tag("describe_addresses", "Addresses", "AllocationId"),
        ),
        "ec2.NatGateway": Modelled(
            _nat_gateway,
            id="nat-{digest}",
            arn="ec2:{region}:{account}:natgateway/{id}",
            import_id=by_name_tag("describe_nat_gateways", "NatGateways", "NatGatewayId"),
        ),
        "ec2.VpcPeeringConnection": Modelled(
            _peering,
            id="pcx-{digest}",
            arn="ec2:{region}:{account}:vpc-peering-connection/{id}",
            import_id=by_name_tag(
                "describe_vpc_peering_connections", "VpcPeeringConnections", "VpcPeeringConnectionId"
            ),
        ),
        "ec2.VpcPeeringConnectionAccepter": Modelled(
            _peering_accepter, id="{vpcPeeringConnectionId}", import_id=repeatable
        ),
        "ec2.RouteTable": Modelled(
            _route_table,
            id="rtb-{digest}",
            arn="ec2:{region}:{account}:route-table/{id}",
            import_id=by_name_tag("describe_route_tables", "RouteTables", "RouteTableId"),
        ),
        "ec2.Route": Modelled(_route, import_id=_find_route),
        "ec2.RouteTableAssociation": Modelled(_association, import_id=_find_association),
        "ec2.FlowLog": Harmless(
            "It records traffic.",
            import_id=by_listing("ec2 describe_flow_logs", "FlowLogs", "FlowLogId", {"ResourceId": "vpcId"}),
        ),
    },
    bears_on_the_network=True,
    clients=("ec2",),
    regional=(
        _list_vpcs,
        _list_routes_and_groups,
        single_call("ec2 describe_subnets", "Subnets"),
        single_call("ec2 describe_network_interfaces", "NetworkInterfaces", **INCLUDE_HIDDEN, **IN_PAGES),
        single_call("ec2 describe_addresses", "Addresses"),
        single_call("ec2 describe_internet_gateways", "InternetGateways"),
        single_call("ec2 describe_egress_only_internet_gateways", "EgressOnlyInternetGateways"),
        single_call("ec2 describe_nat_gateways", "NatGateways"),
        single_call("ec2 describe_vpc_peering_connections", "VpcPeeringConnections"),
        single_call("ec2 describe_dhcp_options", "DhcpOptions"),
    ),
    keys=(
        "Addresses",
        "DhcpOptions",
        "EgressOnlyInternetGateways",
        "InternetGateways",
        "NatGateways",
        "NetworkInterfaces",
        "PrefixLists",
        "RouteTables",
        "SecurityGroups",
        "Subnets",
        "VpcPeeringConnections",
        "Vpcs",
    ),
)
