"""The checker's sets, beside one packet, one string or one request at a time."""

import fnmatch
import itertools
import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bulkhead.estate.parse import parse
from bulkhead.estate.ranges import PrefixTable, Ranges, parse_address
from bulkhead.isolation.iam.callers import PossibleCaller
from bulkhead.isolation.iam.directory import UNLIMITED, Actor, PolicyDirectory
from bulkhead.isolation.iam.evaluation import evaluate
from bulkhead.isolation.iam.pattern_examples import examples
from bulkhead.isolation.iam.principals import principal
from bulkhead.isolation.iam.search import AccessSearch, SearchSpace
from bulkhead.isolation.network import packets as sets
from bulkhead.isolation.network.outcomes import Fate
from bulkhead.isolation.network.walk import Walker
from bulkhead.services.base.responses import Response, Responses
from support import packet_walk
from support.networks import Layout, entry, rule

spans = st.tuples(st.integers(0, 20), st.integers(0, 20)).map(sorted).map(tuple)
small_spans = st.tuples(st.integers(0, 2), st.integers(0, 2)).map(sorted)
packet_sets = st.lists(st.builds(sets.box, *[small_spans] * 5), max_size=3).map(sets.Packets.of)


@given(st.lists(spans), st.lists(spans))
def test_ranges_are_sets_of_numbers(one, other):
    def members(given):
        return {number for first, last in given for number in range(first, last + 1)}

    left, right = Ranges.of(one), Ranges.of(other)
    assert members(left | right) == members(one) | members(other)
    assert members(left & right) == members(one) & members(other)
    assert members(left - right) == members(one) - members(other)
    assert {number for number in range(22) if number in left} == members(one)


@given(st.lists(st.tuples(st.integers(0, 31), st.integers(0, 5))))
def test_a_prefix_table_takes_the_longest_prefix_and_then_the_latest(given):
    prefixes = [(start >> size << size, (start >> size << size) + 2**size - 1) for start, size in given]
    table = PrefixTable((prefix, index) for index, prefix in enumerate(prefixes))
    found = [value for (first, last), value in table.split((0, 32)) for _ in range(first, last + 1)]
    for number in range(33):
        fitting = [(first - last, index) for index, (first, last) in enumerate(prefixes) if first <= number <= last]
        assert found[number] == max(fitting, default=(0, None))[1]


@given(packet_sets, packet_sets)
def test_boxes_are_sets_of_packets(one, other):
    def members(packets):
        return {
            values
            for box in packets.boxes
            for values in itertools.product(*(range(box[i], box[i + 1] + 1) for i in sets.PacketField))
        }

    assert members(one | other) == members(one) | members(other)
    assert members(one & other) == members(one) & members(other)
    assert members(one - other) == members(one) - members(other)
    assert not one or tuple(one.example()) in members(one)


