"""The address plan. A subnet depends only on its VPC's range and its zone, so nothing is ever renumbered."""

from collections.abc import Iterable
from enum import StrEnum
from ipaddress import IPv4Network

from bulkhead.spec.regions import zone_number

ANYWHERE = IPv4Network("0.0.0.0/0")
PRIVATE_RANGES = (IPv4Network("10.0.0.0/8"), IPv4Network("172.16.0.0/12"), IPv4Network("192.168.0.0/16"))

# A VPC is at most a /16. Below a /21, a public subnet would be smaller than the /27 that an ALB needs.
VPC_PREFIXES = range(16, 22)


class Tier(StrEnum):
    """Whether a subnet routes straight to an internet gateway, or only through a NAT gateway."""

    PRIVATE = "private"
    PUBLIC = "public"


def subnet(vpc: IPv4Network, tier: Tier, zone: str) -> IPv4Network:
    """Return the range of a VPC's subnet in one tier and zone.

    Eight private slots fill the lower half of the VPC, and eight public ones the next eighth. The rest stays free.
    """
    slot = zone_number(zone) - 1
    if tier is Tier.PRIVATE:
        return list(vpc.subnets(prefixlen_diff=4))[slot]
    return list(vpc.subnets(prefixlen_diff=6))[32 + slot]


def usable_addresses(network: IPv4Network) -> int:
    return network.num_addresses - 5  # AWS keeps the first four addresses and the last.


def next_free_range(taken: Iterable[IPv4Network]) -> IPv4Network | None:
    """Return the first free /16 of 10.10, 10.20 and so on, then of the gaps between them, or None."""
    used = list(taken)
    octets = sorted(range(1, 256), key=lambda octet: (octet % 10 != 0, octet))
    candidates = (IPv4Network(f"10.{octet}.0.0/16") for octet in octets)
    return next((candidate for candidate in candidates if not any(map(candidate.overlaps, used))), None)
