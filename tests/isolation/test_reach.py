"""AWS's rules for packets, one at a time. Each refusal stands beside its working twin."""

import json

import pytest

from bulkhead.errors import InputError
from bulkhead.estate import snapshot
from bulkhead.estate.parse import parse
from bulkhead.isolation.network import reach
from support.commands import REPOSITORY
from support.networks import ALLOW_ALL, PROTOCOLS, Layout, entry, peered, rule

CASES = REPOSITORY.parent / "shared" / "cases" / "network"
NO_REPLIES = [entry(1, "deny", "10.1.0.0/16", "6", 1024, 65535), *ALLOW_ALL]


@pytest.mark.skipif(not CASES.exists(), reason="the outside cases are not beside this checkout")
def test_every_outside_case_agrees():
    cases = json.loads((CASES / "expected.json").read_text())
    assert cases
    for case in cases:
        estate = parse(snapshot.read(CASES / "snapshots" / case["snapshot"]))
        wanted = reach.traffic(PROTOCOLS.get(case["protocol"]) or int(case["protocol"]), case["port"], None)
        for source in filter(None, (case["source"], case["source_ip"])):
            answer = reach.reach(estate, source, case["destination_ip"], wanted)
            assert (answer.verdict == "reachable", answer.blocked_by) == (case["reachable"], case["blocked_by"]), case


@pytest.mark.parametrize(
    ("change", "result"),
    [
        ({}, "reachable"),
        ({"near": {"main": True}}, "reachable"),
        ({"near": {"routes": []}}, "routing"),
        ({"far": {"routes": []}}, "routing"),
        ({"near": {"routes": [("10.2.0.0/16", "pcx-1"), ("10.2.0.8/31", None)]}}, "routing"),
        ({"near": {"routes": [("10.2.0.0/16", None), ("10.2.0.8/31", "pcx-1")]}}, "reachable"),
        ({"far": {"inbound": [entry(2, "allow"), entry(1, "deny", "10.1.0.9/32")]}}, "network_acl"),
        ({"far": {"inbound": [entry(2, "deny"), entry(1, "allow", "10.1.0.9/32")]}}, "reachable"),
        ({"far": {"outbound": NO_REPLIES}}, "network_acl"),
        ({"server": {"outbound": []}}, "reachable"),
        ({"client": {"outbound": []}}, "security_group"),
        ({"server": {"inbound": [rule("sg-client", "tcp", 22)]}}, "reachable"),
        ({"server": {"inbound": [rule("sg-server", "tcp", 22)]}}, "security_group"),
        ({"server": {"inbound": [rule("pl-1")]}}, "reachable"),
        ({"server": {"inbound": [rule("pl-unread")]}}, "unknown"),
        ({"server": {"inbound": [rule("pl-unread", "tcp", 80)]}}, "security_group"),
        ({"near": {"routes": [("pl-1", "pcx-1")]}}, "reachable"),
        ({"near": {"routes": [("pl-unread", "pcx-1")]}}, "unknown"),
        ({"near": {"routes": [("10.2.0.0/16", "pcx-unread")]}}, "unknown"),
        ({"near": {"routes": [("10.2.0.0/16", "eni-firewall")]}}, "unknown"),
        ({"server": {"state": "stopped"}}, "no_such_host"),
    ],
)
def test_across_a_peering(change, result):
    layout = peered(**change)
    layout["PrefixLists"].append({"PrefixListId": "pl-1", "Cidrs": ["10.1.0.0/24", "10.2.0.0/24"]})
    assert layout.result("client", "server") == result


def test_a_path_has_every_hop_there_and_back():
    path = peered().reach("client", "10.2.0.9").path
    assert [step.id for step in path if not step.reply] == [
        "client",
        "sg-client",
        "rtb-a",
        "acl-a",
        "pcx-1",
        "acl-b",
        "sg-server",
        "server",
    ]
    assert [step.id for step in path if step.reply] == ["rtb-b", "acl-b", "pcx-1", "acl-a"]


