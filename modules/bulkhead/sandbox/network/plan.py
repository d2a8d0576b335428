"""The description of a network for the kernel: its namespaces, the links between them, and their routes and rules."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from bulkhead.estate.network import Interface, Vpc


@dataclass
class NamespacePlan:
    """The configuration of one place's network namespace."""

    forwards: bool = False
    settings: list[str] = field(default_factory=list)
    """These are its addresses, routes and routing rules, written as `ip` takes them but with no verb."""
    firewall: str = ""
    """These are the chains of its nftables table."""


@dataclass(frozen=True, order=True)
class Link:
    """A veth pair between two places."""

    near: str
    name: str
    far: str
    far_name: str

    @property
    def ends(self) -> dict[str, str]:
        """Return the link's name in each of its two places."""
        return {self.near: self.name, self.far: self.far_name}


@dataclass
class NetworkPlan:
    """All the places of a network, and the links between them."""

    places: dict[str, NamespacePlan] = field(default_factory=dict)
    links: set[Link] = field(default_factory=set)


@dataclass(frozen=True)
class VpcRouter:
    """A VPC's router, which every packet in the VPC crosses, and what is connected to it."""

    vpc: Vpc
    interfaces: Sequence[Interface]
    peerings: Mapping[str, Vpc]
    """This maps the ID of each active peering to the VPC on its far side."""
    internet_gateway: str | None
    gateway_endpoints: Sequence[str]

    @property
    def public_addresses(self) -> dict[int, int]:
        """Return the public address of each private address that has one."""
        return {private: public for interface in self.interfaces for private, public in interface.public.items()}


def link_name(resource_id: str) -> str:
    """Return the name of the link to an interface, peering, gateway or endpoint. The kernel allows 15 characters."""
    prefix = resource_id[:3] if resource_id[:3].isalpha() else "eni"
    return f"{prefix}-{hashlib.sha256(resource_id.encode()).hexdigest()[:11]}"
