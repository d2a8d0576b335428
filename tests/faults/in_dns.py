"""Changes to DNS. Each docstring is its row in docs/reference/faults.md."""

from support.changes import PLATFORM, A, B, caught_by, harmless


def zone_of(cloud, tenant):
    return cloud.outputs[tenant]["private_zone"]["id"]


def shared_zone(cloud, service):
    return cloud.outputs[PLATFORM]["shared_zones"][service]


@caught_by("zone-exposure")
def zone_in_another_tenant(cloud):
    """B's zone is associated with A's VPC"""
    cloud.associate(zone_of(cloud, B), B, A)


@caught_by("zone-exposure")
def zone_authorised(cloud):
    """B authorises A's VPC, which has not associated yet"""
    cloud.associate(zone_of(cloud, B), B, A, only_authorize=True)


@caught_by("zone-exposure")
def name_taken_over(cloud):
    """A's new zone for one of B's hosts is associated with the platform"""
    cloud.associate(cloud.new_zone(A, "gpu-0.tenant-b.sandbox.internal"), A, PLATFORM)


@caught_by("zone-exposure")
def platform_zone_shared(cloud):
    """An internal zone of the platform's is associated with A"""
    cloud.associate(cloud.new_zone(PLATFORM, "ops.internal"), PLATFORM, A)


@caught_by("dns-broken")
def shared_zone_dropped(cloud):
    """A's VPC is disassociated from the zone for STS"""
    cloud.aws(A, "route53").disassociate_vpc_from_hosted_zone(
        HostedZoneId=shared_zone(cloud, "sts"), VPC=cloud.vpc_of(A)
    )


@caught_by("dns-broken")
def registry_points_at_a_tenant(cloud):
    """A record beside the wildcard sends the platform's registry to a host of A's"""
    name = f"{cloud.account(PLATFORM)}.dkr.ecr.us-east-1.amazonaws.com"
    cloud.record(PLATFORM, shared_zone(cloud, "ecr.dkr"), name, cloud.outputs[A]["gpu_hosts"]["gpu-0"]["address"])


@caught_by("dns-broken")
def shared_zone_shadowed(cloud):
    """B makes a more specific zone for the platform's registry"""
    cloud.new_zone(B, f"{cloud.account(PLATFORM)}.dkr.ecr.us-east-1.amazonaws.com")


@caught_by("dns-broken")
def resolver_off(cloud):
    """B's VPC has its DNS support switched off"""
    cloud.aws(B).modify_vpc_attribute(VpcId=cloud.vpc(B), EnableDnsSupport={"Value": False})


@caught_by("dns-broken")
def other_name_servers(cloud):
    """A's DHCP options name a public DNS server"""
    made = cloud.aws(A).create_dhcp_options(
        DhcpConfigurations=[{"Key": "domain-name-servers", "Values": ["192.0.2.53"]}]
    )
    cloud.aws(A).associate_dhcp_options(DhcpOptionsId=made["DhcpOptions"]["DhcpOptionsId"], VpcId=cloud.vpc(A))


@caught_by("dns-broken")
def forwarded_elsewhere(cloud):
    """A Resolver rule forwards A's queries for the logs service"""
    resolver = cloud.aws(A, "route53resolver")
    rule = resolver.create_resolver_rule(
        CreatorRequestId="1",
        Name="away",
        RuleType="FORWARD",
        DomainName="logs.us-east-1.amazonaws.com",
        TargetIps=[{"Ip": "192.0.2.53", "Port": 53}],
    )
    resolver.associate_resolver_rule(ResolverRuleId=rule["ResolverRule"]["Id"], VPCId=cloud.vpc(A))


@harmless
def own_record(cloud):
    """A adds a record to its own zone"""
    cloud.record(A, zone_of(cloud, A), "notebook.tenant-a.sandbox.internal", "10.10.0.99")


@harmless
def own_zone(cloud):
    """B makes a zone for its own VPC alone"""
    cloud.new_zone(B, "research.internal")
