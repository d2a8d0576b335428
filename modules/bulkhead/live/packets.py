"""The choice of probes for a network, and the comparison of what the kernel did with what the checker computes."""

import itertools
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from bulkhead.estate.network import ALL_PORTS, ICMP, TCP, UDP, Interface, InterfaceKind, NetworkModel
from bulkhead.estate.placement import GATEWAY_SERVICES, INTERNET, WEB, ipv4, running_interfaces, with_concrete_addresses
from bulkhead.estate.ranges import format_address
from bulkhead.isolation.network.hops import FixedHop
from bulkhead.isolation.network.journey import journey
from bulkhead.isolation.network.outcomes import Fate, PacketOutcome
from bulkhead.isolation.network.packets import EPHEMERAL, PROTOCOL_NAMES, Packets, box
from bulkhead.isolation.network.walk import Walker
from bulkhead.live import probes
from bulkhead.live.probes import ANSWERED, ARRIVES, BLOCKED, Probe, SocketOpener
from bulkhead.live.trial import Trial

MAX_PROBES = 4000

_INTERNET_ADDRESS, _S3_ADDRESS = WEB[0] + 7, GATEWAY_SERVICES["s3"][0] + 7
_ALWAYS_PROBED = {(TCP, 22), (TCP, 443), (TCP, 8080), (UDP, 4791), (ICMP, probes.PING)}
_NEIGHBOUR_SHARE = 0.75  # A sample spends this share on pairs that are in one VPC or in peered VPCs.


@dataclass(frozen=True, slots=True)
class _ProbeEnd:
    """The sender or the receiver of a probe."""

    name: str
    address: int
    interface: Interface | None = None
    """An address that is reached by way of the internet has no interface."""


