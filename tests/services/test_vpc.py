"""VPCs, their routes, their filters and their addresses, in a plan."""

import pytest

from bulkhead.services import vpc_traffic
from bulkhead.services.base.facts import Transfer
from bulkhead.services.base.planned import UNKNOWN
from support.planner import OUTSIDER, PLATFORM, A, B, policy

EXPOSED, UNDECIDED = {"internet-exposure"}, {"undecided"}


def open_group(plan, vpc, **peer):
    rule = {"protocol": "tcp", "fromPort": 22, "toPort": 22} | (peer or {"cidrBlocks": ["0.0.0.0/0"]})
    return plan.add("ec2.SecurityGroup", vpcId=vpc.id, ingress=[rule])


def public_interface(plan, subnet, *groups):
    interface = plan.add("ec2.NetworkInterface", subnetId=subnet.id, securityGroups=[group.id for group in groups])
    plan.add("ec2.EipAssociation", allocationId=plan.add("ec2.Eip").id, networkInterfaceId=interface.id)
    return interface


def gateway_of(plan):
    return next(resource for resource in plan.resources if resource.type == "ec2.InternetGateway")


@pytest.mark.parametrize(("cidr", "rules"), [("0.0.0.0/0", EXPOSED), ("10.2.0.0/16", set())])
def test_an_elastic_address_opens_an_interface_to_whoever_its_groups_admit(plan, cidr, rules):
    vpc, _, public = plan.network()
    public_interface(plan, public, open_group(plan, vpc, cidrBlocks=[cidr]))
    assert plan.rules() == rules


@pytest.mark.parametrize("way", ["instance", "association", "primary interface"])
def test_an_elastic_address_reaches_an_instance_however_it_is_attached(plan, way):
    vpc, _, public = plan.network()
    host = plan.add("ec2.Instance", subnetId=public.id, vpcSecurityGroupIds=[open_group(plan, vpc).id])
    assert plan.rules() == set()
    if way == "instance":
        plan.add("ec2.Eip", instance=host.id)
    elif way == "association":
        plan.add("ec2.EipAssociation", allocationId="eipalloc-0made0elsewhere", instanceId=host.id)
    else:
        plan.add("ec2.Eip", networkInterface=host["primaryNetworkInterfaceId"])
    assert plan.rules() == EXPOSED


def test_a_group_that_is_attached_later_counts(plan):
    vpc, _, public = plan.network()
    interface, group = public_interface(plan, public), open_group(plan, vpc)
    assert plan.rules() == set()
    plan.add("ec2.NetworkInterfaceSecurityGroupAttachment", networkInterfaceId=interface.id, securityGroupId=group.id)
    assert plan.rules() == EXPOSED


def test_a_rule_on_the_adopted_default_group_counts(plan):
    vpc, _, public = plan.network()
    group = plan.add("ec2.DefaultSecurityGroup", vpcId=vpc.id)
    public_interface(plan, public, group)
    assert plan.rules() == set()
    plan.add("vpc.SecurityGroupIngressRule", securityGroupId=group.id, ipProtocol="-1", cidrIpv4="0.0.0.0/0")
    assert plan.rules() == EXPOSED


@pytest.mark.parametrize("way", ["default table", "main association", "route"])
def test_the_main_route_table_serves_a_subnet_that_has_no_other(plan, way):
    vpc, private, _ = plan.network()
    public_interface(plan, private, open_group(plan, vpc))
    route = {"cidrBlock": "0.0.0.0/0", "gatewayId": gateway_of(plan).id}
    [subnet] = (subnet for subnet in plan.estate().network.subnets.values() if subnet.id == private.id)
    assert [route.target for route in subnet.table.routes] == ["local"]
    if way == "default table":
        plan.add("ec2.DefaultRouteTable", defaultRouteTableId=vpc["defaultRouteTableId"], routes=[route])
    elif way == "main association":
        table = plan.add("ec2.RouteTable", vpcId=vpc.id, routes=[route])
        plan.add("ec2.MainRouteTableAssociation", vpcId=vpc.id, routeTableId=table.id)
    else:
        table_id, gateway_id = vpc["mainRouteTableId"], route["gatewayId"]
        plan.add("ec2.Route", routeTableId=table_id, destinationCidrBlock="0.0.0.0/0", gatewayId=gateway_id)
    assert [route.target for route in plan.estate().network.subnets[private.id].table.routes][1:] == [
        gateway_of(plan).id
    ]


