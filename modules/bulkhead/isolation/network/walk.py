"""The packet walk, which follows a set of packets to every place where some of them end, and their replies back.

One leg of the walk goes like this:

1. The router splits the set by destination, into one path for each way that the routes lead.
2. On each path, the packets pass the sender's security groups, the path's hops, and the receiver's security groups.
3. If the receiver is a NAT gateway, a load balancer or a PrivateLink endpoint, it rewrites them and a new leg starts.
4. The replies to whatever arrives are routed back. They meet network ACLs, which are stateless, but no security group.

The set only ever splits and shrinks, and each part that ends is yielded as an `Outcome`. So the cost grows with the
number of distinct rules, and not with the number of packets.
"""

from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial

from bulkhead.estate.network import Interface, NetworkModel, Subnet
from bulkhead.estate.ranges import INTERNET, IPV4, IPV6, Ranges
from bulkhead.isolation.network import relays
from bulkhead.isolation.network.hops import FixedHop, Hop, Layer, SecurityGroupHop, stop
from bulkhead.isolation.network.outcomes import Fate, Leg, PacketOutcome, sift
from bulkhead.isolation.network.packets import EVERYTHING, NOTHING, PacketField, Packets, box
from bulkhead.isolation.network.routing import PathEnd, RoutePath, Router

_MAX_LEGS = 8
_IPV6 = Ranges((IPV6,))


@dataclass(frozen=True, slots=True)
class _Sender:
    """The interface that sends one leg. `depth` counts the legs before it, so that a loop ends."""

    interface: Interface
    depth: int = 0
    keeps_client: bool = False
    ignored: frozenset[str] = frozenset()


