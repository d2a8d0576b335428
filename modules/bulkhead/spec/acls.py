"""The rules of each network ACL. ACLs are stateless, so every flow needs a rule for its replies too."""

from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import IPv4Network
from typing import Literal

from bulkhead.spec import flows
from bulkhead.spec.addresses import ANYWHERE, PRIVATE_RANGES, Tier
from bulkhead.spec.model import Flow, Lab, Protocol, Tenant
from bulkhead.spec.values import Ports

EPHEMERAL = Ports(1024, 65535)  # NAT gateways and load balancers use all of these ports.
HTTPS = Ports(443, 443)
TCP: Protocol = "tcp"
UDP: Protocol = "udp"

# The first rule that matches wins. So the numbers allow the VPC itself, then its peers' flows, then deny every other
# private address, and only then allow the internet.
_OWN, _PEER_REPLIES, _PEER_FLOWS, _DENY, _INTERNET = 100, 200, 1000, 30000, 31000


@dataclass(frozen=True)
class AclPlanRule:
    """One numbered rule of a network ACL."""

    number: int
    action: Literal["allow", "deny"]
    network: IPv4Network
    protocol: Literal["all", "tcp", "udp", "icmp"] = "all"
    ports: Ports | None = None
    """For ICMP, these two numbers are the type and the code."""


@dataclass(frozen=True)
class AclPlan:
    """The rules that one network ACL should have."""

    ingress: tuple[AclPlanRule, ...]
    egress: tuple[AclPlanRule, ...]


def for_tenant(lab: Lab, tenant: Tenant) -> dict[Tier, AclPlan]:
    """Return the ACLs of a tenant's private and public subnets."""
    inbound, outbound = flows.approved(lab, "platform", tenant), flows.approved(lab, "tenant", tenant)
    return {
        Tier.PRIVATE: _acl(tenant.cidr, lab.platform.cidr, inbound, outbound),
        Tier.PUBLIC: _acl(tenant.cidr, serves_https=tenant.load_balancer is not None),
    }


def for_platform(lab: Lab) -> dict[Tier, AclPlan]:
    """Return the ACLs of the platform's private and public subnets.

    Each flow has one rule, for any address, so that the ACL does not grow with the tenants. That opens nothing more,
    because the private subnets have no way in from the internet. The public subnets hold the NAT gateways, and accept
    nothing from a peer.
    """
    inbound, outbound = flows.approved(lab, "tenant"), flows.approved(lab, "platform")
    return {
        Tier.PRIVATE: _acl(lab.platform.cidr, ANYWHERE, inbound, outbound),
        Tier.PUBLIC: _acl(lab.platform.cidr),
    }


def _acl(
    own: IPv4Network,
    peer: IPv4Network = ANYWHERE,
    inbound: Sequence[Flow] = (),
    outbound: Sequence[Flow] = (),
    *,
    serves_https: bool = False,
) -> AclPlan:
    allow_own = AclPlanRule(_OWN, "allow", own)
    deny_private = [AclPlanRule(_DENY + index, "deny", network) for index, network in enumerate(PRIVATE_RANGES)]
    from_internet = [
        AclPlanRule(_INTERNET, "allow", ANYWHERE, "tcp", EPHEMERAL),
        AclPlanRule(_INTERNET + 1, "allow", ANYWHERE, "udp", EPHEMERAL),
        AclPlanRule(_INTERNET + 2, "allow", ANYWHERE, "icmp", Ports(3, 4)),  # Path MTU discovery needs this.
    ]
    if serves_https:
        from_internet.append(AclPlanRule(_INTERNET + 3, "allow", ANYWHERE, "tcp", HTTPS))
    to_internet = AclPlanRule(_INTERNET, "allow", ANYWHERE)
    return AclPlan(
        ingress=(allow_own, *_peer_rules(peer, inbound, outbound), *deny_private, *from_internet),
        egress=(allow_own, *_peer_rules(peer, outbound, inbound), *deny_private, to_internet),
    )


def _peer_rules(peer: IPv4Network, requests: Sequence[Flow], answered: Sequence[Flow]) -> list[AclPlanRule]:
    """Return the rules for one direction, in which `requests` travel, and so do the replies to `answered`."""
    replies = {flow.protocol for flow in answered}
    rules = {
        number: AclPlanRule(number, "allow", peer, protocol, EPHEMERAL)
        for number, protocol in ((_PEER_REPLIES, TCP), (_PEER_REPLIES + 1, UDP))
        if protocol in replies
    }
    for protocol, ports in sorted({(flow.protocol, flow.port) for flow in requests}):
        if protocol in replies and ports.first >= EPHEMERAL.first:
            continue
        # A rule's number comes from its port, so that approving a flow moves no other flow's rule.
        number = _PEER_FLOWS + ports.first % 10000 + (10000 if protocol == UDP else 0)
        while number in rules:
            number += 1
        rules[number] = AclPlanRule(number, "allow", peer, protocol, ports)
    return [rules[number] for number in sorted(rules)]
