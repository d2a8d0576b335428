"""Seeded layouts with everything that the sandbox's network carries, and faults to put in them."""

import itertools

from support.networks import Layout, entry, rule

S3 = "pl-s3"
VPCS = {f"vpc-{n}": f"10.{n}.0.0/16" for n in range(3)}
_RANGES = ["0.0.0.0/0", "10.0.0.0/8", *VPCS.values(), "10.1.1.0/24", "10.2.0.9/32", "198.51.100.0/24", "198.18.0.0/16"]
_HOSTS = [f"h{n}{m}{k}" for n in range(3) for m, k in ((0, 0), (1, 0), (1, 1))]


def _entry(dice, action=None):
    ports = [("6", 22, 22), ("6", 0, 1023), ("6", 1024, 49151), ("17", 32768, 65535), ("17", 53, 53)]
    traffic = dice.choice([("-1",), *ports, *ports, ("1", 0), ("1", 8)])
    return entry(dice.randrange(1, 99), action or dice.choice(["allow", "deny"]), dice.choice(_RANGES), *traffic)


def _rule(dice):
    peer = dice.choice([*_RANGES, S3, *(f"sg-{host}" for host in _HOSTS)])
    traffic = [
        ("-1",),
        ("tcp", 22),
        ("tcp", 443, 8079),
        ("tcp", 0, 65535),
        ("udp", 53),
        ("icmp", 8, -1),
        ("icmp", 8, 1),
    ]
    return rule(peer, *dice.choice(traffic))


def _targets(n):
    """Among them are peerings that lead elsewhere, and a blackhole."""
    return [*(f"pcx-{min(n, far)}{max(n, far)}" for far in range(3) if far != n), f"nat-{n}", f"igw-vpc-{n}", None]


def layout(dice):
    """Three peered VPCs, each with a public and a private subnet, three hosts, a NAT gateway and an S3 endpoint."""
    made = Layout()
    made["PrefixLists"].append({"PrefixListId": S3, "Cidrs": ["192.0.2.0/25"]})
    for vpc, cidr in VPCS.items():
        made.vpc(vpc, cidr)
    for one, other in itertools.combinations(range(3), 2):
        made.peering(f"pcx-{one}{other}", f"vpc-{one}", f"vpc-{other}")
    for n, vpc in enumerate(VPCS):
        made["VpcEndpoints"].append({"VpcEndpointId": f"vpce-{n}", "VpcId": vpc, "ServiceName": "s3"})
        for m in range(2):
            routes = {f"10.{far}.0.0/16": f"pcx-{min(n, far)}{max(n, far)}" for far in range(3) if far != n}
            routes |= {"0.0.0.0/0": f"nat-{n}" if m else f"igw-{vpc}"} | ({S3: f"vpce-{n}"} if m else {})
            routes = {to: dice.choice(_targets(n)) if dice.random() < 0.07 else via for to, via in routes.items()}
            acls = {side: [_entry(dice) for _ in range(dice.randrange(3))] for side in ("inbound", "outbound")}
            acls = {side: [*entries, entry(100, "allow")] for side, entries in acls.items()}
            made.subnet(f"s{n}{m}", vpc, f"10.{n}.{m}.0/24", routes=routes.items(), **acls)
        made.nat(f"nat-{n}", f"s{n}0", f"10.{n}.0.5", f"198.18.9.{n}" if dice.random() < 0.8 else None)
    made.balancer("balancer", "s00", 443, {}, kind="application", scheme=dice.choice(["internal", "internet-facing"]))
    for number, name in enumerate(_HOSTS):
        _, n, m, k = name
        rules = {side: [_rule(dice) for _ in range(4)] for side in ("inbound", "outbound")}
        rules = {side: [*its, *[rule()] * (dice.random() < 0.9)] for side, its in rules.items()}
        public = f"198.18.0.{number + 1}" if dice.random() < 0.3 else None
        made.host(name, f"s{n}{m}", f"10.{n}.{m}.{9 + int(k)}", public=public, **rules)
    return made


def _delete_a_route(made, dice):
    if len(routes := dice.choice(made["RouteTables"])["Routes"]) > 1:
        routes.pop(dice.randrange(1, len(routes)))


def _turn_a_route(made, dice):
    table = dice.choice(made["RouteTables"])
    target = dice.choice(_targets(int(table["VpcId"][-1])))
    far = dice.choice(
        [cidr for cidr in _RANGES if not cidr.startswith(f"10.{table['VpcId'][-1]}.") or cidr == "10.0.0.0/8"]
    )
    table["Routes"].append(
        {"DestinationCidrBlock": far, "GatewayId": target, "State": "active" if target else "blackhole"}
    )


def _flip_a_peering(made, dice):
    status = dice.choice(made["VpcPeeringConnections"])["Status"]
    status["Code"] = "deleted" if status["Code"] == "active" else "active"


def _deny_in_an_acl(made, dice):
    dice.choice(made["NetworkAcls"])["Entries"].append(_entry(dice, "deny") | {"Egress": dice.random() < 0.5})


def _replace_a_groups_rules(made, dice):
    dice.choice(made["SecurityGroups"])[dice.choice(["IpPermissions", "IpPermissionsEgress"])] = [_rule(dice)]


def _flip_an_instance(made, dice):
    state = dice.choice(made["Reservations"])["Instances"][0]["State"]
    state["Name"] = "stopped" if state["Name"] == "running" else "running"


def _flip_a_gateway(made, dice):
    [attachment] = dice.choice(made["InternetGateways"])["Attachments"]
    attachment["State"] = "available" if attachment.get("State") == "detached" else "detached"


def _flip_a_nat_gateway(made, dice):
    gateway = dice.choice(made["NatGateways"])
    gateway["State"] = "available" if gateway.get("State") == "deleted" else "deleted"


FAULTS = [
    _delete_a_route,
    _turn_a_route,
    _flip_a_peering,
    _deny_in_an_acl,
    _replace_a_groups_rules,
    _flip_an_instance,
    _flip_a_gateway,
    _flip_a_nat_gateway,
]