class Walker:
    """A walker of packets over one network, to the interfaces that are `present`.

    A `thorough` walk also reports what is dropped, takes account of the health of load balancers' targets, and follows
    packets that leave for the internet back in to the estate's own public addresses. `verify` needs none of that, and
    is much faster without it.
    """

    def __init__(self, network: NetworkModel, present: Iterable[Interface], *, thorough: bool) -> None:
        self._network, self._thorough = network, thorough
        self.router, self.relays = Router(network), relays.Relays(network, uses_health=thorough)
        self._groups, self._may_pass = cache(partial(SecurityGroupHop, network.groups)), cache(_may_pass)
        self._admission = cache(self.relays.admission)
        self._present: dict[Subnet, list[Interface]] = defaultdict(list)
        for interface in present:
            self._present[interface.subnet].append(interface)

    def send(
        self, start: Interface, packets: Packets, ignored: frozenset[str] = frozenset()
    ) -> Iterator[PacketOutcome]:
        """Send packets from an interface, and yield what becomes of each part of them.

        What a transit gateway would deliver straight to one of the `ignored` VPCs is not followed.
        """
        return self._leg(_Sender(start, ignored=ignored), packets)

    def from_internet(self, packets: Packets, depth: int = 0) -> Iterator[PacketOutcome]:
        """Send packets from the internet to the estate's public addresses, and yield what becomes of them."""
        for end, public, own in self._public_addresses():
            if taken := packets.where(PacketField.DESTINATION, public):
                packets -= taken
                translated = taken if own is public else taken.rewritten(PacketField.DESTINATION, own)
                for outcome in self.enter(end, translated, depth):
                    yield outcome.after((), taken, () if own is public else (PacketField.DESTINATION,))
        yield from self._sift(packets, [stop(Layer.ROUTING, "internet", "no interface has this as a public address")])

    def enter(self, end: Interface, packets: Packets, depth: int = 0) -> Iterator[PacketOutcome]:
        """Send packets from the internet to one interface. They are already addressed to its private address."""
        hops = (*self.router.entrance(end.subnet), *self._inbound_hops(end, ()))
        kept = yield from self._sift(packets, hops)
        for outcome in self._arrive(end, kept, hops, depth):
            yield from self._reply(outcome, end.subnet, None)

    def _public_addresses(self) -> Iterator[tuple[Interface, Ranges, Ranges]]:
        """Yield each interface that has a public address, with that address and the private one behind it."""
        for host in (interface for present in self._present.values() for interface in present):
            for own, public in host.public.items():
                yield host, Ranges(((public, public),)), Ranges(((own, own),))
            if both := host.addresses & _IPV6:
                yield host, both, both

    def _leg(self, sender: _Sender, packets: Packets) -> Iterator[PacketOutcome]:
        """Route packets from a sender, and follow each path that some of them take."""
        start = sender.interface
        if sender.depth > _MAX_LEGS:
            yield from self._sift(packets, [stop(Layer.ROUTING, start.resource, "the routes form a loop")])
            return
        for bounds in packets.values(PacketField.DESTINATION):
            for path in self.router.paths(start.subnet, bounds, False, sender.ignored):
                within = Packets((box(path.destinations),)) if self._thorough else self._may_pass(path)
                if within and (part := packets & within):
                    yield from (self._into_subnet if path.end is PathEnd.SUBNET else self._out_of_vpc)(
                        sender, path, part
                    )

    def _into_subnet(self, sender: _Sender, path: RoutePath, packets: Packets) -> Iterator[PacketOutcome]:
        """Deliver packets to each interface in the path's last subnet, and send the replies back."""
        start, unclaimed = sender.interface, packets if self._thorough else NOTHING
        assert path.subnet
        for end in self._present[path.subnet]:
            if part := packets.where(PacketField.DESTINATION, end.addresses):
                unclaimed -= part
                hops = (
                    *self._outbound_hops(start, (end.groups or ()) if path.names_groups else ()),
                    *path.hops,
                    *self._inbound_hops(end, (start.groups or ()) if path.shows_groups else ()),
                )
                kept = yield from self._sift(part, hops, path)
                for outcome in self._arrive(end, kept, hops, sender.depth):
                    yield from self._reply(outcome, end.subnet, sender)
        if unclaimed:
            nobody = stop(Layer.NO_SUCH_HOST, path.subnet.id, "no interface has this address")
            yield from self._sift(unclaimed, [*self._outbound_hops(start, ()), *path.hops, nobody], path)

    def _out_of_vpc(self, sender: _Sender, path: RoutePath, packets: Packets) -> Iterator[PacketOutcome]:
        """Follow a path that ends at a NAT gateway, the internet or an AWS service, or at a hop that stops it."""
        start = sender.interface
        hops = [*self._outbound_hops(start, ()), *path.hops]
        if path.end is PathEnd.NAT and (nat := self._network.nat_gateways[path.target]):
            hops.append(relays.translation(nat))
            if kept := (yield from self._sift(packets, hops, path)):
                for outcome in self._relay(nat, [relays.through_nat(nat, kept)], hops, sender.depth):
                    yield from self._reply(outcome, nat.subnet, sender)
            return
        if path.end is PathEnd.INTERNET:
            own = Ranges.of((private, private) for private in start.public) | _IPV6
            public = EVERYTHING if start.gets_public_address else EVERYTHING.where(PacketField.SOURCE, own)
            refusal = "the sender has no public address"
            hops.append(FixedHop(Layer.ROUTING, path.target, "goes out to the internet", public, refusal=refusal))
        if kept := (yield from self._sift(packets, hops, path)):  # These are for the internet or an AWS service.
            for outcome in self._beyond_gateway(sender, kept, hops, path):
                yield from outcome.with_replies([self.router.acl(start.subnet.acl, True, True)], outcome.packets)

    def _beyond_gateway(
        self, sender: _Sender, packets: Packets, hops: Sequence[Hop], path: RoutePath
    ) -> Iterator[PacketOutcome]:
        """Let the internet or an AWS service answer. In a thorough walk, packets for the estate come back in."""
        if self._thorough and path.end is PathEnd.INTERNET:
            ours = Ranges.of(part for _, public, _ in self._public_addresses() for part in public)
            if returning := packets.where(PacketField.DESTINATION, ours):
                packets -= returning
                outer = [(public, public) for public in sender.interface.public.values()]
                sent = returning.where(PacketField.SOURCE, _IPV6) or returning.rewritten(
                    PacketField.SOURCE, outer or INTERNET.within(IPV4)
                )
                for outcome in self.from_internet(sent, sender.depth + 1):
                    yield outcome.after(hops, returning, (PacketField.SOURCE,))
        if packets:
            yield PacketOutcome(Fate.ANSWERED, (Leg(hops, packets),), path=path)

    def _arrive(self, end: Interface, packets: Packets, hops: Sequence[Hop], depth: int) -> Iterator[PacketOutcome]:
        """Yield the outcomes of packets that an interface has accepted. It passes some on, or answers them itself."""
        if packets and (onward := list(self.relays.onward(end, packets))):
            yield from self._relay(end, onward, hops, depth)
            packets -= Packets.of(piece for leg in onward for piece in leg.taken.boxes)
        if packets:
            yield PacketOutcome(Fate.ANSWERED, (Leg(hops, packets),), end)

    def _relay(
        self, relay: Interface, onward: Sequence[relays.OnwardLeg], hops: Sequence[Hop], depth: int
    ) -> Iterator[PacketOutcome]:
        """Follow each leg on which a relay passes packets on, and put the leg that led to the relay before it."""
        yield PacketOutcome(
            Fate.RELAYED, (Leg(hops, Packets.of(piece for leg in onward for piece in leg.taken.boxes)),), relay
        )
        for leg in onward:
            sender = _Sender(leg.sender, depth + 1, leg.keeps_client)
            outcomes = (
                self._hand_over(leg.straight_to, leg.packets, depth + 1)
                if leg.straight_to
                else self._leg(sender, leg.packets)
            )
            yield from (outcome.after((*hops, leg.hop), leg.taken, leg.rewritten) for outcome in outcomes)

    def _hand_over(self, end: Interface, packets: Packets, depth: int) -> Iterator[PacketOutcome]:
        """Deliver packets to a load balancer's node over PrivateLink, which needs no route."""
        hops = self._inbound_hops(end, ())
        kept = yield from self._sift(packets, hops)
        yield from self._arrive(end, kept, hops, depth)

    def _reply(self, outcome: PacketOutcome, origin: Subnet, sender: _Sender | None) -> Iterator[PacketOutcome]:
        """Send the replies back over the outcome's first leg: to the sender or, if there is none, to the internet."""
        if outcome.fate is not Fate.ANSWERED:
            yield outcome
            return
        keeps_client = sender is not None and sender.keeps_client
        # Where a load balancer kept the client's address, AWS still brings the reply back to the load balancer.
        sources = (
            sender.interface.addresses.spans[:1]
            if sender and keeps_client
            else outcome.packets.values(PacketField.SOURCE)
        )
        for bounds in sources:
            for path in self.router.paths(origin, bounds, True):
                hops = path.hops
                if sender:
                    home = path.end is PathEnd.SUBNET and path.subnet is sender.interface.subnet
                else:
                    home = path.end is PathEnd.INTERNET and path.target.startswith("igw")
                if not home and path.end not in (PathEnd.NOWHERE, PathEnd.ELSEWHERE):
                    hops += (stop(Layer.ROUTING, path.target, "this is not the way back to the sender"),)
                part = (
                    outcome.packets
                    if keeps_client
                    else outcome.packets.where(PacketField.SOURCE, Ranges((path.destinations,)))
                )
                yield from outcome.with_replies(hops, part)

    def _sift(
        self, packets: Packets, hops: Sequence[Hop], path: RoutePath | None = None
    ) -> Generator[PacketOutcome, None, Packets]:
        return sift(packets, hops, path, losses=self._thorough)

    def _outbound_hops(self, start: Interface, peers: tuple[str, ...]) -> Sequence[Hop]:
        return () if start.groups is None else (self._groups(start.groups, peers, False),)

    def _inbound_hops(self, end: Interface, peers: tuple[str, ...]) -> Sequence[Hop]:
        own = () if end.groups is None else (self._groups(end.groups, peers, True),)
        return (*own, *self._admission(end))


def _may_pass(path: RoutePath) -> Packets:
    """Return the packets that may get to the end of a path, or be left in doubt on it.

    This is the same for every sender, so it is cached, and lets a fast walk skip closed paths at once.
    """
    packets, doubted = Packets((box(path.destinations),)), NOTHING
    for hop in path.hops:
        if hop.passes is not EVERYTHING:
            packets, doubted = packets & hop.passes, doubted | (packets & hop.doubted)
    return packets | doubted
