"""Find where route tables, peerings and gateways take each range of destinations.

Routing looks only at the destination, so it is worked out once for each subnet and range, whatever the ports are. A
path starts as the whole range. Each route table splits it by longest prefix, and each part gathers the hops that it
meets, until it comes to an end.
"""

from collections.abc import Iterator, Set
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cache

from bulkhead.estate.network import NetworkAcl, NetworkModel, Route, RouteTable, Subnet, TransitAttachment, Vpc
from bulkhead.estate.ranges import INTERNET, IPV4, IPV6, PrefixTable, Ranges, Span
from bulkhead.isolation.network.hops import AclHop, FixedHop, Hop, Layer, doubt, stop
from bulkhead.isolation.network.packets import EVERYTHING, PacketField

_ROUTING = Layer.ROUTING


class PathEnd(Enum):
    """Where a path ends."""

    SUBNET = auto()
    NAT = auto()
    INTERNET = auto()
    SERVICE = auto()
    """The path reaches an AWS service through a gateway endpoint."""
    ELSEWHERE = auto()
    """The path leaves for a network outside AWS, or for an instance that forwards. Its last hop doubts everything."""
    NOWHERE = auto()
    """The path's last hop drops every packet, or doubts it."""


@dataclass(frozen=True, slots=True, eq=False)
class RoutePath:
    """The way that one range of destinations takes from a subnet, as the hops on it."""

    destinations: Span
    reply: bool
    hops: tuple[Hop, ...] = ()
    end: PathEnd = PathEnd.NOWHERE
    subnet: Subnet | None = None
    """The path has come as far as this subnet. It is None between VPCs."""
    target: str = ""
    """This is the target of the last route that the path took."""
    names_groups: bool = True
    """If this is true, an outbound rule of the sender can name a security group of the receiver."""
    shows_groups: bool = True
    """If this is true, an inbound rule of the receiver can name a security group of the sender."""
    visited: frozenset[str] = frozenset()
    """The path has entered transit gateways through these attachments. Meeting one again means a loop."""
    ignored: frozenset[str] = frozenset()
    """The caller has no interest in what a transit gateway delivers to these VPCs, so that is not followed."""

    def then(self, *hops: Hop, end: PathEnd = PathEnd.NOWHERE) -> "RoutePath":
        """Return the path with more hops added."""
        return self.at(self.destinations, self.subnet, self.target, hops, end)

    def at(
        self, part: Span, subnet: Subnet | None, target: str, hops: tuple[Hop, ...], end: PathEnd = PathEnd.NOWHERE
    ) -> "RoutePath":
        """Return the path for a part of its destinations, moved on to a subnet and a target through more hops."""
        return RoutePath(
            part,
            self.reply,
            self.hops + hops,
            end,
            subnet,
            target,
            self.names_groups,
            self.shows_groups,
            self.visited,
            self.ignored,
        )