def random_layout(dice):
    """Three VPCs of two subnets, with peerings, a transit gateway and NAT gateways, and mostly sensible routes."""
    layout, vpcs = Layout(), {f"vpc-{n}": f"10.{n}.0.0/16" for n in range(3)}
    ranges = ["0.0.0.0/0", "10.0.0.0/8", *vpcs.values(), "10.1.1.0/24", "10.2.0.9/32", "8.8.8.0/24"]

    def entries():
        traffic = [("-1",), ("6", 22, 22), ("6", 0, 1023), ("6", 1024, 49151), ("17", 32768, 65535), ("1", 0), ("1", 8)]
        some = [
            entry(n, dice.choice(["allow", "deny"]), dice.choice(ranges), *dice.choice(traffic))
            for n in dice.sample(range(1, 99), dice.randrange(3))
        ]
        return [*some, *([entry(100, "allow")] if dice.random() < 0.95 else [])]

    def rules():
        peers = [*ranges, *(f"sg-h{n}{m}" for n in range(3) for m in range(2))]
        traffic = [("-1",), ("tcp", 22), ("tcp", 0, 65535), ("udp", 53), ("icmp", 8, -1), ("47",)]
        return [rule(dice.choice(peers), *dice.choice(traffic)) for _ in range(4)] + [rule()] * (dice.random() < 0.6)

    for vpc, cidr in vpcs.items():
        layout.vpc(vpc, cidr)
    links = {}
    for one, other in itertools.combinations(vpcs, 2):
        layout.peering(f"pcx-{one}{other}", one, other, "active" if dice.random() < 0.9 else "pending-acceptance")
        links[one, other] = links[other, one] = f"pcx-{one}{other}"
    for n, vpc in enumerate(vpcs):
        others = [listed for listed in vpcs if listed != vpc]
        for m in range(2):
            odd = [*(links[vpc, neighbour] for neighbour in others), "tgw-1", f"nat-{n}", f"igw-{vpc}", None]
            routes = {
                vpcs[neighbour]: dice.choice([links[vpc, neighbour]] * 4 + ["tgw-1"] * 4 + odd) for neighbour in others
            }
            routes["0.0.0.0/0"] = dice.choice([f"nat-{n}" if m else f"igw-{vpc}"] * 6 + odd)
            routes |= {f"10.{(n + 1) % 3}.1.0/24": dice.choice(odd)} if dice.random() < 0.2 else {}
            zone = "a" if dice.random() < 0.85 else "b"
            layout.subnet(
                f"s{n}{m}",
                vpc,
                f"10.{n}.{m}.0/24",
                routes=routes.items(),
                zone=zone,
                inbound=entries(),
                outbound=entries(),
            )
            layout.host(
                f"h{n}{m}",
                f"s{n}{m}",
                f"10.{n}.{m}.9",
                inbound=rules(),
                outbound=rules(),
                public=dice.choice([None, f"3.0.{n}.{m}"]),
            )
        layout.nat(f"nat-{n}", f"s{n}0", f"10.{n}.0.5", dice.choice([None, f"3.1.0.{n}", f"3.1.0.{n}"]))
        layout.attach(f"attach-{vpc}", "tgw-1", vpc, f"table-{vpc}", f"s{n}{dice.randrange(2)}")
        routes = [(vpcs[neighbour], f"attach-{neighbour}" if dice.random() < 0.9 else None) for neighbour in others]
        layout.transit_routes(f"table-{vpc}", *routes, ("0.0.0.0/0", f"attach-{dice.choice(others)}"))
    return layout


@pytest.mark.parametrize("thorough", [True, False])
def test_the_range_walk_agrees_with_a_walk_of_single_packets(thorough):
    tally = Counter()
    for seed in range(24):
        layout = random_layout(random.Random(f"{seed} {thorough}"))
        network, by_hand = layout.estate().network, packet_walk.Walk(layout)
        walker = Walker(network, network.interfaces, thorough=thorough)
        hosts = {interface.resource: interface for interface in network.interfaces if interface.groups}
        addresses = {name: f"10.{name[1]}.{name[2]}.9" for name in hosts}
        traffic = [(6, 22, 40000), (6, 22, 1023), (6, 8080, 50000), (17, 53, 32768), (1, 8, 0), (47, 0, 0)]
        for name, host in hosts.items():
            outcomes = list(walker.send(host, sets.Packets.between(host.addresses)))
            for to, (protocol, port, source_port) in itertools.product(
                [*addresses.values(), "10.1.1.77", "8.8.8.8"], traffic
            ):
                packet = sets.Packet(
                    parse_address(to),
                    parse_address(addresses[name]),
                    protocol,
                    port * (256 if protocol == 1 else 1),
                    source_port,
                )
                fates = [result for result in outcomes if packet in result.packets]
                expected = by_hand.answered(name, packet_walk.Packet(addresses[name], to, protocol, port, source_port))
                assert any(result.fate is Fate.ANSWERED for result in fates) == expected, (seed, name, str(packet))
                assert fates or not thorough, "every packet has a fate"
                ways = {step.id[:3] for result in fates if result.fate is Fate.ANSWERED for step in result.steps()}
                tally.update([expected, *ways])
    assert tally[True] > tally[False] / 5
    assert all(tally[way] > 20 for way in ("pcx", "att", "nat", "igw")), tally


