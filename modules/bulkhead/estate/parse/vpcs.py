"""Parse VPCs, subnets and route tables."""

from collections.abc import Iterator

from bulkhead.estate.network import DEFAULT_ACL, NetworkAcl, Route, RouteTable, Subnet, Vpc
from bulkhead.estate.parse import filters
from bulkhead.estate.ranges import Ranges, parse_cidr
from bulkhead.services.base.responses import Gap, Item, Responses, tags_of

_PROPAGATED = "EnableVgwRoutePropagation"
# The first of these that a route has is its target. A route to an instance names its interface too.
_ROUTE_TARGETS = (
    "GatewayId",
    "NatGatewayId",
    "VpcPeeringConnectionId",
    "TransitGatewayId",
    "EgressOnlyInternetGatewayId",
    "NetworkInterfaceId",
    "InstanceId",
    "VpcEndpointId",
    "LocalGatewayId",
    "CarrierGatewayId",
    "CoreNetworkArn",
    "OdbNetworkArn",
)


def read(responses: Responses, lists: filters.PrefixLists) -> tuple[dict[str, Vpc], dict[str, Subnet]]:
    """Return the VPCs and the subnets by ID. Each subnet has its route table and its network ACL."""
    vpcs = {}
    for item in responses.items_of("Vpcs"):
        if not any(key.startswith("ClassicLink") for key in item):  # Two retired calls use the same key.
            vpc_id, addresses = str(item["VpcId"]), Ranges.parse([item["CidrBlock"], *_more_ranges(item)])
            name, resolver = tags_of(item).get("Name") or vpc_id, parse_cidr(item["CidrBlock"])[0] + 2
            vpcs[vpc_id] = Vpc(vpc_id, name, responses.account_of(item), responses.current.region, addresses, resolver)

    tables, acls, subnets = _tables(responses, vpcs, lists), _acls(responses), {}
    for item in responses.items_of("Subnets"):
        subnet_id, vpc = str(item["SubnetId"]), vpcs.get(item["VpcId"])
        if vpc and vpc.account and responses.current.account not in ("", vpc.account):
            vpc.guests[responses.current.account] = subnet_id
        if vpc is None:
            responses.gaps.append(Gap(responses.account_of(item), str(item["VpcId"]), "only its subnets are listed"))
        elif subnet_id not in subnets:  # A shared subnet is listed in several accounts.
            subnets[subnet_id] = Subnet(
                subnet_id,
                tags_of(item).get("Name") or subnet_id,
                vpc,
                str(item.get("AvailabilityZoneId") or item.get("AvailabilityZone") or ""),
                Ranges.parse(filter(None, [item.get("CidrBlock"), *_more_ranges(item)])),
                tables.get(subnet_id) or tables.get(vpc.id),
                acls.get(subnet_id) or acls.get(vpc.id) or DEFAULT_ACL,
                bool(item.get("MapPublicIpOnLaunch")),
            )
            vpc.subnets.append(subnets[subnet_id])
    return vpcs, subnets


def _more_ranges(item: Item) -> Iterator[str]:
    """Yield the IPv4 and IPv6 ranges that are associated with a VPC or a subnet."""
    for key, state_field, range_field in (
        ("CidrBlockAssociationSet", "CidrBlockState", "CidrBlock"),
        ("Ipv6CidrBlockAssociationSet", "Ipv6CidrBlockState", "Ipv6CidrBlock"),
    ):
        for entry in item.get(key) or ():
            if (entry.get(state_field) or {}).get("State", "associated") in ("associated", "associating"):
                yield entry[range_field]


def _acls(responses: Responses) -> dict[str, NetworkAcl]:
    """Return the network ACLs by the ID of each subnet that uses one, and each VPC's default by the VPC's ID."""
    found: dict[str, NetworkAcl] = {}
    for item in responses.items_of("NetworkAcls"):
        users = [association["SubnetId"] for association in item.get("Associations") or ()]
        found |= dict.fromkeys([*users, *([item["VpcId"]] if item.get("IsDefault") else [])], filters.acl(item))
    return found


def _tables(responses: Responses, vpcs: dict[str, Vpc], lists: filters.PrefixLists) -> dict[str, RouteTable]:
    """Return the route tables by the ID of each subnet that uses one, and each VPC's main table by the VPC's ID."""
    found = {}
    for item in responses.items_of("RouteTables"):
        vpc = vpcs.get(item["VpcId"])
        entries = (
            entry for entry in sorted(item["Routes"], key=_priority) if not (vpc and _loses_to_local(entry, vpc))
        )
        routes = [route(entry, _target(entry), lists) for entry in entries]
        table = RouteTable(str(item["RouteTableId"]), routes)
        if vpc:
            vpc.tables.append(table)
        for link in item.get("Associations") or ():
            if (link.get("AssociationState") or {}).get("State", "associated").startswith(("disassoc", "failed")):
                continue
            if link.get("Main") or link.get("SubnetId"):
                found[link.get("SubnetId") or item["VpcId"]] = table
            elif str(link.get("GatewayId")).startswith("igw-") and vpc:
                vpc.edge_table = table
    return found


def _target(entry: Item) -> str:
    return next((str(entry[key]) for key in _ROUTE_TARGETS if entry.get(key)), "an unknown target")


def _loses_to_local(entry: Item, vpc: Vpc) -> bool:
    """Return whether this is a propagated route into the VPC's own range, which loses even if it is more specific."""
    cidr = entry.get("DestinationCidrBlock") if entry.get("Origin") == _PROPAGATED else None
    return bool(cidr and not Ranges.parse([cidr]) - vpc.addresses)


def _priority(entry: Item) -> tuple[bool, bool]:
    """Return a sort key that puts the winner last: a static route beats a propagated one, and a range a prefix list."""
    return entry.get("Origin") != _PROPAGATED, not entry.get("DestinationPrefixListId")


def route(entry: Item, target: str, lists: filters.PrefixLists) -> Route:
    """Return a route of a VPC's or a transit gateway's table."""
    blackhole = entry.get("State") == "blackhole"
    if listed := entry.get("DestinationPrefixListId") or entry.get("PrefixListId"):
        return Route(str(listed), lists.get(listed), target, blackhole)
    cidr = entry.get("DestinationIpv6CidrBlock") or entry["DestinationCidrBlock"]
    return Route(cidr, [parse_cidr(cidr)], target, blackhole)
