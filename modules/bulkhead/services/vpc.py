"""Amazon VPC: networks and subnets, with their ranges and their DHCP options."""

from ipaddress import IPv6Network

from bulkhead.services import vpc_filters, vpc_routing
from bulkhead.services.base.import_ids import by_name_tag
from bulkhead.services.base.listing import IN_PAGES, INCLUDE_HIDDEN, Calls, Listed, single_call
from bulkhead.services.base.network import checked_range, refuse_if_only_read
from bulkhead.services.base.planned import CannotReadError, Plan, PlannedResource
from bulkhead.services.base.responses import Item
from bulkhead.services.base.types import Harmless, Modelled, Service, Unmodelled

_DEFAULT_VPC_RANGE = "172.31.0.0/16"
_ONLY_BLOCKS = "It only sets what AWS blocks besides, and no verdict relies on that."
_ENCRYPTION_CONTROL = Harmless(_ONLY_BLOCKS, despite=("vpcId", "vpcLatticeExclusion", "vpcPeeringExclusion"))


def _range(resource: PlannedResource, key: str, pool_key: str) -> str | None:
    """Return the range that a resource is given, or None if it has none of that family."""
    if resource.inputs.get(pool_key) and (key in resource.unknown or not resource[key]):
        raise CannotReadError("IPAM allocates its range when it is deployed, so nothing in that range can be judged")
    return checked_range(resource[key]) if resource[key] else None


def _generated_range(made: Item) -> Item:
    """Make up the IPv6 range that AWS would pick. No program can name it beforehand, so any unique one will do."""
    digest = made["digest"]
    is_generated = made.get("assignGeneratedIpv6CidrBlock") is True or made.get("ipv6Pool")
    return {"ipv6CidrBlock": str(IPv6Network(f"2001:db8:{digest[:4]}:{digest[4:6]}00::/56"))} if is_generated else {}


def _vpc_outputs(made: Item) -> Item:
    table = f"rtb-{made['digest']}"
    filters = {"defaultNetworkAclId": f"acl-{made['digest']}", "defaultSecurityGroupId": f"sg-{made['id']}"}
    tables = {"mainRouteTableId": table, "defaultRouteTableId": table}
    return filters | tables | _generated_range(made) | {"ownerId": made["account"]}


def _vpc(plan: Plan, resource: PlannedResource) -> None:
    """Add a VPC, with the main route table, the network ACL and the security group that AWS gives it."""
    refuse_if_only_read(resource, "its routes, its filters and its hosts")
    ipv6 = _range(resource, "ipv6CidrBlock", "ipv6IpamPoolId")
    vpc = {
        "VpcId": resource.id,
        "OwnerId": resource.account,
        "CidrBlock": checked_range(_range(resource, "cidrBlock", "ipv4IpamPoolId")),
        "CidrBlockAssociationSet": [],
        "Ipv6CidrBlockAssociationSet": [],
        "EnableDnsSupport": resource["enableDnsSupport"] is not False,
        "EnableDnsHostnames": bool(resource["enableDnsHostnames"]),
        "Tags": resource.tags,
    }
    plan.add(resource, "Vpcs", vpc, resource.id)
    vpc_routing.add_main_table(plan, resource)
    vpc_filters.add_defaults(plan, resource)
    if ipv6:
        _add_ipv6_range(plan, vpc, ipv6)


def _default_vpc(plan: Plan, resource: PlannedResource) -> None:
    """Add a region's default VPC, whose main route table leads to an internet gateway."""
    _vpc(plan, resource)
    vpc = plan.remember(plan.known(resource.id), vpc_filters.default_vpc_key(resource))
    vpc["EnableDnsHostnames"] = resource["enableDnsHostnames"] is not False
    gateway = {"InternetGatewayId": f"igw-{resource.id}", "Attachments": [{"VpcId": resource.id}]}
    plan.add(resource, "InternetGateways", gateway)
    route = {"DestinationCidrBlock": "0.0.0.0/0", "GatewayId": gateway["InternetGatewayId"]}
    vpc_routing.main_table(plan, resource.id)["Routes"].append(route)


def _add_ipv6_range(plan: Plan, vpc: Item, cidr: str) -> None:
    if not vpc["Ipv6CidrBlockAssociationSet"]:
        vpc_filters.open_defaults_to_ipv6(plan, vpc["VpcId"])
    vpc["Ipv6CidrBlockAssociationSet"].append({"Ipv6CidrBlock": cidr})
    vpc_routing.main_table(plan, vpc["VpcId"])["Routes"].append(vpc_routing.local_route(cidr))


def _ipv4_association(plan: Plan, resource: PlannedResource) -> None:
    vpc, cidr = plan.known(resource["vpcId"]), checked_range(_range(resource, "cidrBlock", "ipv4IpamPoolId"))
    vpc["CidrBlockAssociationSet"].append({"CidrBlock": cidr})
    vpc_routing.main_table(plan, vpc["VpcId"])["Routes"].append(vpc_routing.local_route(cidr))


def _ipv6_association(plan: Plan, resource: PlannedResource) -> None:
    vpc = plan.known(resource["vpcId"])
    _add_ipv6_range(plan, vpc, checked_range(_range(resource, "ipv6CidrBlock", "ipv6IpamPoolId")))


