"""The traffic that may cross a peering: the built-in flows, and those that the lab file approves."""

from dataclasses import dataclass
from ipaddress import IPv4Network

from bulkhead.spec.addresses import PRIVATE_RANGES
from bulkhead.spec.model import Destination, Flow, Lab, Protocol, Tenant
from bulkhead.spec.values import Ports

DESTINATIONS: dict[str, tuple[Destination, ...]] = {
    "platform": ("cluster", "gpu_hosts", "database"),
    "tenant": ("endpoints", "cluster", "runner"),
}
"""A flow from each side may go to these destinations on the other."""

BUILT_IN = tuple(
    Flow.model_validate(flow)
    for flow in (
        {"from": "platform", "to": "cluster", "port": 443, "reason": "Argo CD and kubectl"},
        {"from": "platform", "to": "gpu_hosts", "port": 22, "reason": "Ansible"},
        {"from": "tenant", "to": "endpoints", "port": 443, "reason": "Shared services"},
    )
)


@dataclass(frozen=True)
class Opening:
    """A flow in the form that a security group needs, with the range at the far end of the peering."""

    peer: IPv4Network
    to: Destination
    protocol: Protocol
    ports: Ports
    reason: str


def has(tenant: Tenant, destination: Destination) -> bool:
    """Return whether the tenant has the destination switched on."""
    return destination == "gpu_hosts" or getattr(tenant, destination) is not None


def approved(lab: Lab, source: str, tenant: Tenant | None = None) -> list[Flow]:
    """Return the flows from `source` that apply to the tenant or, if none is given, to any tenant."""
    found = [flow for flow in (*BUILT_IN, *lab.flows) if flow.source == source]
    if tenant is None:
        return found
    return [
        flow
        for flow in found
        if (flow.tenants is None or tenant.name in flow.tenants) and (source == "tenant" or has(tenant, flow.to))
    ]


def between(lab: Lab, source: str, tenant: Tenant) -> list[Opening]:
    """Return the flows from `source` over one tenant's peering, each with the platform's range."""
    return _openings([(lab.platform.cidr, flow) for flow in approved(lab, source, tenant)])


def into_platform(lab: Lab) -> list[Opening]:
    """Return the flows that the platform's security groups must let in from tenants."""
    return _at_platform(lab, "tenant")


def out_of_platform(lab: Lab) -> list[Opening]:
    """Return the flows that the platform's security groups must let out to tenants."""
    return _at_platform(lab, "platform")


def _at_platform(lab: Lab, source: str) -> list[Opening]:
    """Return the flows from `source`, each with the tenants' ranges.

    A flow for all tenants names the whole private ranges, so that no shared group grows with each tenant. That is safe
    because only a peered VPC can be at the far end in those ranges, and only tenants are peered.
    """
    peers = []
    for flow in approved(lab, source):
        named = [tenant.cidr for tenant in lab.tenants if tenant.name in (flow.tenants or ())]
        peers += [(peer, flow) for peer in named or PRIVATE_RANGES]
    return _openings(peers)


def _openings(peers: list[tuple[IPv4Network, Flow]]) -> list[Opening]:
    return [Opening(peer, flow.to, flow.protocol, flow.port, flow.reason) for peer, flow in peers]
