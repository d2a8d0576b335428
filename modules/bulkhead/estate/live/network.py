"""The listings that read networks, what runs in them, and DNS."""

from bulkhead.aws_client import Caller
from bulkhead.estate.live.listing import IN_PAGES, Listed, Listing, single_call
from bulkhead.estate.responses import Item

_INCLUDE_HIDDEN: Item = {"IncludeManagedResources": True}  # An account can hide what AWS's services run in it.


def _vpcs(caller: Caller) -> Listed:
    vpcs = caller.listed("ec2 describe_vpcs", "Vpcs")
    for vpc in vpcs:
        for attribute, key in (("enableDnsSupport", "EnableDnsSupport"), ("enableDnsHostnames", "EnableDnsHostnames")):
            response = caller.one("ec2 describe_vpc_attribute", VpcId=vpc["VpcId"], Attribute=attribute)
            vpc[key] = response[key]["Value"]
    yield "Vpcs", vpcs


def _routes_and_groups(caller: Caller) -> Listed:
    """List the route tables and the security groups, with the prefix lists that they name."""
    tables = caller.listed("ec2 describe_route_tables", "RouteTables")
    yield "RouteTables", tables
    groups = caller.listed("ec2 describe_security_groups", "SecurityGroups")
    yield "SecurityGroups", groups
    rules = (rule for group in groups for rule in (*group["IpPermissions"], *group["IpPermissionsEgress"]))
    named = {entry["PrefixListId"] for rule in rules for entry in rule.get("PrefixListIds", ())}
    named |= {route.get("DestinationPrefixListId") for table in tables for route in table["Routes"]}
    yield "PrefixLists", [_prefix_list(caller, list_id) for list_id in sorted(filter(None, named))]


def _prefix_list(caller: Caller, list_id: str) -> Item:
    entries = caller.listed("ec2 get_managed_prefix_list_entries", "Entries", PrefixListId=list_id)
    return {"PrefixListId": list_id, "Cidrs": [entry["Cidr"] for entry in entries]}


def _transit(caller: Caller) -> Listed:
    gateways = caller.listed("ec2 describe_transit_gateways", "TransitGateways")
    yield "TransitGateways", gateways
    attachments = caller.listed("ec2 describe_transit_gateway_attachments", "TransitGatewayAttachments")
    yield "TransitGatewayAttachments", attachments
    if not (gateways or attachments):
        return
    yield from single_call("ec2 describe_transit_gateway_vpc_attachments", "TransitGatewayVpcAttachments")(caller)
    yield from single_call("ec2 describe_transit_gateway_peering_attachments", "TransitGatewayPeeringAttachments")(
        caller
    )
    routes, propagations = [], []
    for table in caller.listed("ec2 describe_transit_gateway_route_tables", "TransitGatewayRouteTables"):
        if table["State"] == "available":
            by_id = {"TransitGatewayRouteTableId": table["TransitGatewayRouteTableId"]}
            in_effect = [{"Name": "state", "Values": ["active", "blackhole"]}]
            routes.append(by_id | caller.one("ec2 search_transit_gateway_routes", Filters=in_effect, **by_id))
            propagations.append(by_id | caller.pages("ec2 get_transit_gateway_route_table_propagations", **by_id))
    yield "TransitGatewayStaticRoutes", routes
    yield "TransitGatewayPropagations", propagations


def _balancers(caller: Caller) -> Listed:
    balancers = caller.listed("elbv2 describe_load_balancers", "LoadBalancers")
    yield "LoadBalancers", balancers
    if not balancers:
        return
    arns = [{"LoadBalancerArn": balancer["LoadBalancerArn"]} for balancer in balancers]
    yield "LoadBalancerListeners", [arn | caller.pages("elbv2 describe_listeners", **arn) for arn in arns]
    yield "LoadBalancerAttributes", [arn | caller.one("elbv2 describe_load_balancer_attributes", **arn) for arn in arns]
    groups = caller.listed("elbv2 describe_target_groups", "TargetGroups")
    arns = [{"TargetGroupArn": group["TargetGroupArn"]} for group in groups]
    attributes = (caller.one("elbv2 describe_target_group_attributes", **arn) for arn in arns)
    yield "TargetGroups", [group | more for group, more in zip(groups, attributes, strict=True)]
    yield "LoadBalancerTargetHealth", [arn | caller.one("elbv2 describe_target_health", **arn) for arn in arns]