class Prober:
    """A sender of probes. It chooses them from the layout and by chance, and never from the checker's verdict."""

    def __init__(self, opener: SocketOpener, rng: random.Random) -> None:
        self._opener, self._rng = opener, rng
        self._used_port_pairs: set[tuple[frozenset[int], int]] = set()
        self._bound_ports: set[tuple[int, int]] = set()
        self.undecided = 0
        """This counts the probes for which the checker has no single answer, or that the sandbox cannot carry."""

    def trials(self, network: NetworkModel, limit: int = MAX_PROBES) -> list[Trial]:
        """Send up to `limit` probes, and return the trial of each that the checker can decide."""
        network = _as_sandbox_carries(network)
        self._bound_ports.clear()
        chosen = dict(self._choose(network, limit))
        walker = Walker(network, network.interfaces, thorough=True)
        observations = probes.send(list(chosen), self._opener, _possible_receivers(network))
        trials = [_compare(walker, probe, *chosen[probe], observed) for probe, observed in observations.items()]
        self.undecided += trials.count(None)
        return list(filter(None, trials))

    def _choose(self, network: NetworkModel, limit: int) -> Iterator[tuple[Probe, tuple[_ProbeEnd, _ProbeEnd]]]:
        """Yield a probe for each class of sender, class of receiver and service, or a sample biased to neighbours."""
        services, (senders, receivers) = _services(network), _classes_of_end(network)
        peered = {pair for peering in network.peerings.values() for pair in itertools.permutations(peering.accounts, 2)}
        near: list[tuple[list[_ProbeEnd], list[_ProbeEnd]]] = []
        far = near.copy()
        for pair in itertools.product(senders, receivers):
            vpcs = [interface.subnet.vpc.id for ends in pair if (interface := ends[0].interface)]
            (near if len(set(vpcs)) < 2 or tuple(vpcs) in peered else far).append(pair)
        far_budget = max(round(limit * (1 - _NEIGHBOUR_SHARE)), limit - len(near) * len(services))
        far_count = min(len(far) * len(services), far_budget)
        for pairs, count in ((far, far_count), (near, limit - far_count)):
            combinations = range(len(pairs) * len(services))
            for index in self._rng.sample(combinations, min(count, len(combinations))):
                sender, receiver = map(self._rng.choice, pairs[index // len(services)])
                if sender.address != receiver.address and (sender.interface or receiver.address != _S3_ADDRESS):
                    yield self._probe(sender, receiver, *services[index % len(services)]), (sender, receiver)

    def _probe(self, sender: _ProbeEnd, receiver: _ProbeEnd, protocol: int, port: int) -> Probe:
        source_port = 0 if protocol == ICMP else self._take_source_port(sender, receiver, port)
        place = sender.interface.id if sender.interface else INTERNET
        return Probe(place, sender.address, receiver.address, protocol, port, source_port)

    def _take_source_port(self, sender: _ProbeEnd, receiver: _ProbeEnd, port: int) -> int:
        """Return a port that the sender has free, and that makes a pair of ports which the receiver has not seen.

        Otherwise a connection that the kernel still tracks could let the probe through.
        """
        while True:
            source_port = self._rng.randint(*EPHEMERAL)
            pair, binding = frozenset((port, source_port)), (sender.address, source_port)
            if (pair, receiver.address) not in self._used_port_pairs and binding not in self._bound_ports:
                self._used_port_pairs |= {(pair, sender.address), (pair, receiver.address)}
                self._bound_ports.add(binding)
                return source_port


def _as_sandbox_carries(network: NetworkModel) -> NetworkModel:
    """Return the network as the sandbox has it, where load balancers and endpoints answer and pass nothing on."""

    def without_targets(interface: Interface) -> Interface:
        if not interface.balancer:
            return interface
        listeners = [replace(listener, targets=()) for listener in interface.balancer.listeners or ()]
        return replace(interface, balancer=replace(interface.balancer, application=True, listeners=listeners))

    network = with_concrete_addresses(network)
    return replace(network, interfaces=list(map(without_targets, network.interfaces)), endpoint_services={})


def _services(network: NetworkModel) -> list[tuple[int, int]]:
    """Return the protocols and ports to probe: a few that are always tried, and the first port of each group's rule."""
    rules = (rule for group in network.groups.values() for rule in (*group.inbound, *group.outbound))
    named = {(rule.protocols[0], rule.ports[0]) for rule in rules if rule.protocols[0] in (TCP, UDP)}
    return sorted(_ALWAYS_PROBED | {(protocol, port) for protocol, port in named if 0 < port <= ALL_PORTS[1]})


def _classes_of_end(network: NetworkModel) -> tuple[list[list[_ProbeEnd]], list[list[_ProbeEnd]]]:
    """Return the senders and the receivers, in classes that share a VPC, a kind and their security groups.

    All NAT gateways are one class.
    """
    private, public = defaultdict(list), defaultdict(list)
    for interface in network.interfaces:
        vpc_id = "" if interface.kind is InterfaceKind.NAT else interface.subnet.vpc.id
        key = vpc_id, interface.kind, interface.groups, interface.running
        for address in ipv4(interface)[:1]:
            private[key].append(_ProbeEnd(interface.name, address, interface))
        for address in interface.public.values():
            public[key].append(_ProbeEnd(interface.name, address))
    internet, s3 = [_ProbeEnd("the internet", _INTERNET_ADDRESS)], [_ProbeEnd("S3", _S3_ADDRESS)]
    senders = [ends for (_, kind, _, running), ends in private.items() if running and kind is not InterfaceKind.NAT]
    return [*senders, internet], [*private.values(), *public.values(), internet, s3]


def _possible_receivers(network: NetworkModel) -> probes.Receivers:
    receivers = defaultdict(list, {address: [(INTERNET, address)] for address in (_INTERNET_ADDRESS, _S3_ADDRESS)})
    for interface in running_interfaces(network):
        for address in ipv4(interface):
            receivers[address].append((interface.id, address))
        for private, public in interface.public.items():
            receivers[public].append((interface.id, private))
    vpcs_in_use = {interface.subnet.vpc.id for interface in running_interfaces(network)}
    for endpoint in network.endpoints.values():
        if endpoint.type == "gateway" and endpoint.available and endpoint.vpc_id in vpcs_in_use:
            receivers[_S3_ADDRESS].append((endpoint.id, _S3_ADDRESS))
    return receivers


def _compare(walker: Walker, probe: Probe, sender: _ProbeEnd, receiver: _ProbeEnd, observed: str) -> Trial | None:
    """Return the probe's trial, or None if the checker has no single answer or the path is not in the sandbox."""
    fields = (probe.destination, probe.source, probe.protocol, probe.port, probe.source_port)
    packet = Packets((box(*((field, field) for field in fields)),))
    walked = walker.send(sender.interface, packet) if sender.interface else walker.from_internet(packet)
    outcomes = [outcome for outcome in walked if outcome.packets and outcome.fate is not Fate.RELAYED]
    observable = {
        Fate.ANSWERED: ANSWERED,
        Fate.UNANSWERED: ARRIVES if probe.protocol == UDP else BLOCKED,
        Fate.DROPPED: BLOCKED,
    }
    expected = {observable.get(outcome.fate) for outcome in outcomes}
    if len(expected) != 1 or not (computed := expected.pop()) or _crosses_transit_gateway(outcomes):
        return None
    service = PROTOCOL_NAMES[probe.protocol] + ("" if probe.protocol == ICMP else f"/{probe.port}")
    ends = (f"{end.name} ({format_address(end.address)})" for end in (sender, receiver))
    subject = f"{' -> '.join(ends)} {service}"
    evidence = () if computed == observed else journey(sender.interface, outcomes[0])
    return Trial("network", subject, computed, observed, observed == ANSWERED, evidence)


def _crosses_transit_gateway(outcomes: Sequence[PacketOutcome]) -> bool:
    hops = (hop for outcome in outcomes for leg in outcome.legs for hop in leg.hops)
    return any(isinstance(hop, FixedHop) and " goes to tgw-" in hop.detail for hop in hops)
