"""The DNS part of the estate: private zones, and whatever else decides how a name resolves in a VPC."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Zone:
    """A Route 53 private hosted zone."""

    id: str
    name: str
    """Like every name in this module, it is in lower case and has no final dot."""
    account: str
    vpcs: Sequence[str]
    authorized_vpcs: Sequence[str]
    """The accounts of these VPCs may associate them with the zone at any time."""
    records: Mapping[str, Sequence[str]]
    """This maps each name to the addresses and the other names that it resolves to."""


@dataclass(frozen=True, slots=True)
class ForwardingRule:
    """A Resolver rule that forwards a domain's queries, through an endpoint in the rule's own account."""

    id: str
    domain: str
    account: str


@dataclass(frozen=True)
class DnsModel:
    """Everything in the estate that decides how private names resolve."""

    zones: Sequence[Zone]
    obstacles: Mapping[str, str]
    """For each VPC that does not use its private zones, this says why."""
    forwarded: Mapping[str, Sequence[ForwardingRule]]
    """This maps each VPC's ID to the forwarding rules that are associated with it."""


def is_host_name(name: str) -> bool:
    """Return whether `name` is a valid host name, or a wildcard for some. Route 53 accepts nearly any text."""
    return len(name) < 238 and bool(re.fullmatch(r"(\*\.)?[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*", name))


def is_under(name: str, domain: str) -> bool:
    """Return whether `name` is `domain` or lies below it. The empty domain is the root."""
    return not domain or name == domain or name.endswith(f".{domain}")