@pytest.mark.parametrize(("cidr", "rules"), [("0.0.0.0/0", EXPOSED), ("10.2.0.0/16", set())])
def test_a_prefix_lists_entries_are_what_a_rule_admits(plan, cidr, rules):
    vpc, _, public = plan.network()
    listed = plan.add("ec2.ManagedPrefixList", entries=[{"cidr": "10.2.0.0/24"}])
    plan.add("ec2.ManagedPrefixListEntry", prefixListId=listed.id, cidr=cidr)
    public_interface(plan, public, open_group(plan, vpc, prefixListIds=[listed.id]))
    assert plan.rules() == rules


@pytest.mark.parametrize(("is_attached", "rules"), [(True, EXPOSED), (False, set())])
def test_a_generated_ipv6_range_is_public_once_a_gateway_is_attached(plan, is_attached, rules):
    vpc = plan.add("ec2.Vpc", cidrBlock="10.2.0.0/16", assignGeneratedIpv6CidrBlock=True)
    plan.add("ec2.Subnet", vpcId=vpc.id, cidrBlock="10.2.0.0/24", ipv6CidrBlock=UNKNOWN)
    gateway = plan.add("ec2.InternetGateway")
    open_group(plan, vpc, ipv6CidrBlocks=["::/0"])
    if is_attached:
        plan.add("ec2.InternetGatewayAttachment", internetGatewayId=gateway.id, vpcId=vpc.id)
    assert plan.rules() == rules


def test_a_secondary_range_is_local_in_every_table(plan):
    vpc, private, public = plan.network()
    plan.add("ec2.VpcIpv4CidrBlockAssociation", vpcId=vpc.id, cidrBlock="100.64.0.0/16")
    for subnet in map(plan.estate().network.subnets.get, (private.id, public.id)):
        assert str(subnet.vpc.addresses) == "10.2.0.0/16, 100.64.0.0/16"
        assert ("100.64.0.0/16", "local") in [(route.destination, route.target) for route in subnet.table.routes]


@pytest.mark.parametrize(("peer", "rules"), [(A, {"stray-link"}), (PLATFORM, set())])
def test_a_peering_counts_before_it_is_accepted(plan, peer, rules):
    near, far = plan.network()[0], plan.network(peer)[0]
    peering = plan.add("ec2.VpcPeeringConnection", vpcId=near.id, peerVpcId=far.id, peerOwnerId=peer)
    options = {"allowRemoteVpcDnsResolution": True}
    plan.add("ec2.PeeringConnectionOptions", vpcPeeringConnectionId=peering.id, requester=options)
    assert plan.rules() == rules


def test_the_waiver_of_a_peering_with_one_outsider_does_not_cover_a_second(plan):
    vpc = plan.network()[0]
    waiver = {"rule": "stray-link", "subject": "b <-> outside peering", "reason": "A vendor", "expires": "2099-01-01"}
    plan.add("ec2.VpcPeeringConnection", "first", vpcId=vpc.id, peerVpcId="vpc-01", peerOwnerId=OUTSIDER)
    assert plan.rules(waiver) == set()
    plan.add("ec2.VpcPeeringConnection", "second", vpcId=vpc.id, peerVpcId="vpc-02", peerOwnerId="666666666666")
    assert plan.rules(waiver) == {"stray-link"}


