"""Network ACLs, security groups and gateways, as nftables chains.

`accept` ends only its own base chain, so a packet must get through each base chain in turn.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from bulkhead.estate.network import (
    ALL_PORTS,
    ALL_PROTOCOLS,
    ICMP,
    TCP,
    UDP,
    AclRule,
    Interface,
    InterfaceKind,
    NetworkModel,
    Subnet,
)
from bulkhead.estate.placement import ipv4, running_interfaces
from bulkhead.estate.ranges import IPV4, Ranges, Span, format_address, format_span
from bulkhead.sandbox.network.plan import VpcRouter, link_name

_ACCEPT_TRACKED = "ct state established,related accept"


class _Direction(NamedTuple):
    """The words of nftables for one direction of traffic, as seen from a subnet or an interface."""

    inbound: bool
    name: str
    own_link: str
    far_link: str
    far_address: str


_OUTBOUND = _Direction(inbound=False, name="out", own_link="iifname", far_link="oifname", far_address="ip daddr")
_INBOUND = _Direction(inbound=True, name="in", own_link="oifname", far_link="iifname", far_address="ip saddr")


def for_router(router: VpcRouter, network: NetworkModel) -> str:
    """Return the chains of a VPC's router, which enforces all of the VPC's ACLs and security groups."""
    chains = [
        # Priority -300 comes before connection tracking.
        _base_chain("translate_in", "prerouting", -300, _gateway_translation(router, inbound=True)),
        _base_chain("translate_out", "postrouting", 300, _gateway_translation(router, inbound=False)),
        _base_chain("own_services", "input", 0, _own_service_rules(router)),
        _base_chain("addresses", "forward", 0, _address_checks(router)),
    ]
    for direction in (_OUTBOUND, _INBOUND):
        chains += [*_acl_chains(router, direction), *_group_chains(router, network, direction)]
    return "\n".join(chains)


def for_nat_gateway(nat: Interface) -> str:
    """Return the chains of a NAT gateway, which translates TCP, UDP and ICMP, and answers nothing itself."""
    address = format_address(ipv4(nat)[0])
    translation = [f"meta l4proto {{ tcp, udp }} snat to {address}:1024-65535", f"snat to {address}"]
    filters = ["ct state invalid drop", "meta l4proto != { tcp, udp, icmp } drop"]
    return "\n".join(
        [
            _base_chain("itself", "input", 0, ["drop"]),
            _base_chain("through", "forward", 0, filters),
            _chain("translate", ["type nat hook postrouting priority 100", *translation]),
        ]
    )


def _gateway_translation(router: VpcRouter, *, inbound: bool) -> Iterator[str]:
    """Yield the rules of an internet gateway, which swaps private and public addresses and keeps no state."""
    if router.internet_gateway:
        link, field = ("iifname", "ip daddr") if inbound else ("oifname", "ip saddr")
        link += f' "{link_name(router.internet_gateway)}"'
        pairs = (map(format_address, pair[::-1] if inbound else pair) for pair in router.public_addresses.items())
        if swaps := _set(" : ".join(pair) for pair in pairs):
            yield f"{link} {field} set {field} map {swaps} accept"
        yield f"{link} drop"


def _own_service_rules(router: VpcRouter) -> Iterator[str]:
    """Yield the rule that keeps DNS and credentials for the VPC's own interfaces. No ACL or group applies to them."""
    senders = (
        f"{_link(interface)} . {format_address(address)}"
        for interface in router.interfaces
        for address in ipv4(interface)
    )
    yield f"iifname . ip saddr != {_set(senders)} drop"


def _address_checks(router: VpcRouter) -> Iterator[str]:
    """Yield EC2's source and destination check, and the rule that a peer sends only from its own range."""
    for interface in router.interfaces:
        if not (interface.forwards or interface.kind is InterfaceKind.NAT):
            yield f"iifname {_link(interface)} ip saddr != {_addresses(interface.addresses)} drop"
            yield f"oifname {_link(interface)} ip daddr != {_addresses(interface.addresses)} drop"
    for peering, peer in router.peerings.items():
        yield f'iifname "{link_name(peering)}" ip saddr != {_addresses(peer.addresses)} drop'


def _acl_chains(router: VpcRouter, direction: _Direction) -> Iterator[str]:
    """Yield the network ACLs, which keep no state and apply only to packets that cross a subnet's edge."""
    links: dict[Subnet, list[str]] = defaultdict(list)
    for interface in router.interfaces:
        links[interface.subnet].append(_link(interface))
    for acl in {subnet.acl.id: subnet.acl for subnet in links}.values():
        rules = _acl_rules(acl.inbound if direction.inbound else acl.outbound, direction)
        yield _chain(_chain_name(acl.id, direction), [*rules, "drop"])
    crossings = (
        f"{direction.own_link} {_set(inside)} {direction.far_link} != {_set(inside)} "
        f"goto {_chain_name(subnet.acl.id, direction)}"
        for subnet, inside in links.items()
    )
    yield _base_chain(f"acls_{direction.name}", "forward", 1, crossings)


