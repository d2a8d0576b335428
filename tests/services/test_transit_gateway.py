"""Transit gateways in a plan. Each VPC routes every private address to its gateway, and filters nothing."""

import pytest

from bulkhead.estate.ranges import parse_cidr
from bulkhead.isolation.check_context import CheckContext
from bulkhead.isolation.checks.paths import own_dead_ends
from bulkhead.isolation.network.routing import PathEnd, Router
from support.planner import PLATFORM, A, B, ownership

JOINED = {"tenant-path", "stray-route"}
NO_DEFAULTS = {"defaultRouteTableAssociation": "disable", "defaultRouteTablePropagation": "disable"}


def gateway(plan, label="hub", **settings):
    return plan.add("ec2transitgateway.TransitGateway", label, account=PLATFORM, **settings)


def attach(plan, hub, account, **settings):
    vpc, private, _ = plan.network(account)
    everything = {"protocol": "-1", "fromPort": 0, "toPort": 0, "cidrBlocks": ["10.0.0.0/8"]}
    plan.add("ec2.SecurityGroup", account=account, vpcId=vpc.id, ingress=[everything], egress=[everything])
    route = {"routeTableId": vpc["mainRouteTableId"], "destinationCidrBlock": "10.0.0.0/8", "transitGatewayId": hub.id}
    plan.add("ec2.Route", account=account, **route)
    place = {"transitGatewayId": hub.id, "vpcId": vpc.id, "subnetIds": [private.id]}
    return plan.add("ec2transitgateway.VpcAttachment", account=account, **place, **settings)


def link(plan, kind, table_id, attachment, **settings):
    ends = {"transitGatewayRouteTableId": table_id, "transitGatewayAttachmentId": attachment.id}
    plan.add(f"ec2transitgateway.{kind}", f"{table_id} {attachment.id}", account=PLATFORM, **ends, **settings)


def table(plan, hub):
    return plan.add("ec2transitgateway.RouteTable", account=PLATFORM, transitGatewayId=hub.id).id


@pytest.mark.parametrize(("settings", "rules"), [({}, JOINED), (NO_DEFAULTS, set())])
def test_the_default_route_table_joins_every_attachment(plan, settings, rules):
    hub = gateway(plan, **settings)
    attach(plan, hub, A)
    attach(plan, hub, B)
    assert plan.rules() == rules


def test_only_the_gateways_owner_can_take_an_attachment_out_of_the_default_table(plan):
    hub, out = gateway(plan), {"transitGatewayDefaultRouteTablePropagation": False}
    attachments = [attach(plan, hub, account, **out) for account in (A, B)]
    assert plan.rules() == JOINED
    for attachment in attachments:
        accepted = {"transitGatewayAttachmentId": attachment.id, **out}
        plan.add("ec2transitgateway.VpcAttachmentAccepter", attachment.id, account=PLATFORM, **accepted)
    assert plan.rules() == set()


@pytest.mark.parametrize("way", ["RouteTablePropagation", "Route", "PrefixListReference"])
def test_a_table_leads_where_its_routes_say_unless_a_blackhole_is_more_specific(plan, way):
    hub = gateway(plan, **NO_DEFAULTS)
    one, other, table_id = attach(plan, hub, A), attach(plan, hub, B), table(plan, hub)
    link(plan, "RouteTableAssociation", table_id, one)
    assert plan.rules() == set()
    listed = plan.add("ec2.ManagedPrefixList", account=PLATFORM, entries=[{"cidr": "10.2.0.0/16"}])
    destinations = {
        "Route": {"destinationCidrBlock": "10.2.0.0/16"},
        "PrefixListReference": {"prefixListId": listed.id},
    }
    link(plan, way, table_id, other, **destinations.get(way, {}))
    assert plan.rules() == JOINED
    hole = {"transitGatewayRouteTableId": table_id, "destinationCidrBlock": "10.2.0.0/20", "blackhole": True}
    plan.add("ec2transitgateway.Route", account=PLATFORM, **hole)
    assert plan.rules() == set()


@pytest.mark.parametrize(("replaces", "rules"), [(True, set()), (False, {"undecided"})])
def test_an_association_ends_the_default_one_only_if_it_says_so(plan, replaces, rules):
    hub = gateway(plan)
    table_id = table(plan, hub)
    for account in (A, B):
        link(plan, "RouteTableAssociation", table_id, attach(plan, hub, account), replaceExistingAssociation=replaces)
    assert plan.rules() == rules


def test_a_peering_carries_what_a_static_route_sends_it(plan):
    near, far = gateway(plan, "near"), gateway(plan, "far")
    attach(plan, near, A)
    attach(plan, far, B)
    ends = {"transitGatewayId": near.id, "peerTransitGatewayId": far.id}
    peering = plan.add("ec2transitgateway.PeeringAttachment", account=PLATFORM, **ends)
    assert plan.rules() == set()
    link(plan, "Route", near["associationDefaultRouteTableId"], peering, destinationCidrBlock="10.2.0.0/16")
    assert plan.rules() == JOINED


def test_a_subnet_whose_zone_aws_picks_may_be_in_the_attachments(plan):
    hub = gateway(plan)
    near, _ = attach(plan, hub, A), attach(plan, hub, B)
    plan.add("ec2.Subnet", "anywhere", account=A, vpcId=near["vpcId"], cidrBlock="10.1.9.0/24")
    network = plan.estate().network
    [subnet] = (subnet for subnet in network.subnets.values() if not subnet.zone)
    paths = Router(network).paths(subnet, parse_cidr("10.2.0.0/24"), False)
    assert [path.end for path in paths] == [PathEnd.SUBNET]


def test_a_gateway_or_a_default_that_the_plan_cannot_settle_is_undecided(plan):
    hub = gateway(plan)
    moved = {"transitGatewayId": hub.id, "transitGatewayRouteTableId": table(plan, hub)}
    plan.add("ec2transitgateway.DefaultRouteTableAssociation", account=PLATFORM, **moved)
    assert plan.rules() == set()
    attach(plan, hub, A)
    plan.add("ec2transitgateway.PeeringAttachment", transitGatewayId=hub.id, peerTransitGatewayId="tgw-01")
    assert [finding.rule for finding in plan.verify().findings] == ["undecided"] * 2


@pytest.mark.parametrize(("target", "is_dead_end"), [("10.1.0.9", False), ("10.2.0.9", True)])
def test_what_an_owner_sends_to_its_own_vpcs_is_followed_only_where_it_can_lead_on(plan, target, is_dead_end):
    hub = gateway(plan)
    attach(plan, hub, A)
    subnet_id = attach(plan, hub, B)["subnetIds"][0]
    balancer = plan.add("lb.LoadBalancer", loadBalancerType="network", internal=True, subnets=[subnet_id])
    group = plan.add("lb.TargetGroup", protocol="TCP", port=80, targetType="ip")
    plan.add("lb.TargetGroupAttachment", targetGroupArn=group["arn"], targetId=target, port=80)
    action = {"type": "forward", "targetGroupArn": group["arn"]}
    plan.add("lb.Listener", loadBalancerArn=balancer["arn"], protocol="TCP", port=80, defaultActions=[action])
    dead_ends = own_dead_ends(CheckContext(plan.estate(), ownership()))
    assert (len(dead_ends["a"]), len(dead_ends["b"])) == (1, is_dead_end)
