"""Send every packet from every host, and judge what arrives at another owner's."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from bulkhead.estate.network import Interface, InterfaceKind
from bulkhead.estate.ranges import IPV4, IPV6, Ranges, Span
from bulkhead.isolation.check_context import CheckContext
from bulkhead.isolation.findings import Finding, Grant
from bulkhead.isolation.network.journey import journey
from bulkhead.isolation.network.outcomes import Fate, PacketOutcome
from bulkhead.isolation.network.packets import NOTHING, PacketField, Packets
from bulkhead.isolation.network.routing import PathEnd
from bulkhead.spec.verification import Rule


@dataclass(frozen=True, slots=True)
class Arrival:
    """Packets that got from one owner's interface to another's."""

    start: Interface
    end: Interface
    outcome: PacketOutcome


@dataclass(frozen=True)
class Survey:
    """The result of sending every packet from every host."""

    arrivals: dict[tuple[str, str], list[Arrival]]
    """These are grouped by the owners of the sender and of the receiver."""
    doubts: list[tuple[str, Interface, PacketOutcome]]
    """These packets' fate is unknown. Each outcome comes with its owner and its sender."""


def survey(context: CheckContext) -> Survey:
    """Send every packet from each owned host to every private address outside its VPC."""
    result, owner_of, walker = Survey(defaultdict(list), []), context.ownership.of, context.walker
    doubts, dead_ends = _Doubts(context), own_dead_ends(context)
    for vpc, hosts in context.hosts.items():
        if not (owner := owner_of(vpc)):
            continue
        # Within a VPC, only a PrivateLink endpoint leads on to where its own packets could not go.
        linked = (
            part
            for host in hosts
            if host.kind is InterfaceKind.ENDPOINT and walker.relays.behind(host)
            for part in host.addresses
        )
        destinations = (context.private_addresses - vpc.addresses) | Ranges.of(linked)
        for start in (host for host in hosts if host.kind is not InterfaceKind.NAT):
            sources = (IPV4, IPV6) if start.forwards else start.addresses
            for outcome in walker.send(start, Packets.between(sources, destinations), dead_ends[owner]):
                if outcome.end is None:
                    if outcome.fate is Fate.UNDECIDED and doubts.matters(owner, outcome):
                        result.doubts.append((owner, start, outcome))
                elif (other := owner_of(outcome.end.subnet.vpc)) and other != owner:
                    result.arrivals[owner, other].append(Arrival(start, outcome.end, outcome))
    return result


def own_dead_ends(context: CheckContext) -> dict[str, frozenset[str]]:
    """Return, for each owner, those of its VPCs that pass nothing on that is addressed to them.

    What an owner sends to these is no matter of isolation. Following it through a transit gateway that joins them all
    would take time in proportion to the square of their number.
    """
    by_owner, leads_out = defaultdict(list), context.walker.relays.leads_out_of_vpc
    for vpc, hosts in context.hosts.items() if context.network.attachments else ():
        routes = (route for table in vpc.tables for route in table.routes if route.target != "local")
        diverts = any(not Ranges((part,)) - vpc.addresses for route in routes for part in route.spans or ())
        if all(subnet.table for subnet in vpc.subnets) and not diverts and not any(map(leads_out, hosts)):
            by_owner[context.ownership.of(vpc) or ""].append(vpc.id)
    return defaultdict(frozenset, {owner: frozenset(vpc_ids) for owner, vpc_ids in by_owner.items()})


class _Doubts:
    """The test of which doubts are worth a finding, with the indexes that it needs."""

    def __init__(self, context: CheckContext) -> None:
        owner_of = context.ownership.of
        self._appliances = {
            (name, owner_of(interface.subnet.vpc))
            for interface in context.network.interfaces
            for name in (interface.id, interface.resource)
        }
        spans: dict[str, list[Span]] = defaultdict(list)
        for vpc in context.network.vpcs.values():
            if owner := owner_of(vpc):
                spans[owner] += vpc.addresses
        self._own = {owner: Ranges.of(parts) for owner, parts in spans.items()}
        every_span = sorted(part for ranges in self._own.values() for part in ranges)
        ends = accumulate((last for _, last in every_span), max)
        overlaps = ((first, min(last, end)) for (first, last), end in zip(every_span[1:], ends, strict=False))
        self._owned = Ranges.of(every_span)
        self._owned_twice = Ranges.of(part for part in overlaps if part[0] <= part[1])

    def _is_anothers(self, owner: str, bounds: Span) -> bool:
        """Return whether another owner has any address in a range."""
        not_own = (Ranges((part,)) - self._own[owner] for part in self._owned.within(bounds))
        return any(self._owned_twice.within(bounds)) or any(not_own)

    def matters(self, owner: str, outcome: PacketOutcome) -> bool:
        """Return whether a doubt could hide a path to another owner.

        What leaves AWS matters only if it is addressed to another owner. What goes to the owner's own appliance does
        not, because the appliance is surveyed as a sender too.
        """
        if outcome.path is None or outcome.path.end is not PathEnd.ELSEWHERE:
            return True
        if (outcome.path.target, owner) in self._appliances:
            return False
        return any(self._is_anothers(owner, part) for part in outcome.arrived.values(PacketField.DESTINATION))


