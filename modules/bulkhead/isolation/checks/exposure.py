"""Check that nothing but a tenant's ALB is open to the internet."""

from collections.abc import Iterator
from dataclasses import replace

from bulkhead.estate.network import Interface, InterfaceKind
from bulkhead.estate.ranges import INTERNET, IPV6, Ranges, parse_cidr
from bulkhead.isolation import findings, waivers
from bulkhead.isolation.check_context import CheckContext
from bulkhead.isolation.findings import Finding, Grant
from bulkhead.isolation.network.journey import journey
from bulkhead.isolation.network.outcomes import Fate
from bulkhead.isolation.network.packets import PacketField, Packets
from bulkhead.isolation.steps import EvidenceStep
from bulkhead.services.base.facts import Entrance
from bulkhead.spec.verification import Rule


def check(context: CheckContext) -> Iterator[Finding | Grant]:
    """Yield what the internet can reach, and a finding for each host or Kubernetes API that it should not."""
    for vpc, hosts in context.hosts.items():
        for host in hosts if (owner := context.ownership.of(vpc)) else ():
            yield from _host(context, str(owner), host)
    for cluster in context.estate.access.public_clusters:
        subnet, name = context.network.subnets.get(cluster.subnet_id), cluster.arn.rpartition("/")[2]
        if subnet and (owner := context.ownership.of(subnet.vpc)):
            step = EvidenceStep("cluster", cluster.arn, f"its public endpoint admits {', '.join(cluster.admits)}")
            summary = f"the Kubernetes API of {name} is open to the internet"
            sources = Ranges.of(map(parse_cidr, cluster.admits))
            subject, what = f"{owner} cluster {name}{waivers.within(sources)}", f"tcp/443 to {InterfaceKind.CLUSTER}"
            yield Finding(Rule.INTERNET_EXPOSURE, subject, summary, [step], findings.INTERNET, owner)
            yield Grant(findings.INTERNET, owner, "network", what, False, waivers.from_ranges(sources))
    for account, entrance in context.estate.stated(Entrance):
        if owner := context.ownership.accounts.get(account):
            summary = f"the internet can use the {entrance.what}, in {owner}: {entrance.how}"
            steps = [EvidenceStep("entrance", entrance.arn, entrance.how)]
            what = f"{entrance.what} ({entrance.how})"  # A second way in is a finding of its own.
            yield Finding(Rule.INTERNET_EXPOSURE, f"{owner} {what}", summary, steps, findings.INTERNET, owner)
            yield Grant(findings.INTERNET, owner, "network", f"use {what}", approved=False)


def may_be_public(context: CheckContext, owner: str, host: Interface) -> bool:
    """Return whether the interface belongs to an ALB that is allowed to face the internet."""
    is_alb = host.balancer is not None and host.balancer.application
    return is_alb and (owner in context.ownership.tenants or not context.lab)


def _with_future_targets(context: CheckContext, host: Interface) -> Interface:
    """Return a planned load balancer as one that answers on every listener, as Kubernetes may give it targets later."""
    if host.balancer is None or context.estate.services_read is not None:
        return host
    return replace(host, balancer=replace(host.balancer, application=True))


def _host(context: CheckContext, owner: str, host: Interface) -> Iterator[Finding | Grant]:
    """Send every packet from the internet to one host's public addresses, and judge what arrives."""
    public = Ranges.of([*((private, private) for private in host.public), *host.addresses.within(IPV6)])
    if not (public := host.addresses if host.gets_public_address else public):
        return
    outcomes = list(context.walker.enter(_with_future_targets(context, host), Packets.between(INTERNET, public)))
    arrived = sorted(
        (outcome for outcome in outcomes if outcome.end), key=lambda outcome: outcome.fate is not Fate.ANSWERED
    )
    packets = Packets.of(piece for outcome in arrived for piece in outcome.packets.boxes)
    services, sources = packets.services(), packets.values(PacketField.SOURCE)
    approved, limits = may_be_public(context, owner, host), waivers.from_ranges(sources)
    yield from (
        Grant(findings.INTERNET, owner, "network", f"{service} to {host.kind}", approved, limits)
        for service in services
    )
    if outcomes and not approved:
        subject = f"{owner} {host.kind} {host.name} {', '.join(services)}".strip() + waivers.within(sources)
        steps = journey(None, (arrived or outcomes)[0])
        if arrived:
            rule = Rule.INTERNET_EXPOSURE
            summary = f"the internet can send {', '.join(services)} to {host.name}, in {owner}"
        else:
            rule, summary = Rule.UNDECIDED, f"whether the internet reaches {host.name} is not known: {steps[-1].detail}"
        yield Finding(rule, subject, summary, steps, findings.INTERNET, owner)
