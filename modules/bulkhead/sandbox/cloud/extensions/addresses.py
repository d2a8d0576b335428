"""Addresses that the sandbox's network can carry, and that are nobody's on the real internet.

moto gives out loopback addresses, which no router forwards, and some that are really AWS's.
"""

import secrets
from collections.abc import Iterator
from typing import Any

from moto.ec2.models import ec2_backends, elastic_ip_addresses, elastic_network_interfaces
from moto.ec2.models.managed_prefixes import ManagedPrefixListBackend

from bulkhead.estate.placement import ALLOCATED, GATEWAY_SERVICES
from bulkhead.estate.ranges import format_address, format_span, parse_cidr
from bulkhead.sandbox.cloud.patching import Method, around


def _in_use() -> Iterator[str | None]:
    for backend in (regional for account in ec2_backends.values() for regional in account.values()):
        yield from (holder.public_ip for holder in (*backend.addresses, *backend.enis.values()))


@around(elastic_network_interfaces, "random_public_ip")
def _unused(*_: object) -> str:
    taken = set(_in_use())
    while (chosen := format_address(ALLOCATED[0] + 1 + secrets.randbelow(ALLOCATED[1] - ALLOCATED[0]))) in taken:
        pass
    return chosen


elastic_ip_addresses.random_ip = elastic_network_interfaces.random_public_ip


@around(ManagedPrefixListBackend)
def _create_aws_managed_prefix_list(original: Method, backend: Any, name: str, **listed: Any) -> None:
    if (ours := GATEWAY_SERVICES.get(name.rpartition(".")[2])) and listed["address_family"] == "IPv4":
        listed["entries"] = [{"Cidr": format_span(ours), "Description": "default"}]
    original(backend, name, **listed)


@around(elastic_network_interfaces)
def random_private_ip(original: Method, cidr: str | None = None, ipv6: bool = False) -> str:
    """Return an address of a subnet, other than the first four and the last, which AWS reserves."""
    if not cidr or ipv6:
        return str(original(cidr, ipv6))
    first, last = parse_cidr(cidr)
    return format_address(first + 4 + secrets.randbelow(max(1, last - first - 4)))