def check(context: CheckContext, surveyed: Survey) -> Iterator[Finding | Grant]:
    """Yield the traffic between owners, and a finding for any that is not approved or whose fate is unknown."""
    tenants = context.ownership.tenants
    for (source, target), arrivals in surveyed.arrivals.items():
        if source in tenants or target in tenants:
            yield from _between(context, source, target, arrivals)
    for owner, start, outcome in sorted(surveyed.doubts, key=lambda doubt: doubt[1].kind is InterfaceKind.PLACEHOLDER):
        steps = journey(start, outcome)
        summary = f"where packets of {owner} go is not known past {steps[-1].id}: {steps[-1].detail}"
        yield Finding(Rule.UNDECIDED, f"{owner} -> {steps[-1].id}", summary, steps, owner)


def _between(context: CheckContext, source: str, target: str, arrivals: Sequence[Arrival]) -> Iterator[Finding | Grant]:
    """Judge what arrives from one owner at another, for each kind of receiver."""
    by_kind = defaultdict(list)
    for arrival in arrivals:
        by_kind[arrival.end.kind].append(arrival)
    reported = NOTHING
    for kind in sorted(by_kind, key=lambda kind: kind is InterfaceKind.PLACEHOLDER):
        approved = context.approved(source, target, [kind])
        if kind is not InterfaceKind.PLACEHOLDER:
            working = (
                arrival.outcome
                for arrival in by_kind[kind]
                if arrival.outcome.fate is Fate.ANSWERED and arrival.start.kind is not InterfaceKind.PLACEHOLDER
            )
            for service in (
                Packets.of(piece for outcome in working for piece in outcome.arrived.boxes) & approved
            ).services():
                yield Grant(source, target, "network", f"{service} to {kind}", approved=True)
        # A future host is worth a finding only for what reaches no present one.
        known = approved | reported if kind is InterfaceKind.PLACEHOLDER else approved
        unapproved = [(arrival, part) for arrival in by_kind[kind] if (part := arrival.outcome.arrived - known)]
        if unapproved:
            everything = Packets.of(piece for _, part in unapproved for piece in part.boxes)
            reported |= everything.freed(PacketField.SOURCE, PacketField.DESTINATION, PacketField.SOURCE_PORT)
            yield from (
                Grant(source, target, "network", f"{service} to {kind}", approved=False)
                for service in everything.services()
            )
            yield _finding(context, source, target, everything, *min(unapproved, key=_least_hypothetical))


def _least_hypothetical(stray: tuple[Arrival, Packets]) -> tuple[bool, ...]:
    """Return a sort key that prefers, as evidence, a path from a host that exists and gets a reply."""
    start, fate = stray[0].start, stray[0].outcome.fate
    return (
        start.kind is InterfaceKind.PLACEHOLDER,
        fate is not Fate.ANSWERED,
        start.derived,
        start.kind is not InterfaceKind.NODE,
    )


def _finding(
    context: CheckContext, source: str, target: str, everything: Packets, arrival: Arrival, part: Packets
) -> Finding:
    rule = Rule.TENANT_PATH if context.ownership.are_two_tenants(source, target) else Rule.UNAPPROVED_FLOW
    services, end = ", ".join(everything.services()), arrival.end
    summary = f"{source} can send {services} to {end.name}, in {target}"
    summary += "; the reply is lost" if arrival.outcome.fate is Fate.UNANSWERED else ""
    steps = journey(arrival.start, arrival.outcome.only(part))
    return Finding(rule, f"{source} -> {target} {end.kind} {services}", summary, steps, source, target)
