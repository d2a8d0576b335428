import pytest

from support.estate import RANGES, TENANTS, in_vpc, instances, statements, vpc_id

SHARED = {f"{name}.us-east-1.amazonaws.com." for name in ("api.ecr", "dkr.ecr", "logs", "sts")}


def zones(user, owner):
    return {zone["Name"]: zone for zone in user.aws(owner, "route53").list_hosted_zones()["HostedZones"]}


def records(user, owner, zone):
    found = user.aws(owner, "route53").list_resource_record_sets(HostedZoneId=zone["Id"])["ResourceRecordSets"]
    return [record for record in found if record["Type"] == "A"]


@pytest.mark.parametrize("tenant", TENANTS)
def test_a_tenants_zone_is_associated_with_itself_and_the_platform_only(deployed, tenant):
    [zone] = zones(deployed, tenant).values()
    route53, platform = deployed.aws(tenant, "route53"), vpc_id(deployed, "platform")
    assert zone["Config"]["PrivateZone"]
    assert {vpc["VPCId"] for vpc in route53.get_hosted_zone(Id=zone["Id"])["VPCs"]} == {
        vpc_id(deployed, tenant),
        platform,
    }
    assert [vpc["VPCId"] for vpc in route53.list_vpc_association_authorizations(HostedZoneId=zone["Id"])["VPCs"]] == [
        platform
    ]
    addresses = {record["ResourceRecords"][0]["Value"] for record in records(deployed, tenant, zone)}
    assert addresses == {host["PrivateIpAddress"] for host in instances(deployed, tenant)}


@pytest.mark.parametrize("owner", RANGES)
def test_what_each_vpc_resolves(deployed, owner):
    found = deployed.aws(owner, "route53").list_hosted_zones_by_vpc(
        VPCId=vpc_id(deployed, owner), VPCRegion="us-east-1"
    )
    tenants = {f"{tenant}.sandbox.internal." for tenant in TENANTS if owner in ("platform", tenant)}
    assert {zone["Name"] for zone in found["HostedZoneSummaries"]} == SHARED | tenants


def test_each_shared_service_resolves_to_its_endpoint(deployed):
    endpoints = in_vpc(deployed, "platform", "describe_vpc_endpoints", "VpcEndpoints")
    interfaces = [endpoint for endpoint in endpoints if endpoint["VpcEndpointType"] == "Interface"]
    assert len(interfaces) == len(SHARED)
    for endpoint in interfaces:
        domain = ".".join(reversed(endpoint["ServiceName"].split("."))) + "."
        [record] = records(deployed, "platform", zones(deployed, "platform")[domain])
        assert record["Name"].replace("\\052", "*") == (f"*.{domain}" if domain.startswith("dkr") else domain)
        assert record["AliasTarget"]["DNSName"].rstrip(".") == endpoint["DnsEntries"][0]["DnsName"]
        assert not endpoint["PrivateDnsEnabled"]
        assert all("Condition" in statement for statement in statements(endpoint["PolicyDocument"]))


def test_the_platform_has_one_public_zone(deployed):
    assert [name for name, zone in zones(deployed, "platform").items() if not zone["Config"]["PrivateZone"]] == [
        "sandbox.test."
    ]


@pytest.mark.parametrize("tenant", TENANTS)
def test_a_tenant_has_its_own_way_to_image_layers(deployed, tenant):
    [gateway] = in_vpc(deployed, tenant, "describe_vpc_endpoints", "VpcEndpoints")
    assert (gateway["VpcEndpointType"], len(gateway["RouteTableIds"])) == ("Gateway", 2)
    assert "prod-us-east-1-starport-layer-bucket" in gateway["PolicyDocument"]