def test_replies_go_to_the_source_port():
    layout = peered(far={"outbound": [entry(1, "allow", "10.1.0.0/16", "6", 49152, 65535)]})
    assert layout.result("client", "server", source_port=49152) == "reachable"
    assert layout.result("client", "server", source_port=49151) == "network_acl"
    assert layout.reach("client", "server").notes == ["Only from the source ports 49152-60999."]


def test_a_ping_needs_its_echo_reply():
    for reply, result in ((0, "reachable"), (8, "network_acl")):
        layout = peered(
            far={"outbound": [entry(1, "allow", protocol="1", first=reply)]},
            server={"inbound": [rule(protocol="icmp", first=8, last=-1)]},
        )
        assert layout.result("client", "server", "icmp") == result


def test_a_peering_must_be_active_and_neither_forwards_nor_lends_its_gateway():
    layout = peered(
        near={"routes": [("0.0.0.0/0", "pcx-1")]},
        far={"routes": [("10.1.0.0/16", "pcx-1"), ("10.3.0.0/16", "pcx-2"), ("0.0.0.0/0", "igw-vpc-b")]},
        server={"public": "3.0.0.1"},
    )
    layout.vpc("vpc-c", "10.3.0.0/16").peering("pcx-2", "vpc-b", "vpc-c")
    layout.subnet("c", "vpc-c", "10.3.0.0/24", routes=[("10.0.0.0/8", "pcx-2")]).host("third", "c", "10.3.0.9")
    for destination in ("third", "8.8.8.8"):
        assert (layout.result("server", destination), layout.result("client", destination)) == ("reachable", "routing")
    layout["VpcPeeringConnections"][0]["Status"]["Code"] = "pending-acceptance"
    assert layout.result("client", "server") == "routing"


def public_and_private():
    layout = Layout().vpc("vpc", "10.0.0.0/16", "100.64.0.0/16", "2600:1f00::/56")
    layout.subnet(
        "public", "vpc", "10.0.0.0/24", "2600:1f00::/64", routes=[("0.0.0.0/0", "igw-vpc"), ("::/0", "igw-vpc")]
    )
    layout.subnet(
        "private", "vpc", "100.64.0.0/24", "2600:1f00:0:1::/64", routes=[("0.0.0.0/0", "nat-1"), ("::/0", "eigw-1")]
    )
    layout.nat("nat-1", "public", "10.0.0.5", "3.0.0.5").host("bare", "public", "10.0.0.8")
    layout.host("web", "public", "10.0.0.9", public="3.0.0.9", ipv6="2600:1f00::9")
    return layout.host("worker", "private", "100.64.0.9", ipv6="2600:1f00:0:1::9")


@pytest.mark.parametrize(
    ("source", "destination", "protocol", "result"),
    [
        ("worker", "web", "tcp", "reachable"),
        ("worker", "8.8.8.8", "tcp", "reachable"),
        ("worker", "8.8.8.8", 47, "nat_gateway"),
        ("worker", "10.0.0.5", "tcp", "nat_gateway"),
        ("worker", "3.0.0.9", "tcp", "reachable"),
        ("worker", "192.168.0.1", "tcp", "routing"),
        ("web", "internet", 47, "reachable"),
        ("bare", "8.8.8.8", "tcp", "routing"),
        ("internet", "web", "tcp", "reachable"),
        ("8.8.8.8", "3.0.0.9", "udp", "reachable"),
        ("internet", "10.0.0.9", "tcp", "routing"),
        ("internet", "bare", "tcp", "routing"),
        ("internet", "3.0.0.5", "tcp", "nat_gateway"),
        ("internet", "2600:1f00::9", "tcp", "reachable"),
        ("internet", "2600:1f00:0:1::9", "tcp", "routing"),
        ("worker", "2001:db8::1", "tcp", "reachable"),
        ("private", "web", "tcp", "reachable"),
        ("web", "10.0.0.200", "tcp", "no_such_host"),
    ],
)
def test_gateways_secondary_ranges_and_ipv6(source, destination, protocol, result):
    assert public_and_private().result(source, destination, protocol) == result


