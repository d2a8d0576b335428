"""The hops that a packet meets on its way, such as a security group, a network ACL or a route.

Each hop knows the set of packets that it lets through, and can explain its decision for any one packet.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol

from bulkhead.estate.network import ALL_PORTS, ICMP, ICMPV6, AclRule, NetworkAcl, SecurityGroupModel, SecurityGroupRule
from bulkhead.estate.ranges import ALL_ADDRESSES, Span, format_span
from bulkhead.isolation.network.packets import EVERYTHING, NOTHING, Box, Packet, Packets, box, box_contains
from bulkhead.isolation.steps import EvidenceStep

_ECHO_REPLIES = {ICMP: 0, ICMPV6: 129 * 256}
_CLOSING_RULE = 32767  # AWS ends every network ACL with a rule of this number, which denies everything.


class Layer(StrEnum):
    """The kinds of hop. Their values name the layers in evidence and in the JSON."""

    HOST = "host"
    GROUP = "security_group"
    ACL = "network_acl"
    ROUTING = "routing"
    NAT = "nat_gateway"
    BALANCER = "load_balancer"
    NO_SUCH_HOST = "no_such_host"


class Hop(Protocol):
    """Something that a packet meets.

    Its sets always describe requests, even if it is on the way back: there, they are the requests whose replies pass.
    """

    @property
    def passes(self) -> Packets:
        """Return the packets that certainly get through."""

    @property
    def doubted(self) -> Packets:
        """Return the packets that may or may not get through, unless they are in `passes`."""

    def explain(self, packet: Packet) -> EvidenceStep:
        """Return what happens to the packet here, and why."""


@dataclass(frozen=True, slots=True)
class FixedHop:
    """A hop with a fixed explanation: `detail`, or `refusal` for a packet that it stops, if that is given."""

    layer: Layer
    id: str
    detail: str
    passes: Packets = EVERYTHING
    doubted: Packets = NOTHING
    refusal: str = ""

    def explain(self, packet: Packet) -> EvidenceStep:
        return EvidenceStep(
            self.layer, self.id, self.refusal if self.refusal and packet not in self.passes else self.detail
        )


def stop(layer: Layer, thing: str, why: str) -> FixedHop:
    """Return a hop that drops every packet."""
    return FixedHop(layer, thing, why, NOTHING)


def doubt(layer: Layer, thing: str, why: str) -> FixedHop:
    """Return a hop past which the fate of every packet is unknown."""
    return FixedHop(layer, thing, why, NOTHING, EVERYTHING)


class AclHop:
    """A network ACL in one direction. It is stateless, and the first rule that matches decides.

    With `reply`, the rules are applied to replies, whose addresses and ports are the request's swapped. The reply to
    any ICMP message is taken to be an echo reply.
    """

    doubted = NOTHING

    def __init__(self, acl: NetworkAcl, *, inbound: bool, reply: bool) -> None:
        self._acl, self._direction = acl, "inbound" if inbound else "outbound"
        self._rules: list[tuple[AclRule, Box]] = []
        for rule in acl.inbound if inbound else acl.outbound:
            ends = (rule.peers, ALL_ADDRESSES) if inbound == reply else (ALL_ADDRESSES, rule.peers)
            echo = _ECHO_REPLIES.get(rule.protocols[0])
            if not reply:
                self._rules.append((rule, box(*ends, rule.protocols, rule.ports)))
            elif echo is None or rule.ports[0] <= echo <= rule.ports[1]:
                self._rules.append(
                    (rule, box(*ends, rule.protocols, source_port=rule.ports if echo is None else ALL_PORTS))
                )
        self.passes = denied = NOTHING
        for rule, matched in self._rules:
            if rule.allows:
                self.passes |= Packets((matched,)) - denied
            else:
                denied |= Packets((matched,))

    def explain(self, packet: Packet) -> EvidenceStep:
        rule = next((rule for rule, matched in self._rules if box_contains(matched, packet)), None)
        if self._acl.assumed:
            detail = "no ACL was read for this subnet, so AWS's default is assumed, which allows everything"
        elif rule is None or rule.number >= _CLOSING_RULE:
            detail = f"no {self._direction} rule allows it"
        else:
            verb = "allows" if rule.allows else "denies"
            detail = f"{self._direction} rule {rule.number} {verb} {_traffic(rule.protocols, rule.ports)}"
            detail += f" {'from' if self._direction == 'inbound' else 'to'} {format_span(rule.peers)}"
        return EvidenceStep(Layer.ACL, self._acl.id, detail)


class SecurityGroupHop:
    """The security groups of one interface, in one direction. They are stateful, so no reply meets them."""

    def __init__(
        self, groups: Mapping[str, SecurityGroupModel], ids: Sequence[str], peers: Sequence[str], inbound: bool
    ) -> None:
        """Gather the rules of the groups `ids`. `peers` are the other end's groups, if a rule here can name them."""
        self._ids, self._direction = ids, ("inbound", "from") if inbound else ("outbound", "to")
        self._rules: list[tuple[SecurityGroupModel, SecurityGroupRule, Box]] = []
        self._doubts = [(group_id, "this group was not read", box()) for group_id in ids if group_id not in groups]
        named = frozenset(peers)
        for group in (groups[group_id] for group_id in ids if group_id in groups):
            for rule in group.inbound if inbound else group.outbound:
                if rule.addresses is None:
                    anywhere = box(protocol=rule.protocols, port=rule.ports)
                    self._doubts.append((group.id, f"the prefix list {rule.peer} was not read", anywhere))
                for part in [ALL_ADDRESSES] if rule.peer in named else rule.addresses or ():
                    ends = (ALL_ADDRESSES, part) if inbound else (part, ALL_ADDRESSES)
                    self._rules.append((group, rule, box(*ends, rule.protocols, rule.ports)))
        self.passes = Packets.of(matched for _, _, matched in self._rules)
        self.doubted = Packets.of(matched for _, _, matched in self._doubts)

    def explain(self, packet: Packet) -> EvidenceStep:
        for group, rule, matched in self._rules:
            if box_contains(matched, packet):
                traffic = _traffic(rule.protocols, rule.ports)
                return EvidenceStep(
                    Layer.GROUP, group.id, f"{group.name} allows {traffic} {self._direction[1]} {rule.peer}"
                )
        for group_id, why, matched in self._doubts:
            if box_contains(matched, packet):
                return EvidenceStep(Layer.GROUP, group_id, why)
        return EvidenceStep(Layer.GROUP, ", ".join(self._ids), f"no {self._direction[0]} rule allows it")


def _traffic(protocols: Span, ports: Span) -> str:
    return ", ".join(Packets((box(protocol=protocols, port=ports),)).services())