def _clusters(caller: Caller) -> Listed:
    clusters = []
    for name in caller.listed("eks list_clusters", "clusters"):
        cluster = caller.one("eks describe_cluster", name=name)["cluster"]
        pools = caller.listed("eks list_nodegroups", "nodegroups", clusterName=name)
        has_entries = (cluster.get("accessConfig") or {}).get("authenticationMode", "CONFIG_MAP") != "CONFIG_MAP"
        entries = caller.listed("eks list_access_entries", "accessEntries", clusterName=name) if has_entries else []
        clusters.append(
            cluster | {"nodegroups": [_node_group(caller, name, pool) for pool in pools], "accessEntries": entries}
        )
    yield "EksClusters", clusters


def _node_group(caller: Caller, cluster: str, name: str) -> Item:
    """Describe a node group, with the version of the launch template that it uses."""
    pool: Item = caller.one("eks describe_nodegroup", clusterName=cluster, nodegroupName=name)["nodegroup"]
    if template := pool.get("launchTemplate"):
        [version] = caller.listed(
            "ec2 describe_launch_template_versions",
            "LaunchTemplateVersions",
            LaunchTemplateId=template["id"],
            Versions=[template.get("version", "$Default")],
            **_INCLUDE_HIDDEN,
        )
        pool["LaunchTemplateData"] = version["LaunchTemplateData"]
    return pool


def _resolver(caller: Caller) -> Listed:
    associations = caller.listed("route53resolver list_resolver_rule_associations", "ResolverRuleAssociations")
    yield "ResolverRuleAssociations", associations
    if associations:
        yield from single_call("route53resolver list_resolver_rules", "ResolverRules")(caller)


def _zones(caller: Caller) -> Listed:
    """List the private zones. Text records lose their values, because people keep tokens in them."""
    zones = [
        zone for zone in caller.listed("route53 list_hosted_zones", "HostedZones") if zone["Config"]["PrivateZone"]
    ]
    for zone in zones:
        zone["VPCs"] = caller.one("route53 get_hosted_zone", Id=zone["Id"]).get("VPCs", [])
        by_id = {"HostedZoneId": zone["Id"]}
        zone["AuthorizedVPCs"] = caller.listed("route53 list_vpc_association_authorizations", "VPCs", **by_id)
        zone["ResourceRecordSets"] = [
            record | {"ResourceRecords": []} if record["Type"] in ("TXT", "SPF") else record
            for record in caller.listed("route53 list_resource_record_sets", "ResourceRecordSets", **by_id)
        ]
    yield "HostedZones", zones


GLOBAL = (_zones,)
BY_SERVICE: dict[str, tuple[Listing, ...]] = {
    "ec2": (
        _vpcs,
        _routes_and_groups,
        single_call("ec2 describe_subnets", "Subnets"),
        single_call("ec2 describe_network_acls", "NetworkAcls"),
        single_call("ec2 describe_network_interfaces", "NetworkInterfaces", **_INCLUDE_HIDDEN, **IN_PAGES),
        single_call("ec2 describe_instances", "Reservations", **_INCLUDE_HIDDEN),
        single_call("ec2 describe_addresses", "Addresses"),
        single_call("ec2 describe_internet_gateways", "InternetGateways"),
        single_call("ec2 describe_egress_only_internet_gateways", "EgressOnlyInternetGateways"),
        single_call("ec2 describe_nat_gateways", "NatGateways"),
        single_call("ec2 describe_vpc_peering_connections", "VpcPeeringConnections"),
        single_call("ec2 describe_vpc_endpoints", "VpcEndpoints"),
        single_call("ec2 describe_vpc_endpoint_service_configurations", "ServiceConfigurations"),
        single_call("ec2 describe_dhcp_options", "DhcpOptions"),
        _transit,
    ),
    "rds": (single_call("rds describe_db_instances", "DBInstances"),),
    "elasticloadbalancing": (_balancers,),
    "eks": (_clusters,),
    "route53resolver": (_resolver,),
}
"""These are the regional listings, by the IAM prefix of the service that they read."""
REGIONAL = tuple(listing for listings in BY_SERVICE.values() for listing in listings)