def test_the_far_end_sees_the_nat_gateways_public_address():
    for cidr, result in (("3.0.0.5/32", "reachable"), ("100.64.0.0/16", "security_group")):
        layout = public_and_private().host("api", "public", "10.0.0.10", public="3.0.0.10", inbound=[rule(cidr)])
        assert layout.result("worker", "3.0.0.10") == result


def in_transit(zone="a", back="attach-a"):
    """Each VPC has its own gateway, and the two gateways are peered."""
    layout = peered(near={"routes": [("10.0.0.0/8", "tgw-1")], "zone": zone}, far={"routes": [("10.0.0.0/8", "tgw-2")]})
    layout.subnet("door", "vpc-a", "10.1.1.0/28").attach("attach-a", "tgw-1", "vpc-a", "table-1", "door")
    layout.attach("attach-b", "tgw-2", "vpc-b", "table-2", "b")
    layout.attach("attach-far", "tgw-1", "tgw-2", "table-1").attach("attach-far", "tgw-2", "tgw-1", "table-2")
    layout.transit_routes("table-1", ("10.0.0.0/8", "attach-far"), ("10.1.0.0/16", back))
    return layout.transit_routes("table-2", ("10.0.0.0/8", "attach-far"), ("10.2.0.0/16", "attach-b"))


def test_transit_gateways_and_their_peering():
    assert in_transit().result("client", "server") == "reachable"
    assert "no subnet in the zone" in in_transit(zone="b").reach("client", "server").path[-1].detail
    assert "blackhole" in in_transit(back=None).reach("client", "server").path[-1].detail
    assert "loop" in in_transit().reach("client", "10.9.0.1").path[-1].detail


@pytest.mark.parametrize(
    ("targets", "options", "port", "result"),
    [
        ({"server": "healthy"}, {}, 443, "reachable"),
        ({"server": "healthy"}, {}, 444, "load_balancer"),
        ({}, {}, 443, "load_balancer"),
        ({}, {"kind": "application"}, 443, "reachable"),
        ({"server": "unhealthy"}, {}, 443, "reachable"),
        ({"server": "unhealthy", "closed": "healthy"}, {}, 443, "security_group"),
        ({"10.2.0.9": "healthy"}, {"target_type": "ip"}, 443, "security_group"),
        ({"server": "healthy"}, {"kind": "application"}, 443, "security_group"),
    ],
)
def test_a_load_balancer_whose_target_admits_only_the_clients_address(targets, options, port, result):
    layout = peered(server={"inbound": [rule("10.1.0.9/32", "tcp", 8080)]}).host("closed", "b", "10.2.0.10", inbound=[])
    assert layout.balancer("front", "b", 443, targets, **options).result("client", "front", port=port) == result


def test_a_service_gets_its_interfaces_from_its_subnets_and_groups():
    layout = peered(server={"inbound": [rule("10.1.0.0/16", "tcp", 5432)]})
    database = {"DBInstanceIdentifier": "orders", "VpcSecurityGroups": [{"VpcSecurityGroupId": "sg-server"}]}
    layout["DBInstances"].append(database | {"DBSubnetGroup": {"Subnets": [{"SubnetIdentifier": "b"}]}})
    assert [layout.result("client", "orders", port=port) for port in (5432, 22)] == ["reachable", "security_group"]


def test_a_missing_acl_is_taken_for_the_default_and_said_so():
    layout = peered()
    del layout["NetworkAcls"]
    answer = layout.reach("client", "server")
    assert answer.verdict == "reachable"
    assert "default is assumed" in answer.notes[0]


@pytest.mark.parametrize(
    ("source", "destination", "message"),
    [
        ("clint", "server", "did you mean 'client'"),
        ("10.9.9.9", "server", "no subnet has"),
        ("client", "::1", "one family"),
    ],
)
def test_a_question_about_nothing_is_refused(source, destination, message):
    with pytest.raises(InputError, match=message):
        peered().reach(source, destination)
