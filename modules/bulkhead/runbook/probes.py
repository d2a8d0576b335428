"""Try one connection or one name from an instance: with real packets, or without root in the checker's model."""

import socket
from contextlib import suppress

import dns.exception
import dns.message
import dns.query
import dns.rdatatype

from bulkhead.errors import BulkheadError
from bulkhead.estate.dns import Zone
from bulkhead.estate.model import Estate
from bulkhead.estate.network import TCP, Interface
from bulkhead.estate.placement import ipv4, running_interfaces, with_concrete_addresses
from bulkhead.estate.ranges import format_address
from bulkhead.isolation.checks.zones import answering_zone
from bulkhead.isolation.network import reach
from bulkhead.live.probes import SocketOpener

_TIMEOUT_SECONDS = 1


def connects(estate: Estate, opener: SocketOpener | None, instance: str, address: str, port: int) -> bool:
    """Return whether a TCP connection from an instance gets an answer. Without an `opener`, compute that."""
    if not opener:
        return (
            reach.reach(estate, instance, address, reach.traffic(TCP, port, None)).verdict
            is reach.ReachVerdict.REACHABLE
        )
    with opener(_interface(estate, instance).id, socket.SOCK_STREAM, 0) as connection:
        connection.settimeout(_TIMEOUT_SECONDS)
        try:
            # This accepts only a numeric address, because a name would be sent to this machine's own resolver.
            connection.connect((socket.inet_ntoa(socket.inet_aton(address)), port))
        except OSError as error:
            return isinstance(error, ConnectionRefusedError)  # A refusal has travelled there and back.
    return True


def resolves(estate: Estate, opener: SocketOpener | None, instance: str, name: str) -> set[str]:
    """Return the addresses that an instance's resolver gives for a name. Without an `opener`, compute them."""
    interface = _interface(estate, instance)
    if not opener:
        return _resolve_in_model(estate, interface.subnet.vpc.id, name)
    with opener(interface.id, socket.SOCK_DGRAM, 0) as connection, suppress(dns.exception.Timeout, OSError):
        connection.setblocking(False)
        query, server = dns.message.make_query(name, "A", use_edns=0), format_address(interface.subnet.vpc.resolver)
        answer = dns.query.udp(query, server, _TIMEOUT_SECONDS, sock=connection).answer
        return {str(record) for records in answer if records.rdtype == dns.rdatatype.A for record in records}
    return set()


def _resolve_in_model(estate: Estate, vpc: str, name: str) -> set[str]:
    zone = answering_zone(estate.dns, vpc, [zone for zone in estate.dns.zones if vpc in zone.vpcs], name)
    if not isinstance(zone, Zone):
        return set()
    answers = set(zone.records.get(name) or zone.records.get(f"*.{name.partition('.')[2]}", ()))
    aliased = (
        interface
        for interface in running_interfaces(with_concrete_addresses(estate.network))
        if answers.intersection(interface.hostnames)
    )
    addresses = {answer for answer in answers if answer.replace(".", "").isdecimal()}
    return addresses | {format_address(address) for interface in aliased for address in ipv4(interface)}


def _interface(estate: Estate, instance: str) -> Interface:
    for interface in running_interfaces(estate.network):
        if interface.resource == instance:
            return interface
    raise BulkheadError(f"the instance {instance} is not running")
