"""The interfaces that pass on what they receive: NAT gateways, load balancers and PrivateLink endpoints.

Each rewrites some fields of a packet, and sends it on as a new leg of its journey.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from bulkhead.estate.network import ICMP, TCP, UDP, BalancerTarget, Interface, InterfaceKind, Listener, NetworkModel
from bulkhead.estate.ranges import IPV4, IPV6, Ranges, parse_address
from bulkhead.isolation.network.hops import FixedHop, Hop, Layer, doubt, stop
from bulkhead.isolation.network.packets import EPHEMERAL, PacketField, Packets, box

_IPV4 = Ranges((IPV4,))


@dataclass(frozen=True, slots=True)
class OnwardLeg:
    """The next leg of a journey. The relay receives `taken`, and `sender` sends them on as `packets`."""

    taken: Packets
    hop: Hop
    packets: Packets
    rewritten: Sequence[PacketField]
    sender: Interface
    keeps_client: bool = False
    """If this is true, the packets keep the client's address, and AWS brings the replies back to the sender."""
    straight_to: Interface | None = None
    """PrivateLink delivers the packets to this interface with no route, and past the network ACL."""


def translation(nat: Interface) -> Hop:
    """Return the hop at which a NAT gateway accepts packets."""
    known = Packets.of(box(IPV4, protocol=(protocol, protocol)) for protocol in (ICMP, TCP, UDP))
    refusal = "it takes only TCP, UDP and ICMP, and Bulkhead does not model NAT64"
    return FixedHop(Layer.NAT, nat.resource, "takes it", known, Packets((box(IPV6),)), refusal)


def through_nat(nat: Interface, packets: Packets) -> OnwardLeg:
    """Return the leg on which a NAT gateway sends packets on, from its own address and any ephemeral port."""
    own = nat.addresses & _IPV4
    sent = packets.rewritten(PacketField.SOURCE, own).rewritten(PacketField.SOURCE_PORT, [EPHEMERAL])
    hop = FixedHop(Layer.NAT, nat.resource, f"sends it on from {own}")
    return OnwardLeg(packets, hop, sent, (PacketField.SOURCE, PacketField.SOURCE_PORT), nat)