def _acl_rules(rules: Sequence[AclRule], direction: _Direction) -> Iterator[str]:
    for rule in rules:
        peers, traffic = _addresses(Ranges((rule.peers,))), _traffic_match(rule.protocols, rule.ports)
        if peers and traffic is not None:
            yield f"{direction.far_address} {peers} {traffic} {'accept' if rule.allows else 'drop'}"


def _group_chains(router: VpcRouter, network: NetworkModel, direction: _Direction) -> Iterator[str]:
    """Yield the security groups, which keep state and so apply only to the first packet of a connection."""
    members = _group_members(router, network)
    used = {group_id for interface in router.interfaces for group_id in interface.groups or ()} & network.groups.keys()
    for group in (network.groups[group_id] for group_id in sorted(used)):
        rules = []
        for rule in group.inbound if direction.inbound else group.outbound:
            if (traffic := _traffic_match(rule.protocols, rule.ports)) is None:
                continue
            if rule.peer in members:
                peers = _set(members[rule.peer])
                rules.append(f"{direction.far_link} . {direction.far_address} {peers} {traffic} accept")
            elif peers := _addresses(rule.addresses or Ranges()):
                rules.append(f"{direction.far_address} {peers} {traffic} accept")
        yield _chain(_chain_name(group.id, direction), rules)
    dispatch = (rule for interface in router.interfaces for rule in _interface_rules(interface, used, direction))
    yield _base_chain(f"groups_{direction.name}", "forward", 2, [_ACCEPT_TRACKED, *dispatch])


def _interface_rules(interface: Interface, known_groups: set[str], direction: _Direction) -> Iterator[str]:
    """Yield the rules that try an interface's groups in turn. A load balancer also drops what no listener takes."""
    link = f"{direction.own_link} {_link(interface)}"
    if interface.balancer and direction.inbound:
        listeners = (listener for listener in interface.balancer.listeners or () if 0 < listener.port <= ALL_PORTS[1])
        ports = _set(f"{protocol} . {listener.port}" for listener in listeners for protocol in listener.protocols)
        yield f"{link} meta l4proto . th dport != {ports} drop" if ports else f"{link} drop"
    if interface.groups is not None:
        yield from (
            f"{link} jump {_chain_name(group, direction)}" for group in interface.groups if group in known_groups
        )
        yield f"{link} drop"


def _group_members(router: VpcRouter, network: NetworkModel) -> dict[str, list[str]]:
    """Return the links and addresses that a rule matches when it names each group.

    Such a rule matches members in the VPC and in its peers, but not those behind a gateway or in another region.
    """
    peering_links: dict[str, list[str]] = defaultdict(list)
    for peering, peer in router.peerings.items():
        if peer.region == router.vpc.region:
            peering_links[peer.id].append(f'"{link_name(peering)}"')
    members: dict[str, list[str]] = defaultdict(list)
    for interface in running_interfaces(network):
        links = [_link(interface)] if interface.subnet.vpc is router.vpc else peering_links[interface.subnet.vpc.id]
        for group in (interface.groups or ()) if links else ():
            members[group] += [f"{link} . {format_address(address)}" for link in links for address in ipv4(interface)]
    return members


def _traffic_match(protocols: Span, ports: Span) -> str | None:
    """Return the match for a rule's protocol and ports.

    Return None for numbers that no packet has. moto accepts those, though AWS would not.
    """
    if protocols == ALL_PROTOCOLS:
        return ""
    protocol, first, last = protocols[0], ports[0], min(ports[1], ALL_PORTS[1])
    if not 0 <= protocol <= ALL_PROTOCOLS[1] or first > last:
        return None
    if ports == ALL_PORTS or protocol not in (ICMP, TCP, UDP):
        return f"meta l4proto {protocol}"
    if protocol == ICMP:
        return f"icmp type {first >> 8}" + (f" icmp code {first & 255}" if first == last else "")
    return f"{'tcp' if protocol == TCP else 'udp'} dport {first}" + (f"-{last}" if last > first else "")


def _link(interface: Interface) -> str:
    return f'"{link_name(interface.id)}"'


def _addresses(ranges: Ranges) -> str:
    return _set(map(format_span, ranges.within(IPV4)))


def _set(items: Iterable[str]) -> str:
    """Return an nftables set, or an empty string for no items, because nftables cannot write an empty set."""
    listed = ", ".join(dict.fromkeys(items))
    return listed and f"{{ {listed} }}"


def _chain_name(resource_id: str, direction: _Direction) -> str:
    return f"{direction.name}_{re.sub('[^A-Za-z0-9-]', '_', resource_id)}"


def _base_chain(name: str, hook: str, priority: int, rules: Iterable[str]) -> str:
    return _chain(name, [f"type filter hook {hook} priority {priority}", *rules])


def _chain(name: str, lines: Iterable[str]) -> str:
    return "\n".join([f"chain {name} {{", *(f"  {line};" for line in lines), "}"])