@given(st.lists(st.text("ab*?", max_size=4), max_size=3), st.text("ab", max_size=1))
def test_examples_show_every_way_that_patterns_can_come_out(patterns, start):
    def outcome(text):
        return tuple(fnmatch.fnmatchcase(text, pattern) for pattern in patterns)

    shown = examples(tuple(patterns), start)
    assert all(step.startswith(start) and step != start for step in shown)
    assert len(set(map(outcome, shown))) == len(shown)
    endings = ("".join(letters) for size in range(1, 6) for letters in itertools.product("abc", repeat=size))
    assert {outcome(start + ending) for ending in endings} <= set(map(outcome, shown))


def random_statement(dice, effect):
    conditions = [
        ("StringEquals", "aws:UserAgent", ["a"]),
        ("StringNotLike", "aws:UserAgent", ["a*"]),
        ("StringLikeIfExists", "aws:UserAgent", ["*b", "a"]),
        ("Null", "aws:UserAgent", [dice.choice(["true", "false"])]),
        ("NumericLessThan", "s3:max-keys", ["5"]),
        ("NumericGreaterThanEquals", "s3:max-keys", [dice.choice(["4", "5"])]),
        ("ForAllValues:StringEquals", "aws:TagKeys", ["a"]),
        ("ForAnyValue:StringEquals", "aws:TagKeys", [dice.choice(["a", "b"])]),
        ("ArnNotLike", "aws:PrincipalArn", ["arn:aws:iam::*:role/a*"]),
        ("StringEquals", "aws:PrincipalAccount", [dice.choice(["111111111111", "333333333333"])]),
    ]
    return {
        "Effect": effect,
        "Principal": {"AWS": dice.choice(["*", "*", "111111111111", "arn:aws:iam::111111111111:role/a"])},
        dice.choice(["Action", "Action", "NotAction"]): dice.choice(["s3:*", "s3:Get*", "s3:PutObject", "*"]),
        dice.choice(["Resource", "Resource", "NotResource"]): "arn:aws:s3:::data/"
        + dice.choice(["*", "*", "a*", "*b", "a?"]),
        "Condition": {operator: {key: values} for operator, key, values in dice.sample(conditions, dice.randrange(3))},
    }


def test_the_search_finds_a_request_exactly_when_trying_them_all_does():
    actions, tally = ("s3:GetObject", "s3:PutObject", "s3:DeleteObject"), Counter()
    texts = ["a", "b", "aa", "ab", "abb", "aaa", "c"]
    domains = {"aws:useragent": [None, *texts[:4], "c"], "s3:max-keys": [None, "3", "4", "5"]}
    domains["aws:tagkeys"] = [None, ("a",), ("b",), ("c",), ("a", "b"), ("a", "c")]
    for seed in range(120):
        dice = random.Random(seed)
        statements = [random_statement(dice, effect) for effect in ["Allow"] + ["Deny"] * dice.randrange(1, 4)]
        bucket = {"Name": "data", "Grants": [], "Policy": {"Version": "2012-10-17", "Statement": statements}}
        directory = PolicyDirectory(parse(Responses([Response("Buckets", [bucket], "222222222222", "", "")])))
        resource = directory.resource("arn:aws:s3:::data")
        found = AccessSearch(directory).first(
            PossibleCaller("111111111111"), SearchSpace(f"{resource.arn}/", actions, resource, open_ended=True)
        )

        def requests(directory=directory, resource=resource, statements=statements):
            keys = [key for key in domains if key in str(statements).lower()]
            for role, action, name in itertools.product(["a", "aa", "b"], actions, texts):
                actor = Actor(principal(f"arn:aws:iam::111111111111:role/{role}"), UNLIMITED)
                request = directory.request(actor, action, f"{resource.arn}/{name}", resource)
                fixed = request.context
                for values in itertools.product(*map(domains.get, keys)):
                    request.context = fixed | {key: value for key, value in zip(keys, values, strict=True) if value}
                    yield request

        expected = any(evaluate(request).decision == "allowed" for request in requests())
        assert (found is not None) == expected, (seed, statements)
        assert found is None or evaluate(found.request).decision == "allowed"
        tally[expected] += 1
    assert min(tally[True], tally[False]) > 25, tally
