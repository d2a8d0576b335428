"""Private zones, the resolver's rules, and the logs of queries and of firewalls."""

import pytest

from bulkhead.preview.compare import compare
from bulkhead.services import network_firewall, resolver_logs
from bulkhead.services.base.facts import Transfer
from bulkhead.services.base.planned import UNKNOWN
from support.planner import OUTSIDER, PLATFORM, A, B


def private_zone(plan):
    return plan.add("route53.Zone", name="b.internal.", vpcs=[{"vpcId": plan.network()[0].id}])


@pytest.mark.parametrize("kind", ["ZoneAssociation", "VpcAssociationAuthorization"])
@pytest.mark.parametrize(("guest", "rules"), [(A, {"zone-exposure"}), (PLATFORM, set())])
def test_a_zone_may_resolve_only_in_its_owners_vpcs_and_the_platforms(plan, kind, guest, rules):
    plan.add(f"route53.{kind}", zoneId=private_zone(plan).id, vpcId=plan.network(guest)[0].id)
    assert plan.rules() == rules


@pytest.mark.parametrize(
    ("kind", "account", "rule"),
    [
        ("VpcAssociationAuthorization", B, "undecided"),
        ("ZoneAssociation", B, "undecided"),
        ("ZoneAssociation", OUTSIDER, "zone-exposure"),
    ],
)
def test_a_zone_is_not_given_unseen_to_a_vpc_that_is_not_in_the_plan(plan, kind, account, rule):
    plan.add(f"route53.{kind}", account=account, zoneId=private_zone(plan).id, vpcId="vpc-01")
    assert plan.rules() == {rule}


def test_a_record_lets_nobody_in_whatever_its_zone_and_its_value(plan):
    zone = private_zone(plan)
    plan.add("route53.Record", "public", zoneId="Z0MADE0ELSEWHERE", name=UNKNOWN, type="CNAME", records=UNKNOWN)
    plan.add("route53.Record", "private", zoneId=zone.id, name="db", type="CNAME", records=[UNKNOWN])
    assert (plan.rules(), plan.estate().dns.zones[0].records) == (set(), {"db.b.internal": [UNKNOWN]})


@pytest.mark.parametrize(("name", "rules"), [("db.b.internal.", set()), ("other.b.internal.", {"undecided"})])
def test_an_exclusive_set_of_records_must_have_the_plans_own(plan, name, rules):
    zone = private_zone(plan)
    plan.add("route53.Record", zoneId=zone.id, name="db", type="A", records=["10.2.0.9"])
    record = {"name": name, "type": "A", "resourceRecords": [{"value": "10.2.0.9"}]}
    plan.add("route53.RecordsExclusive", zoneId=zone.id, resourceRecordSets=[record])
    assert plan.rules() == rules


def test_a_cloud_map_namespace_is_a_private_zone(plan):
    namespace = plan.add("servicediscovery.PrivateDnsNamespace", name="b.local", vpc=plan.network()[0].id)
    assert plan.rules() == set()
    plan.add("route53.ZoneAssociation", account=A, zoneId=namespace["hostedZone"], vpcId=plan.network(A)[0].id)
    assert plan.rules() == {"zone-exposure"}


@pytest.mark.parametrize(("owner", "rules"), [(A, {"zone-exposure"}), (PLATFORM, set())])
def test_queries_may_be_forwarded_through_the_platform_but_not_through_another_tenant(plan, owner, rules):
    rule = plan.add("route53.ResolverRule", account=owner, domainName="corp.example", ruleType="FORWARD")
    plan.add("route53.ResolverRuleAssociation", resolverRuleId=rule.id, vpcId=plan.network()[0].id)
    assert plan.rules() == rules


@pytest.mark.parametrize(("owner", "rules"), [(A, {"undecided"}), (B, set())])
def test_a_profile_is_followed_only_within_its_account(plan, owner, rules):
    profile = plan.add("route53.ProfilesProfile", account=owner)
    plan.add("route53.ProfilesAssociation", profileId=profile.id, resourceId=plan.network()[0].id)
    assert plan.rules() == rules


@pytest.mark.parametrize(("owner", "rules"), [(A, {"data-transfer"}), (PLATFORM, set())])
def test_a_shared_query_log_takes_a_vpcs_queries_to_its_owner(plan, owner, rules):
    group = f"arn:aws:logs:us-east-1:{owner}:log-group:queries"
    config = plan.add("route53.ResolverQueryLogConfig", account=owner, destinationArn=group)
    plan.add("route53.ResolverQueryLogConfigAssociation", resolverQueryLogConfigId=config.id, resourceId="vpc-01")
    assert plan.rules() == rules


def test_the_plan_and_the_cloud_agree_on_the_logs_of_queries_and_of_a_firewall(plan, cloud):
    bucket, client = "arn:aws:s3:::network-logs", cloud.client("network-firewall")
    plan.add("route53.ResolverQueryLogConfig", name="queries", destinationArn=bucket)
    destination = {"logDestination": {"bucketName": "network-logs"}, "logDestinationType": "S3", "logType": "FLOW"}
    firewall_arn = plan.add("networkfirewall.Firewall", name="edge")["arn"]
    logging = {"logDestinationConfigs": [destination]}
    plan.add("networkfirewall.LoggingConfiguration", firewallArn=firewall_arn, loggingConfiguration=logging)
    cloud.client("route53resolver").create_resolver_query_log_config(Name="queries", DestinationArn=bucket)
    policy_arn = f"arn:aws:network-firewall:us-east-1:{B}:firewall-policy/edge"
    made = client.create_firewall(FirewallName="edge", FirewallPolicyArn=policy_arn)["Firewall"]
    configs = [{key[0].upper() + key[1:]: value for key, value in destination.items()}]
    client.update_logging_configuration(
        FirewallArn=made["FirewallArn"], LoggingConfiguration={"LogDestinationConfigs": configs}
    )
    planned = set(plan.estate().stated(Transfer))
    assert [transfer.destination for _, transfer in planned] == [bucket] * 2
    assert set(cloud.read(resolver_logs.SERVICE, network_firewall.SERVICE).stated(Transfer)) == planned


def test_deleting_a_public_zone_loses_data_and_deleting_a_private_one_does_not(plan):
    private_zone(plan)
    plan.add("route53.Zone", "public", name="example.com")
    deletions = compare(plan.resources, [])
    assert [deletion.name for deletion in deletions if deletion.loses_data] == ["public"]