class Router:
    """The routing of one network. `paths` and `acl` are cached, because many senders share them."""

    def __init__(self, network: NetworkModel) -> None:
        self._network = network
        self.paths, self.acl = cache(self._paths), cache(self._acl)
        self._routes, self._subnets, self._peering_hop = (
            cache(self._index_routes),
            cache(self._index_subnets),
            cache(_peering_hop),
        )
        self._of_interest = cache(self._destinations_of_interest)
        self._attached = {
            (attachment.gateway_id, attachment.resource_id): attachment for attachment in network.attachments.values()
        }
        self._internet_gateways = {
            vpc: gateway for gateway, vpcs in network.gateways.items() if gateway.startswith("igw") for vpc in vpcs
        }

    def entrance(self, subnet: Subnet) -> list[Hop]:
        """Return the hops on the way into a subnet from the internet."""
        vpc, routes = subnet.vpc, subnet.table.routes if subnet.table else ()
        unread = (
            route.target
            for route in routes
            if route.target.startswith("igw") and route.target not in self._network.gateways
        )
        if not (gateway := self._internet_gateways.get(vpc.id) or next(unread, None)):
            return [stop(_ROUTING, vpc.id, "it has no internet gateway")]
        if vpc.edge_table and any(route.target != "local" for route in vpc.edge_table.routes):
            return [doubt(_ROUTING, vpc.edge_table.id, "it sends what comes in to an appliance")]
        return [FixedHop(_ROUTING, gateway, "comes in from the internet"), self.acl(subnet.acl, True, False)]

    def _paths(
        self, start: Subnet, destinations: Span, reply: bool, ignored: frozenset[str] = frozenset()
    ) -> list[RoutePath]:
        """Return paths that together cover `destinations`. Two overlap only where AWS chooses between them at random.

        If any VPCs are `ignored`, what a transit gateway delivers to those, or drops, is left out.
        """
        return list(self._route(RoutePath(destinations, reply, subnet=start, ignored=ignored), start, start.vpc))

    def _destinations_of_interest(self, table: RouteTable, gateway_id: str, ignored: Set[str]) -> Ranges:
        """Return the addresses that a transit gateway's table neither drops nor delivers to an ignored VPC."""
        routes, unread = self._routes(table)
        if unread:
            return Ranges((IPV4, IPV6))
        routed, delivered = [], list[Span]()
        for part, route in (*routes.split(IPV4), *routes.split(IPV6)):
            if route and not route.blackhole:
                routed.append(part)
                attachment = self._network.attachments.get((gateway_id, route.target))
                if attachment and attachment.resource_id in ignored and self._attachment_subnets(attachment):
                    delivered += self._network.vpcs[attachment.resource_id].addresses.within(part)
        return Ranges.of(routed) - Ranges.of(delivered)

    def _acl(self, acl: NetworkAcl, inbound: bool, reply: bool) -> AclHop:
        return AclHop(acl, inbound=inbound, reply=reply)

    def _index_routes(self, table: RouteTable) -> tuple[PrefixTable[Route], Route | None]:
        """Return the table's prefixes, and one of its routes whose destinations are not known, if it has any.

        A gateway endpoint's route does not count, because its destinations are only ever AWS's own.
        """
        unread = (
            route for route in table.routes if route.spans is None and route.target not in self._network.endpoints
        )
        return PrefixTable((part, route) for route in table.routes for part in route.spans or ()), next(unread, None)

    def _index_subnets(self, vpc: Vpc) -> PrefixTable[Subnet]:
        return PrefixTable((part, subnet) for subnet in vpc.subnets for part in subnet.addresses)

    def _lookup(self, path: RoutePath, table: RouteTable, own: Ranges) -> Iterator[tuple[RoutePath, bool]]:
        """Split a path by the table's routes. Yield each part with its route taken, and whether it continues.

        A route whose destinations are not known puts everything in doubt but `own`, the VPC's own addresses.
        """
        routes, unread = self._routes(table)
        for part, route in routes.split(path.destinations):
            if unread and not (part[0] in own and part[1] in own):
                hop = doubt(_ROUTING, table.id, f"it has a route for {unread.destination}, which was not read")
            elif route is None:
                hop = stop(_ROUTING, table.id, "no route matches")
            elif route.blackhole:
                hop = stop(_ROUTING, table.id, f"the route for {route.destination} is a blackhole")
            else:
                hop = FixedHop(_ROUTING, table.id, f"{route.destination} goes to {route.target}")
            yield path.at(part, path.subnet, route.target if route else "", (hop,)), bool(hop.passes)

    def _route(self, path: RoutePath, here: Subnet, origin: Vpc) -> Iterator[RoutePath]:
        """Follow the route table of the subnet `here`. `origin` is the VPC that the packets first came from."""
        if here.table is None:
            yield path.then(doubt(_ROUTING, here.id, "its route table was not read"))
            return
        for part, goes_on in self._lookup(path, here.table, here.vpc.addresses):
            if not goes_on:
                yield part
            elif part.target == "local":
                yield from self._deliver(part, here.vpc)
            else:
                yield from self._leave(part.then(self.acl(here.acl, False, path.reply)), here, origin)

    def _deliver(self, path: RoutePath, vpc: Vpc) -> Iterator[RoutePath]:
        """Take a path to the subnets of a VPC. A network ACL sees only what crosses the edge of its subnet."""
        here = path.subnet
        for part, there in self._subnets(vpc).split(path.destinations):
            if there is None:
                yield path.at(part, None, "", (stop(_ROUTING, vpc.id, "none of its subnets has this address"),))
                continue
            leaving = [self.acl(here.acl, False, path.reply)] if here and here is not there else []
            entering = [self.acl(there.acl, True, path.reply)] if here is not there else []
            yield path.at(part, there, path.target, (*leaving, *entering), PathEnd.SUBNET)

    def _leave(self, path: RoutePath, here: Subnet, origin: Vpc) -> Iterator[RoutePath]:
        """Take a path out of its VPC through the target of its route."""
        network, target, kind = self._network, path.target, path.target.partition("-")[0]
        if kind == "pcx":
            yield from self._peering(path, here.vpc)
        elif kind == "tgw":
            yield from self._into_transit(path, here)
        elif kind == "nat":
            yield self._nat(path, here)
        elif kind in ("igw", "eigw"):
            yield from self._internet(path, here.vpc, origin)
        elif target in network.endpoints and network.endpoints[target].type == "gateway":
            if origin is here.vpc and network.endpoints[target].available:
                yield path.then(FixedHop(_ROUTING, target, network.endpoints[target].service), end=PathEnd.SERVICE)
            else:
                yield path.then(stop(_ROUTING, target, "a gateway endpoint serves only its own VPC, while available"))
        elif kind in ("eni", "i"):
            yield path.then(doubt(_ROUTING, target, "its own software decides what it forwards"), end=PathEnd.ELSEWHERE)
        elif kind in ("vgw", "lgw", "cagw"):
            yield path.then(doubt(_ROUTING, target, "it leads to a network outside AWS"), end=PathEnd.ELSEWHERE)
        else:
            yield path.then(doubt(_ROUTING, target, "it was not read, or Bulkhead does not model it"))

    def _peering(self, path: RoutePath, near: Vpc) -> Iterator[RoutePath]:
        """Cross a peering. It carries only what is from one of its VPCs and for the other, so it gives no transit."""
        peering = self._network.peerings.get(path.target)
        if peering is None:
            yield path.then(doubt(_ROUTING, path.target, "this peering was not read"))
            return
        far_id = next((vpc_id for vpc_id in peering.accounts if vpc_id != near.id), near.id)
        if peering.state != "active" or near.id not in peering.accounts:
            why = f"the peering is {peering.state}" if near.id in peering.accounts else f"it does not join {near.id}"
            yield path.then(stop(_ROUTING, peering.id, why))
        elif (far := self._network.vpcs.get(far_id)) is None:
            yield path.then(doubt(_ROUTING, peering.id, f"it leads to {far_id}, which was not read"))
        else:
            for part in Ranges((path.destinations,)) - far.addresses:
                why = f"a peering carries only what is for {far.name} itself"
                yield path.at(part, None, peering.id, (stop(_ROUTING, peering.id, why),))
            if near.region != far.region:
                path = replace(path, names_groups=False, shows_groups=False)
            for part in far.addresses.within(path.destinations):
                crossing = self._peering_hop(near, peering.id, far.name, path.reply)
                yield from self._deliver(path.at(part, None, peering.id, (crossing,)), far)

    def _nat(self, path: RoutePath, here: Subnet) -> RoutePath:
        if path.target not in self._network.nat_gateways:
            return path.then(doubt(Layer.NAT, path.target, "this NAT gateway was not read"))
        if (nat := self._network.nat_gateways[path.target]) is None:
            return path.then(stop(_ROUTING, path.target, "this NAT gateway is gone"))
        if nat.subnet is here:
            return path.then(stop(_ROUTING, path.target, "the route of its own subnet leads back to it"))
        entering = self.acl(nat.subnet.acl, True, path.reply)
        return path.at(path.destinations, nat.subnet, path.target, (entering,), PathEnd.NAT)

    def _internet(self, path: RoutePath, vpc: Vpc, origin: Vpc) -> Iterator[RoutePath]:
        gateway = path.target
        if vpc.id not in self._network.gateways.get(gateway, [vpc.id]) or origin is not vpc:
            yield path.then(stop(_ROUTING, gateway, "it serves only the VPC that it is attached to"))
            return
        routable = INTERNET & Ranges((IPV6,)) if gateway.startswith("eigw") else INTERNET
        for part in Ranges((path.destinations,)) - routable:
            yield path.at(part, None, gateway, (stop(_ROUTING, gateway, "the internet does not route this address"),))
        for part in routable.within(path.destinations):
            yield path.at(part, None, gateway, (), PathEnd.INTERNET)

    def _into_transit(self, path: RoutePath, here: Subnet) -> Iterator[RoutePath]:
        """Enter a transit gateway, through the attachment's subnet in the sender's zone."""
        attachment = self._attached.get((path.target, here.vpc.id))
        if attachment is None:
            yield path.then(doubt(_ROUTING, path.target, f"no available attachment to {here.vpc.id} was read"))
        elif (attached := self._attachment_subnets(attachment)) is None:
            yield path.then(doubt(_ROUTING, attachment.id, "its subnets were not read"))
        elif (entry_subnet := _in_zone_of(here, attached)) is None:
            yield path.then(stop(_ROUTING, attachment.id, f"it has no subnet in the zone {here.zone}"))
        else:
            # The ACL applies even to packets from the attachment's own subnet. On the way back there, none applies.
            entered = path.then(self.acl(entry_subnet.acl, True, path.reply))
            shows = path.shows_groups and attachment.references_groups and not path.visited
            yield from self._transit(replace(entered, names_groups=False, shows_groups=shows), attachment, here)

    def _attachment_subnets(self, attachment: TransitAttachment) -> list[Subnet] | None:
        """Return the subnets of a VPC's attachment, or None if any of them was not read."""
        subnets, ids = self._network.subnets, attachment.subnet_ids
        return (
            [subnets[subnet_id] for subnet_id in ids]
            if ids and all(subnet_id in subnets for subnet_id in ids)
            else None
        )

    def _transit(self, path: RoutePath, entry: TransitAttachment, came_from: Subnet) -> Iterator[RoutePath]:
        """Follow the route table that is associated with the attachment through which a path entered."""
        if (visit := f"{entry.gateway_id} {entry.id}") in path.visited:
            yield path.then(stop(_ROUTING, entry.gateway_id, "the routes form a loop"))
        elif entry.table_id is None:
            yield path.then(stop(_ROUTING, entry.id, "it is associated with no route table"))
        elif (table := self._network.transit_tables.get(entry.table_id)) is None:
            yield path.then(doubt(_ROUTING, entry.table_id, "its routes were not read"))
        else:
            path, spans = replace(path, visited=path.visited | {visit}), [path.destinations]
            if path.ignored:
                spans = list(self._of_interest(table, entry.gateway_id, path.ignored).within(path.destinations))
            for span in spans:
                for part, goes_on in self._lookup(path.at(span, path.subnet, path.target, ()), table, Ranges()):
                    yield from self._out_of_transit(part, entry.gateway_id, came_from) if goes_on else [part]

    def _out_of_transit(self, path: RoutePath, gateway_id: str, came_from: Subnet) -> Iterator[RoutePath]:
        """Leave a transit gateway through the attachment that its route chose."""
        attachment = self._network.attachments.get((gateway_id, path.target))
        if attachment is None:
            yield path.then(stop(_ROUTING, path.target, "this attachment is not available"))
        elif attachment.type in ("peering", "tgw-peering"):
            if far := self._network.attachments.get((attachment.resource_id, attachment.id)):
                yield from self._transit(replace(path, shows_groups=False), far, came_from)
            else:
                yield path.then(doubt(_ROUTING, attachment.id, "the transit gateway at its far end was not read"))
        elif attachment.type != "vpc":
            yield path.then(
                doubt(_ROUTING, attachment.id, f"it leads out through {attachment.type}"), end=PathEnd.ELSEWHERE
            )
        elif (attached := self._attachment_subnets(attachment)) is None:
            yield path.then(doubt(_ROUTING, attachment.id, f"it leads to {attachment.resource_id}, which was not read"))
        else:
            shows = path.shows_groups and attachment.references_groups
            for exit_subnet in [
                subnet for subnet in attached if subnet.zone == came_from.zone and not attachment.any_zone
            ] or attached:
                arrived = path.then(
                    FixedHop(_ROUTING, attachment.id, f"enters {exit_subnet.vpc.name} at {exit_subnet.id}")
                )
                yield from self._route(
                    replace(arrived, subnet=exit_subnet, shows_groups=shows), exit_subnet, came_from.vpc
                )


def _in_zone_of(here: Subnet, subnets: list[Subnet]) -> Subnet | None:
    """Return the one of the subnets that is in the same zone as `here`, or else one that may be.

    A plan may leave a subnet's zone to AWS, or give one subnet's by its name and another's by its ID.
    """
    same = (subnet for subnet in subnets if subnet.zone == here.zone)
    possible = (
        subnet
        for subnet in subnets
        if not (subnet.zone and here.zone) or ("-az" in subnet.zone) != ("-az" in here.zone)
    )
    return next(same, None) or next(possible, None)


def _peering_hop(vpc: Vpc, peering_id: str, far: str, reply: bool) -> FixedHop:
    """Return the hop across a peering, which lets through only packets from the near VPC's own addresses."""
    own = EVERYTHING.where(PacketField.DESTINATION if reply else PacketField.SOURCE, vpc.addresses)
    return FixedHop(
        _ROUTING, peering_id, f"crosses to {far}", own, refusal=f"a peering carries only what is from {vpc.name} itself"
    )