def test_two_resources_that_set_one_thing_are_undecided(plan):
    vpc, private, public = plan.network()
    table = plan.add("ec2.RouteTable", vpcId=vpc.id)
    plan.add("ec2.RouteTableAssociation", "private", routeTableId=table.id, subnetId=private.id)
    assert plan.rules() == set()
    plan.add("ec2.RouteTableAssociation", "again", routeTableId=table.id, subnetId=public.id)
    assert plan.rules() == UNDECIDED


@pytest.mark.parametrize(("others", "rules"), [([], set()), (["sgr-0made0elsewhere"], UNDECIDED), (None, UNDECIDED)])
def test_an_exclusive_set_of_rules_must_be_the_plans_own(plan, others, rules):
    group = plan.add("ec2.SecurityGroup", vpcId=plan.network()[0].id)
    rule = plan.add("vpc.SecurityGroupIngressRule", securityGroupId=group.id, ipProtocol="-1", cidrIpv4="10.2.0.0/16")
    kept = [] if others is None else [rule.id, *others]
    plan.add("ec2.VpcSecurityGroupRulesExclusive", securityGroupId=group.id, ingressRuleIds=kept, egressRuleIds=[])
    assert plan.rules() == rules


@pytest.mark.parametrize(("server", "is_broken"), [("AmazonProvidedDNS", False), ("192.0.2.53", True)])
def test_dhcp_options_decide_whether_private_zones_resolve(plan, server, is_broken):
    vpc, options = plan.network()[0], plan.add("ec2.VpcDhcpOptions", domainNameServers=[server])
    plan.add("ec2.Vpc", "named", cidrBlock="10.9.0.0/16", enableDnsHostnames=True)
    plan.add("ec2.VpcDhcpOptionsAssociation", vpcId=plan.resources[-1].id, dhcpOptionsId=options.id)
    assert (plan.estate().dns.obstacles.keys() > {vpc.id}) == is_broken


def test_two_sets_of_dhcp_options_for_one_vpc_are_undecided(plan):
    vpc = plan.network()[0]
    for name, rules in (("one", set()), ("two", {"undecided"})):
        options = plan.add("ec2.VpcDhcpOptions", name, domainNameServers=["AmazonProvidedDNS"])
        plan.add("ec2.VpcDhcpOptionsAssociation", name, vpcId=vpc.id, dhcpOptionsId=options.id)
        assert plan.rules() == rules


def test_two_policies_for_one_endpoint_are_undecided(plan):
    endpoint = plan.add("ec2.VpcEndpoint", vpcId=plan.network()[0].id, serviceName="com.amazonaws.us-east-1.s3")
    for action, rules in (("s3:GetObject", set()), ("s3:*", {"undecided"})):
        plan.add("ec2.VpcEndpointPolicy", action, vpcEndpointId=endpoint.id, policy=policy("*", action))
        assert plan.rules() == rules


def test_a_range_from_ipam_is_one_finding_whose_waiver_ends_when_anything_in_it_changes(plan):
    vpc = plan.add("ec2.Vpc", ipv4IpamPoolId="ipam-pool-01", ipv4NetmaskLength=16)
    for number in range(5):
        subnet = plan.add("ec2.Subnet", str(number), vpcId=vpc.id, cidrBlock=UNKNOWN)
        plan.add("ec2.NetworkInterface", str(number), subnetId=subnet.id)
    plan.add("ec2.Route", routeTableId=vpc["mainRouteTableId"], destinationCidrBlock="0.0.0.0/0", gatewayId="igw-01")
    [finding] = plan.verify().findings
    waiver = {"rule": finding.rule, "subject": finding.subject, "reason": "Read by hand", "expires": "2099-01-01"}
    assert ("IPAM allocates its range" in finding.summary, plan.rules(waiver)) == (True, set())
    open_group(plan, vpc)
    assert plan.rules(waiver) == UNDECIDED


