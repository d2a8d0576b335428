"""The address plan, the names and the network ACLs."""

import itertools
from ipaddress import IPv4Address, IPv4Network

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bulkhead.spec import acls, addresses, instances, load, names, regions
from bulkhead.spec.addresses import Tier
from support.labs import SMALLEST

ranges = st.builds(
    lambda address, prefix: IPv4Network((0x0A000000 + address, prefix), strict=False),
    st.integers(0, 2**24 - 1),
    st.sampled_from(addresses.VPC_PREFIXES),
)
flows = st.lists(
    st.tuples(
        st.sampled_from(["platform", "tenant"]),
        st.sampled_from(["tcp", "udp"]),
        st.integers(1, 65000),
        st.integers(0, 9),
    ),
    max_size=6,
)


@given(ranges, st.sampled_from(list(regions.ZONES.values())))
def test_subnets_lie_apart_within_their_vpc(vpc, zones):
    subnets = [addresses.subnet(vpc, tier, zone) for tier in Tier for zone in zones]
    assert all(subnet.subnet_of(vpc) and subnet.prefixlen <= 27 for subnet in subnets)
    assert not any(one.overlaps(other) for one, other in itertools.combinations(subnets, 2))


def test_the_address_plan_is_fixed():
    vpc = IPv4Network("10.10.0.0/16")
    assert str(addresses.subnet(vpc, Tier.PRIVATE, "use1-az2")) == "10.10.16.0/20"
    assert str(addresses.subnet(vpc, Tier.PUBLIC, "use1-az2")) == "10.10.132.0/22"


@given(st.lists(ranges, max_size=30))
def test_the_next_free_range_is_free(taken):
    assert not any(map(addresses.next_free_range(taken).overlaps, taken))


def test_a_long_name_is_shortened_and_stays_distinct():
    one, other = (names.fit(f"{'a' * 24}-{'b' * 20}{end}", 32) for end in "xy")
    assert one != other
    assert len(one) <= 32
    assert "--" not in one
    assert names.fit("demo-tenant-a", 32) == "demo-tenant-a"


@pytest.mark.parametrize(
    ("kind", "arm"), [("g5g.xlarge", True), ("m7gd.large", True), ("g5.xlarge", False), ("g4dn.xlarge", False)]
)
def test_the_processor_is_read_from_the_instance_type(kind, arm):
    assert instances.is_arm(kind) == arm


def passes(rules, address, protocol, port):
    for rule in sorted(rules, key=lambda rule: rule.number):
        matches = rule.protocol == "all" or (rule.protocol == protocol and rule.ports.first <= port <= rule.ports.last)
        if matches and IPv4Address(address) in rule.network:
            return rule.action == "allow"
    return False


@given(flows, st.integers(1, 65535))
def test_acls_carry_each_approved_flow_both_ways_and_nothing_between_tenants(wanted, any_port):
    lines = (
        f"{{from: {source}, to: cluster, protocol: {protocol}, port: {port}-{port + more}, reason: x}}"
        for source, protocol, port, more in wanted
    )
    lab = load.loads(f"{SMALLEST}flows: [{', '.join(lines)}]\n").lab
    tenant, platform = acls.for_tenant(lab, lab.tenants[0]), acls.for_platform(lab)
    ends = {"platform": (platform[Tier.PRIVATE], "10.0.0.9"), "tenant": (tenant[Tier.PRIVATE], "10.10.0.9")}

    for source, protocol, port, more in [*wanted, ("platform", "tcp", 22, 0), ("tenant", "tcp", 443, 0)]:
        (near, client), (far, server) = ends[source], ends["tenant" if source == "platform" else "platform"]
        assert passes(near.egress, server, protocol, port + more)
        assert passes(far.ingress, client, protocol, port + more)
        assert passes(far.egress, client, protocol, 40000)
        assert passes(near.ingress, server, protocol, 40000)

    for acl, protocol in itertools.product(tenant.values(), ("tcp", "udp")):
        for rules in (acl.ingress, acl.egress):
            assert len({rule.number for rule in rules}) == len(rules)
            assert not passes(rules, "10.20.0.9", protocol, any_port)
    assert not passes(platform[Tier.PUBLIC].ingress, "10.10.0.9", "tcp", any_port)
