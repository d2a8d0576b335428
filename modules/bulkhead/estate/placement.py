"""Concrete addresses for everything in an estate, so that a real network can carry its packets.

The checker can reason about "any address of this subnet", but the sandbox's network must pick one. The public ranges
here are reserved for documentation and benchmarks, so none is routed on the real internet.
"""

import zlib
from dataclasses import replace

from bulkhead.estate.network import Interface, NetworkModel
from bulkhead.estate.ranges import IPV4, Ranges, Span, parse_cidr

INTERNET = "internet"
"""This place stands for all that is outside the VPCs. Every other place has the ID of its interface or endpoint."""

WEB = parse_cidr("198.51.100.0/24")
"""These addresses answer on the sandbox's internet."""
GATEWAY_SERVICES = {"s3": parse_cidr("192.0.2.0/25"), "dynamodb": parse_cidr("192.0.2.128/25")}
ALLOCATED = parse_cidr("198.18.0.0/16")
"""Elastic addresses, and the public addresses of instances, come from this range."""
_DERIVED = parse_cidr("198.19.0.0/16")


def with_concrete_addresses(network: NetworkModel) -> NetworkModel:
    """Return the network with an ID and one address for each derived interface.

    The address comes from a hash of the ID, so an interface keeps it while others come and go.
    """
    interfaces = [interface for interface in network.interfaces if not interface.derived]
    taken = {(interface.subnet.vpc.id, address) for interface in interfaces for address in ipv4(interface)}

    def allocate(key: str, scope: str, within: Span) -> int | None:
        size, start = within[1] - within[0] + 1, zlib.crc32(key.encode())
        candidates = (within[0] + (start + step) % size for step in range(size))
        free = next((address for address in candidates if (scope, address) not in taken), None)
        if free is not None:
            taken.add((scope, free))
        return free

    derived = {
        f"{interface.resource} in {interface.subnet.id}": interface
        for interface in network.interfaces
        if interface.derived
    }
    for key, interface in sorted(derived.items()):
        usable = next(interface.addresses.within(IPV4), None)
        if usable and (private := allocate(key, interface.subnet.vpc.id, usable)):
            public = allocate(key, INTERNET, _DERIVED) if interface.gets_public_address else None
            concrete = replace(
                interface,
                id=key,
                addresses=Ranges(((private, private),)),
                public={private: public} if public else {},
                derived=False,
                gets_public_address=False,
            )
            interfaces.append(concrete)
    return replace(network, interfaces=interfaces)


def ipv4(interface: Interface) -> list[int]:
    """Return each of the interface's private IPv4 addresses."""
    return [address for first, last in interface.addresses.within(IPV4) for address in range(first, last + 1)]


def running_interfaces(network: NetworkModel) -> list[Interface]:
    """Return the interfaces of a placed network that can send and receive."""
    return [interface for interface in network.interfaces if interface.running and ipv4(interface)]