class Relays:
    """The load balancers and PrivateLink endpoints of a network.

    Without `uses_health`, every target counts, since one that is unhealthy today may be healthy tomorrow.
    """

    def __init__(self, network: NetworkModel, *, uses_health: bool) -> None:
        self._network, self._uses_health = network, uses_health
        self._by_resource: dict[str, list[Interface]] = defaultdict(list)
        for interface in network.interfaces:
            self._by_resource[interface.resource].append(interface)

    def admission(self, end: Interface) -> list[Hop]:
        """Return the hops that a packet must still pass at an interface, once its security groups have let it in."""
        if not end.running:
            return [stop(Layer.NO_SUCH_HOST, end.resource, "the instance is not running")]
        if end.kind is InterfaceKind.NAT:
            return [stop(Layer.NAT, end.resource, "a NAT gateway takes no connection to itself")]
        if end.balancer is None:
            return []
        if end.balancer.listeners is None:
            return [doubt(Layer.BALANCER, end.name, "its listeners or its targets were not read")]
        listeners = end.balancer.listeners
        # With no target, an ALB answers by itself.
        served = [listener for listener in listeners if end.balancer.application or self._targets(end, listener)]
        return [
            FixedHop(
                Layer.BALANCER,
                end.name,
                "listens on this port",
                _listened_for(listeners),
                refusal="no listener has this port",
            ),
            FixedHop(
                Layer.BALANCER, end.name, "serves it", _listened_for(served), refusal="it has no target to send it to"
            ),
        ]

    def onward(self, end: Interface, packets: Packets) -> Iterator[OnwardLeg]:
        """Yield the legs on which an interface passes packets on. An ordinary host yields none."""
        for listener in (end.balancer.listeners or ()) if end.balancer else ():
            if taken := packets & _listened_for([listener]):
                for target, addresses in self._targets(end, listener):
                    yield _to_target(end, taken, target, addresses)
        if end.kind is InterfaceKind.ENDPOINT:
            for node in self.behind(end):
                sent = packets.rewritten(PacketField.DESTINATION, node.addresses & _IPV4)
                hop = FixedHop(Layer.ROUTING, end.resource, f"PrivateLink carries it to {node.name}")
                yield OnwardLeg(
                    packets, hop, sent, (PacketField.DESTINATION,), end, straight_to=_over_privatelink(node)
                )

    def behind(self, endpoint: Interface) -> list[Interface]:
        """Return the nodes of the load balancers behind an endpoint, if its service is one of the estate's own."""
        service = self._network.endpoints[endpoint.resource].service
        return [node for arn in self._network.endpoint_services.get(service, ()) for node in self._by_resource[arn]]

    def leads_out_of_vpc(self, interface: Interface) -> bool:
        """Return whether what is addressed to an interface may be passed on to another VPC."""
        if interface.kind is InterfaceKind.ENDPOINT:
            return bool(self.behind(interface))
        if not interface.balancer:
            return False
        if (listeners := interface.balancer.listeners) is None:
            return True
        targets = (addresses for listener in listeners for _, addresses in self._targets(interface, listener))
        return any(addresses - interface.subnet.vpc.addresses for addresses in targets)

    def _targets(self, node: Interface, listener: Listener) -> list[tuple[BalancerTarget, Ranges]]:
        """Return the healthy targets that this node may use. If none is healthy, a load balancer tries them all."""
        usable = []
        for target in listener.targets:
            # An instance receives on its first interface, and a load balancer or a service on all of its own.
            named = self._by_resource.get(target.id, [])
            places = [
                (interface.addresses, interface.subnet.zone)
                for interface in named
                if interface.balancer or interface.derived or interface is named[0]
            ]
            if own := _as_address(target.id):
                zones = (subnet.zone for subnet in node.subnet.vpc.subnets if subnet.addresses & own)
                places = [(own, next(zones, node.subnet.zone))]
            usable += [
                (target, addresses) for addresses, zone in places if target.cross_zone or zone == node.subnet.zone
            ]
        if not self._uses_health:
            return usable
        usable = [candidate for candidate in usable if candidate[0].health not in ("unused", "draining")]
        return [candidate for candidate in usable if candidate[0].health == "healthy"] or usable


def _over_privatelink(node: Interface) -> Interface:
    """Return a load balancer's node as it behaves for traffic that comes over PrivateLink.

    Its targets then see the load balancer's address, and it may be set to let this traffic past its security groups.
    """
    assert node.balancer
    listeners = node.balancer.listeners and [
        replace(listener, targets=[replace(target, keeps_client=False) for target in listener.targets])
        for listener in node.balancer.listeners
    ]
    groups = node.groups if node.balancer.filters_privatelink else None
    return replace(node, groups=groups, balancer=replace(node.balancer, listeners=listeners))


def _as_address(text: str) -> Ranges:
    try:
        return Ranges(((parse_address(text),) * 2,))
    except ValueError:  # The target is an instance, a load balancer, or something that is gone.
        return Ranges()


def _listened_for(listeners: Sequence[Listener]) -> Packets:
    return Packets.of(
        box(protocol=(protocol, protocol), port=(listener.port,) * 2)
        for listener in listeners
        for protocol in listener.protocols
    )


def _to_target(node: Interface, taken: Packets, target: BalancerTarget, addresses: Ranges) -> OnwardLeg:
    """Return the leg from a load balancer's node to one target."""
    family = _IPV4 if addresses & _IPV4 else Ranges((IPV6,))
    sent = taken.rewritten(PacketField.DESTINATION, addresses & family).rewritten(
        PacketField.PORT, [(target.port, target.port)]
    )
    hop = FixedHop(Layer.BALANCER, node.name, f"forwards it to {target.id} port {target.port}")
    onward = OnwardLeg(taken, hop, sent, (PacketField.DESTINATION, PacketField.PORT), node, keeps_client=True)
    if target.keeps_client and taken.values(PacketField.SOURCE) & family:
        return onward
    sent = sent.rewritten(PacketField.SOURCE, node.addresses & family).rewritten(PacketField.SOURCE_PORT, [EPHEMERAL])
    return replace(
        onward,
        packets=sent,
        rewritten=(*onward.rewritten, PacketField.SOURCE, PacketField.SOURCE_PORT),
        keeps_client=False,
    )
