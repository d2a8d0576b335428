from ipaddress import IPv4Network

import pytest

from support.estate import PRIVATE, RANGES, TENANTS, in_vpc, serving, subnets, vpc_id

PLATFORM = RANGES["platform"]


def peerings(user, owner):
    return user.aws(owner, "ec2").describe_vpc_peering_connections()["VpcPeeringConnections"]


def routes(user, owner, subnet):
    table = serving(in_vpc(user, owner, "describe_route_tables", "RouteTables"), subnet)
    return {
        route["DestinationCidrBlock"]: route.get("VpcPeeringConnectionId")
        or route.get("NatGatewayId")
        or route["GatewayId"]
        for route in table["Routes"]
        if "DestinationCidrBlock" in route
    }


def from_ranges(user, owner):
    """Return each inbound rule that names a range, as its group, the range and the port."""
    return {
        (
            group["GroupName"].removeprefix(f"sandbox-{owner}-"),
            source["CidrIp"],
            rule.get("FromPort"),
            rule.get("ToPort"),
        )
        for group in in_vpc(user, owner, "describe_security_groups", "SecurityGroups")
        for rule in group["IpPermissions"]
        for source in rule["IpRanges"]
    }


def acl_allows(acl, *, egress, network, port):
    """Return whether TCP to this port passes for any address of the range."""
    for entry in sorted(acl["Entries"], key=lambda entry: entry["RuleNumber"]):
        ports = entry.get("PortRange", {})
        matches = entry["Protocol"] == "-1" or (entry["Protocol"] == "6" and ports["From"] <= port <= ports["To"])
        if entry["Egress"] == egress and matches and IPv4Network(entry["CidrBlock"]).overlaps(IPv4Network(network)):
            return entry["RuleAction"] == "allow"
    return False


@pytest.mark.parametrize("tenant", TENANTS)
def test_a_tenant_has_one_peering_and_it_is_with_the_platform(deployed, tenant):
    [peering] = peerings(deployed, tenant)
    assert peering["Status"]["Code"] == "active"
    for side, owner in (("RequesterVpcInfo", "platform"), ("AccepterVpcInfo", tenant)):
        assert (peering[side]["OwnerId"], peering[side]["VpcId"]) == (
            deployed.account_id(owner),
            vpc_id(deployed, owner),
        )
    assert len(peerings(deployed, "platform")) == len(TENANTS)


@pytest.mark.parametrize("owner", RANGES)
def test_private_subnets_route_to_their_peers_and_their_own_nat_only(deployed, owner):
    [nat] = in_vpc(deployed, owner, "describe_nat_gateways", "NatGateways")
    assert nat["SubnetId"] in [subnet["SubnetId"] for subnet in subnets(deployed, owner, "public")]
    links = {tenant: peerings(deployed, tenant)[0]["VpcPeeringConnectionId"] for tenant in TENANTS}
    peers = (
        {RANGES[tenant]: link for tenant, link in links.items()} if owner == "platform" else {PLATFORM: links[owner]}
    )
    private = subnets(deployed, owner, "private")
    assert {subnet["AvailabilityZoneId"] for subnet in private} == {"use1-az1", "use1-az2"}
    for subnet in private:
        assert routes(deployed, owner, subnet) == {RANGES[owner]: "local", "0.0.0.0/0": nat["NatGatewayId"], **peers}


@pytest.mark.parametrize("owner", RANGES)
def test_public_subnets_route_to_the_internet_and_to_no_peer(deployed, owner):
    public = subnets(deployed, owner, "public")
    assert len(public) == 2
    for subnet in public:
        found = routes(deployed, owner, subnet)
        assert (found.keys(), found["0.0.0.0/0"][:4]) == ({RANGES[owner], "0.0.0.0/0"}, "igw-")
        assert not subnet["MapPublicIpOnLaunch"]


@pytest.mark.parametrize(("tenant", "other"), [TENANTS, TENANTS[::-1]])
def test_a_tenants_acls_admit_the_platforms_flows_and_no_other_tenant(deployed, tenant, other):
    acls = in_vpc(deployed, tenant, "describe_network_acls", "NetworkAcls")
    for tier in ("private", "public"):
        for acl in (serving(acls, subnet) for subnet in subnets(deployed, tenant, tier)):
            for egress in (False, True):
                assert acl_allows(acl, egress=egress, network=RANGES[tenant], port=5432)
                assert not any(acl_allows(acl, egress=egress, network=RANGES[other], port=p) for p in (22, 443, 40000))
            inbound = [port for port in (22, 80, 443) if acl_allows(acl, egress=False, network=PLATFORM, port=port)]
            outbound = [port for port in (22, 80, 443) if acl_allows(acl, egress=True, network=PLATFORM, port=port)]
            assert (inbound, outbound) == (([22, 443], [443]) if tier == "private" else ([], []))


def test_the_platforms_nat_takes_nothing_from_a_tenant(deployed):
    acls = in_vpc(deployed, "platform", "describe_network_acls", "NetworkAcls")
    for tier, admitted in (("public", False), ("private", True)):
        acl = serving(acls, subnets(deployed, "platform", tier)[0])
        assert acl_allows(acl, egress=False, network=RANGES["tenant-a"], port=443) == admitted
        assert not acl_allows(acl, egress=False, network=RANGES["tenant-a"], port=22)


@pytest.mark.parametrize("tenant", TENANTS)
def test_a_tenants_groups_admit_only_the_approved_flows(deployed, tenant):
    assert from_ranges(deployed, tenant) == {("cluster-api", PLATFORM, 443, 443), ("gpu-hosts", PLATFORM, 22, 22)}
    groups = in_vpc(deployed, tenant, "describe_security_groups", "SecurityGroups")
    named = {
        pair["GroupId"] for group in groups for rule in group["IpPermissions"] for pair in rule["UserIdGroupPairs"]
    }
    assert named
    assert named <= {group["GroupId"] for group in groups}


def test_only_the_platforms_endpoints_admit_tenants(deployed):
    assert from_ranges(deployed, "platform") == {("endpoints", source, 443, 443) for source in (*PRIVATE, PLATFORM)}


@pytest.mark.parametrize("owner", RANGES)
def test_the_default_group_and_acl_are_locked(deployed, owner):
    groups = in_vpc(deployed, owner, "describe_security_groups", "SecurityGroups")
    [group] = (group for group in groups if group["GroupName"] == "default")
    assert group["IpPermissions"] == group["IpPermissionsEgress"] == []
    [acl] = (acl for acl in in_vpc(deployed, owner, "describe_network_acls", "NetworkAcls") if acl["IsDefault"])
    assert {entry["RuleAction"] for entry in acl["Entries"]} == {"deny"}
    assert acl["Associations"] == []


@pytest.mark.parametrize("owner", RANGES)
def test_all_traffic_is_logged(deployed, owner):
    [log] = deployed.aws(owner, "ec2").describe_flow_logs()["FlowLogs"]
    assert (log["ResourceId"], log["TrafficType"]) == (vpc_id(deployed, owner), "ALL")