@pytest.mark.parametrize(
    ("kind", "inputs"),
    [
        ("ec2.Subnet", {"vpcId": "vpc-01", "cidrBlock": "10.2.0.0/24"}),
        ("ec2.SecurityGroup", {"vpcId": "vpc-01"}),
        ("ec2.SecurityGroup", {}),
        ("ec2.NetworkAcl", {"vpcId": "vpc-01"}),
        ("ec2.InternetGateway", {"vpcId": "vpc-01"}),
        ("ec2.NatGateway", {"subnetId": "subnet-01"}),
        ("ec2.NetworkInterface", {"subnetId": "subnet-01"}),
        ("ec2.Eip", {"instance": "i-01"}),
        ("ec2.VpcEndpoint", {"vpcId": "vpc-01", "serviceName": "com.amazonaws.us-east-1.s3"}),
        ("ec2transitgateway.InstanceConnectEndpoint", {"subnetId": "subnet-01"}),
        ("route53.ResolverEndpoint", {"ipAddresses": [{"subnetId": "subnet-01"}], "securityGroupIds": ["sg-01"]}),
        ("route53.Zone", {"name": "b.internal", "vpcs": [{"vpcId": "vpc-01"}]}),
        ("ec2.Vpc", {"cidrBlock": "[secret 0a1b]"}),
    ],
)
def test_what_rests_on_a_network_that_is_not_in_the_plan_is_undecided(plan, kind, inputs):
    plan.add(kind, **inputs)
    assert plan.rules() == UNDECIDED


def test_the_default_vpc_can_be_adopted_and_locked(plan):
    plan.add("ec2.DefaultSecurityGroup", "elsewhere", account=A)
    vpc = plan.add("ec2.DefaultVpc")
    group = plan.add("ec2.SecurityGroup")
    assert (plan.rules(), plan.estate().network.groups[group.id].vpc_id) == (set(), vpc.id)


@pytest.mark.parametrize(("account", "rules"), [(A, {"data-transfer"}), (PLATFORM, set()), (B, set())])
def test_a_flow_log_and_mirrored_packets_go_where_their_destination_is(plan, account, rules):
    stream = f"arn:aws:firehose:us-east-1:{account}:deliverystream/flows"
    plan.add(
        "ec2.FlowLog", vpcId=plan.network()[0].id, logDestinationType="kinesis-data-firehose", logDestination=stream
    )
    assert plan.rules() == rules
    plan.resources.pop()
    balancer = f"arn:aws:elasticloadbalancing:us-east-1:{account}:loadbalancer/net/tap/1"
    target = plan.add("ec2.TrafficMirrorTarget", account=account, networkLoadBalancerArn=balancer)
    plan.add("ec2.TrafficMirrorSession", trafficMirrorTargetId=target.id)
    assert plan.rules() == rules


def test_the_plan_and_the_cloud_agree_on_copies_of_traffic(plan, cloud):
    client, bucket = cloud.client("ec2"), "arn:aws:s3:::flow-logs-of-b"
    balancer = f"arn:aws:elasticloadbalancing:us-east-1:{B}:loadbalancer/net/tap/1"
    plan.add("ec2.FlowLog", logDestinationType="s3", logDestination=bucket)
    target = plan.add("ec2.TrafficMirrorTarget", networkLoadBalancerArn=balancer)
    plan.add("ec2.TrafficMirrorSession", trafficMirrorTargetId=target.id)
    cloud.client("s3").create_bucket(Bucket="flow-logs-of-b")
    vpc_id = client.create_vpc(CidrBlock="10.2.0.0/16")["Vpc"]["VpcId"]
    client.create_flow_logs(
        ResourceType="VPC", ResourceIds=[vpc_id], TrafficType="ALL", LogDestinationType="s3", LogDestination=bucket
    )
    made = client.create_traffic_mirror_target(NetworkLoadBalancerArn=balancer)["TrafficMirrorTarget"]
    client.create_traffic_mirror_session(
        NetworkInterfaceId="eni-01",
        TrafficMirrorTargetId=made["TrafficMirrorTargetId"],
        TrafficMirrorFilterId=client.create_traffic_mirror_filter()["TrafficMirrorFilter"]["TrafficMirrorFilterId"],
        SessionNumber=1,
    )
    planned = plan.estate().stated(Transfer)
    assert [transfer.destination for _, transfer in planned] == [bucket, balancer]
    assert cloud.read(vpc_traffic.SERVICE).stated(Transfer) == planned