def _ipv6_range_of_subnet(plan: Plan, resource: PlannedResource, vpc: Item) -> str | None:
    """Return a subnet's IPv6 range. One that is cut from a made-up range is made up too, from the top downwards."""
    ranges = [entry["Ipv6CidrBlock"] for entry in vpc["Ipv6CidrBlockAssociationSet"]]
    if "ipv6CidrBlock" not in resource.unknown or len(ranges) != 1 or not ranges[0].startswith("2001:db8:"):
        return _range(resource, "ipv6CidrBlock", "ipv6IpamPoolId")
    key = f"the made-up ranges of {vpc['VpcId']}"
    taken = plan.find(key) or plan.remember({"Count": 0}, key)
    taken["Count"] += 1
    return f"{IPv6Network(ranges[0])[-(taken['Count'] << 64)]}/64"


def _subnet(plan: Plan, resource: PlannedResource) -> None:
    vpc = plan.known(resource["vpcId"])
    ipv4, ipv6 = _range(resource, "cidrBlock", "ipv4IpamPoolId"), _ipv6_range_of_subnet(plan, resource, vpc)
    checked_range(ipv4 or ipv6)
    subnet = {
        "SubnetId": resource.id,
        "VpcId": vpc["VpcId"],
        "CidrBlock": ipv4,
        "Ipv6CidrBlockAssociationSet": [{"Ipv6CidrBlock": ipv6}] if ipv6 else [],
        "AssignIpv6AddressOnCreation": bool(ipv6 and resource["assignIpv6AddressOnCreation"]),
        "AvailabilityZoneId": _zone(resource),
        "MapPublicIpOnLaunch": resource["mapPublicIpOnLaunch"],
        "Tags": resource.tags,
    }
    plan.add(resource, "Subnets", subnet, resource.id)


def _zone(subnet: PlannedResource) -> str | None:
    """Return a subnet's zone, or None if it may be any. That only widens where packets go."""
    known = (subnet[key] for key in ("availabilityZoneId", "availabilityZone") if key not in subnet.unknown)
    return next(filter(None, known), None)


def _dhcp_options(plan: Plan, resource: PlannedResource) -> None:
    servers = [{"Value": server} for server in resource["domainNameServers"] or ()]
    settings = [{"Key": "domain-name-servers", "Values": servers}]
    plan.add(resource, "DhcpOptions", {"DhcpOptionsId": resource.id, "DhcpConfigurations": settings}, resource.id)


def _dhcp_association(plan: Plan, resource: PlannedResource) -> None:
    vpc, options_id = plan.known(resource["vpcId"]), resource["dhcpOptionsId"]
    options_id = options_id if options_id == "default" else plan.known(options_id)["DhcpOptionsId"]
    if vpc.setdefault("DhcpOptionsId", options_id) != options_id:
        raise CannotReadError("another resource gives its VPC different DHCP options, and either may win")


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


_NOT_FOR_PACKETS = ("enableNetworkAddressUsageMetrics", "ipv6CidrBlockNetworkBorderGroup")

SERVICE = Service(
    "VPC",
    {
        "ec2.Vpc": Modelled(
            _vpc,
            id="vpc-{digest}",
            arn="ec2:{region}:{account}:vpc/{id}",
            outputs=_vpc_outputs,
            import_id=by_name_tag("describe_vpcs", "Vpcs", "VpcId"),
            despite=_NOT_FOR_PACKETS,
        ),
        "ec2.DefaultVpc": Modelled(
            _default_vpc,
            id="vpc-{digest}",
            arn="ec2:{region}:{account}:vpc/{id}",
            outputs=lambda made: _vpc_outputs(made) | {"cidrBlock": _DEFAULT_VPC_RANGE},
            despite=_NOT_FOR_PACKETS,
        ),
        "ec2.VpcIpv4CidrBlockAssociation": Modelled(_ipv4_association, id="vpc-cidr-assoc-{digest}"),
        "ec2.VpcIpv6CidrBlockAssociation": Modelled(
            _ipv6_association, id="vpc-cidr-assoc-{digest}", outputs=_generated_range
        ),
        "ec2.Subnet": Modelled(
            _subnet,
            id="subnet-{digest}",
            arn="ec2:{region}:{account}:subnet/{id}",
            import_id=by_name_tag("describe_subnets", "Subnets", "SubnetId"),
        ),
        "ec2.DefaultSubnet": Unmodelled(
            "give hosts public addresses, in a range that the plan does not show", id="subnet-{digest}"
        ),
        "ec2.SubnetCidrReservation": Harmless(
            "It only keeps some of a subnet's addresses free.", despite=("cidrBlock", "subnetId")
        ),
        "ec2.VpcDhcpOptions": Modelled(
            _dhcp_options, id="dopt-{digest}", arn="ec2:{region}:{account}:dhcp-options/{id}"
        ),
        "ec2.DefaultVpcDhcpOptions": Modelled(_dhcp_options, id="dopt-{digest}"),
        "ec2.VpcDhcpOptionsAssociation": Modelled(_dhcp_association),
        "ec2.VpcBlockPublicAccessOptions": Harmless(_ONLY_BLOCKS),
        "ec2.VpcBlockPublicAccessExclusion": Harmless(_ONLY_BLOCKS, despite=("subnetId", "vpcId")),
        "ec2.EncryptionControl": _ENCRYPTION_CONTROL,
        "ec2.VpcEncryptionControl": _ENCRYPTION_CONTROL,
        "ec2.SecondaryNetwork": Harmless(
            "It is an RDMA network with no gateway, which only its own account's hosts can join.",
            despite=("ipv4CidrBlock", "networkType"),
        ),
        "ec2.SecondarySubnet": Harmless(
            "It is part of an RDMA network, which only its own account's hosts can join.",
            despite=("ipv4CidrBlock", "secondaryNetworkId"),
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
