"""Parse network ACLs, security groups and prefix lists."""

from collections.abc import Iterator, Mapping, Sequence

from bulkhead.estate.network import (
    ALL_PORTS,
    ALL_PROTOCOLS,
    ICMP,
    ICMPV6,
    TCP,
    UDP,
    AclRule,
    NetworkAcl,
    SecurityGroupModel,
    SecurityGroupRule,
)
from bulkhead.estate.ranges import Ranges, Span, parse_cidr
from bulkhead.services.base.responses import Item, Responses

PrefixLists = Mapping[str, Sequence[Span]]

_PROTOCOLS = {"icmp": ICMP, "tcp": TCP, "udp": UDP, "icmpv6": ICMPV6}


def prefix_lists(responses: Responses) -> PrefixLists:
    """Return the addresses of each prefix list whose entries were read."""
    listed = (item for item in responses.items_of("PrefixLists") if item.get("Cidrs") is not None)
    return {item["PrefixListId"]: list(map(parse_cidr, item["Cidrs"])) for item in listed}


def acl(item: Item) -> NetworkAcl:
    """Return a network ACL with its rules in the order in which AWS tries them."""
    rules: dict[bool, list[AclRule]] = {False: [], True: []}
    for entry in sorted(item["Entries"], key=lambda entry: int(entry["RuleNumber"])):
        protocols = _protocols(entry["Protocol"])
        if protocols[0] in (ICMP, ICMPV6):
            icmp = entry.get("IcmpTypeCode") or {}
            ports = _ports(protocols, icmp.get("Type"), icmp.get("Code"))
        else:
            given = entry.get("PortRange") or {}
            ports = _ports(protocols, given.get("From"), given.get("To"))
        peers = parse_cidr(entry.get("CidrBlock") or entry["Ipv6CidrBlock"])
        rule = AclRule(int(entry["RuleNumber"]), entry["RuleAction"].lower() == "allow", peers, protocols, ports)
        rules[entry["Egress"]].append(rule)
    return NetworkAcl(str(item["NetworkAclId"]), rules[False], rules[True])


def groups(responses: Responses, lists: PrefixLists) -> dict[str, SecurityGroupModel]:
    """Return the security groups by ID."""
    found = (
        SecurityGroupModel(
            str(item["GroupId"]),
            str(item.get("GroupName") or item["GroupId"]),
            str(item.get("VpcId")),
            list(_rules(item["IpPermissions"], lists)),
            list(_rules(item.get("IpPermissionsEgress") or (), lists)),
        )
        for item in responses.items_of("SecurityGroups")
    )
    return {group.id: group for group in found}


def _rules(permissions: Sequence[Item], lists: PrefixLists) -> Iterator[SecurityGroupRule]:
    """Yield one rule for each peer of each permission."""
    for permission in permissions:
        protocols = _protocols(permission["IpProtocol"])
        ports = _ports(protocols, permission.get("FromPort"), permission.get("ToPort"))
        for entry in (*(permission.get("IpRanges") or ()), *(permission.get("Ipv6Ranges") or ())):
            cidr = entry.get("CidrIp") or entry["CidrIpv6"]
            yield SecurityGroupRule(protocols, ports, cidr, Ranges((parse_cidr(cidr),)))
        for entry in permission.get("PrefixListIds") or ():
            name = str(entry["PrefixListId"])
            yield SecurityGroupRule(protocols, ports, name, Ranges.of(lists[name]) if name in lists else None)
        for entry in permission.get("UserIdGroupPairs") or ():
            yield SecurityGroupRule(protocols, ports, str(entry["GroupId"]), Ranges())


def _protocols(given: object) -> Span:
    text = str(given).lower()
    if text in ("-1", "all"):
        return ALL_PROTOCOLS
    number = _PROTOCOLS.get(text) or int(text)
    return number, number


def _ports(protocols: Span, first: int | None, last: int | None) -> Span:
    """Return a rule's span of ports. For ICMP, `first` is the type and `last` is the code.

    AWS ignores the ports of a rule that is for all protocols, or for any but TCP, UDP and ICMP.
    """
    if first is None or int(first) < 0 or protocols[0] not in _PROTOCOLS.values():
        return ALL_PORTS
    first, last = int(first), -1 if last is None else int(last)
    if protocols[0] in (TCP, UDP):
        return first, last if last >= 0 else ALL_PORTS[1]
    return (256 * first, 256 * first + 255) if last < 0 else (256 * first + last,) * 2