@pytest.mark.parametrize(("cidr", "rules"), [("10.0.0.0/8", UNDECIDED), ("192.168.0.0/16", set())])
def test_a_route_out_of_aws_is_in_doubt_only_if_it_covers_another_owner(plan, cidr, rules):
    vpc, _ = plan.network()[0], plan.network(A)
    gateway = plan.add("ec2.VpnGateway", vpcId=vpc.id)
    plan.add("ec2.Route", routeTableId=vpc["mainRouteTableId"], destinationCidrBlock=cidr, gatewayId=gateway.id)
    assert plan.rules() == rules


@pytest.mark.parametrize("cidrs", [(["0.0.0.0/0"], []), ([], ["0.0.0.0/0"]), ([], [])])
def test_either_of_two_resources_for_the_default_group_may_win(plan, cidrs):
    vpc, _, public = plan.network()
    public_interface(plan, public)
    for number, admitted in enumerate(cidrs):
        rules = [{"protocol": "tcp", "fromPort": 22, "toPort": 22, "cidrBlocks": admitted}] * len(admitted)
        plan.add("ec2.DefaultSecurityGroup", str(number), vpcId=vpc.id, ingress=rules)
    assert plan.rules() == (EXPOSED if any(cidrs) else set())


@pytest.mark.parametrize(("are_alike", "rules"), [(True, set()), (False, UNDECIDED)])
@pytest.mark.parametrize("kind", ["ec2.DefaultNetworkAcl", "ec2.DefaultRouteTable"])
def test_two_resources_for_the_default_acl_or_table_must_agree(plan, kind, are_alike, rules):
    vpc, _, _ = plan.network()
    if kind == "ec2.DefaultNetworkAcl":
        which = {"defaultNetworkAclId": vpc["defaultNetworkAclId"]}
        opened = {"ingress": [{"ruleNo": 1, "action": "allow", "protocol": "-1", "cidrBlock": "0.0.0.0/0"}]}
    else:
        which = {"defaultRouteTableId": vpc["defaultRouteTableId"]}
        opened = {"routes": [{"cidrBlock": "0.0.0.0/0", "gatewayId": gateway_of(plan).id}]}
    plan.add(kind, "first", **which, **opened)
    plan.add(kind, "second", **which, **(opened if are_alike else {}))
    assert plan.rules() == rules


@pytest.mark.parametrize(("gateways", "rules"), [([], set()), (["vgw-1"], {"unmodelled"})])
def test_a_table_may_not_take_its_routes_from_a_vpn_gateway(plan, gateways, rules):
    plan.add("ec2.RouteTable", vpcId=plan.network()[0].id, propagatingVgws=gateways)
    assert plan.rules() == rules


@pytest.mark.parametrize(("is_open", "rules"), [(True, EXPOSED), (False, set())])
def test_an_instance_has_the_groups_of_both_its_inputs(plan, is_open, rules):
    vpc, _, public = plan.network()
    older = [open_group(plan, vpc).id] if is_open else ["default"]
    groups = {"vpcSecurityGroupIds": [vpc["defaultSecurityGroupId"]], "securityGroups": older}
    plan.add("ec2.Instance", subnetId=public.id, associatePublicIpAddress=True, **groups)
    assert plan.rules() == rules
