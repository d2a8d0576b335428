"""DNS lookups of private names in each VPC, compared with the answers that the checker expects."""

import itertools
import random
import socket
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import dns.exception
import dns.message
import dns.query

from bulkhead.estate.dns import Zone, is_host_name
from bulkhead.estate.model import Estate
from bulkhead.estate.network import Interface, InterfaceKind
from bulkhead.estate.placement import ipv4, running_interfaces, with_concrete_addresses
from bulkhead.estate.ranges import format_address
from bulkhead.isolation.checks.zones import answering_zone
from bulkhead.isolation.steps import EvidenceStep
from bulkhead.live.probes import SocketOpener
from bulkhead.live.trial import Trial

MAX_LOOKUPS = 1000
_RESOLVES, _DOES_NOT_RESOLVE, _NO_ANSWER = "resolves", "does not resolve", "no answer from the server"
_QUERY_TIMEOUT = 2

_Hostnames = Mapping[str, set[str]]
"""This maps each name that AWS gives to a private interface to that name's addresses."""


class _Question(NamedTuple):
    zone: Zone
    name: str
    record_type: str


def trials(estate: Estate, opener: SocketOpener, rng: random.Random) -> list[Trial]:
    """From every VPC, look up each zone's SOA record and each name whose addresses the estate shows."""
    interfaces = [
        interface
        for interface in running_interfaces(with_concrete_addresses(estate.network))
        if interface.kind is not InterfaceKind.NAT
    ]
    client_by_vpc = {interface.subnet.vpc.id: interface for interface in interfaces}
    hostnames: dict[str, set[str]] = defaultdict(set)
    for interface in interfaces:
        for name in () if interface.public else interface.hostnames:
            hostnames[name] |= set(map(format_address, ipv4(interface)))
    questions = [question for zone in estate.dns.zones for question in _questions(zone, hostnames)]
    lookups = list(itertools.product(client_by_vpc.values(), questions))
    chosen = rng.sample(lookups, min(len(lookups), MAX_LOOKUPS))
    return [_try_lookup(estate, opener, client, hostnames, question) for client, question in chosen]


def _questions(zone: Zone, hostnames: _Hostnames) -> Iterator[_Question]:
    if is_host_name(zone.name):
        yield _Question(zone, zone.name, "SOA")
    for name, answers in zone.records.items():
        if is_host_name(name) and _ipv4_addresses(answers, hostnames):
            yield _Question(zone, name, "A")


def _ipv4_addresses(answers: Sequence[str], hostnames: _Hostnames) -> set[str]:
    """Return the addresses that a record leads to, or none if any of its answers is a name that leads elsewhere."""
    resolved = [
        {answer} if answer.replace(".", "").isdecimal() else hostnames.get(answer, set())
        for answer in answers
        if ":" not in answer
    ]
    return {address for addresses in resolved for address in addresses} if all(resolved) else set()


def _try_lookup(
    estate: Estate, opener: SocketOpener, client: Interface, hostnames: _Hostnames, question: _Question
) -> Trial:
    zone, name, record_type = question
    vpc, queried = client.subnet.vpc, name.replace("*", "anything-at-all")
    answers = _query(opener, client, queried, record_type)
    associated = [candidate for candidate in estate.dns.zones if vpc.id in candidate.vpcs]
    source = answering_zone(estate.dns, vpc.id, associated, queried)
    if record_type == "SOA":
        should_resolve, works = isinstance(source, Zone) and source.name == name, bool(answers)
    else:
        wanted = _ipv4_addresses(zone.records[name], hostnames)
        should_resolve = isinstance(source, Zone) and _ipv4_addresses(source.records.get(name, ()), hostnames) == wanted
        works = answers == wanted
    computed = _RESOLVES if should_resolve else _DOES_NOT_RESOLVE
    observed = _NO_ANSWER if answers is None else _RESOLVES if works else _DOES_NOT_RESOLVE
    reason = (
        source
        if isinstance(source, EvidenceStep)
        else EvidenceStep("dns", source.id, f"the zone {source.name} answers")
    )
    return Trial("dns", f"{queried} {record_type} in {vpc.name}", computed, observed, works, [reason])


def _query(opener: SocketOpener, client: Interface, name: str, record_type: str) -> set[str] | None:
    """Return the answers of the VPC's DNS server, or None if it does not reply."""
    with opener(client.id, socket.SOCK_DGRAM, 0) as udp, suppress(dns.exception.Timeout, OSError):
        udp.setblocking(False)
        query, server = (
            dns.message.make_query(name, record_type, use_edns=0),
            format_address(client.subnet.vpc.resolver),
        )
        reply = dns.query.udp(query, server, _QUERY_TIMEOUT, sock=udp)
        return {str(record) for records in reply.answer for record in records}
    return None
