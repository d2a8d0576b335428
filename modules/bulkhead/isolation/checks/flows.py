"""Check that each approved flow works, replies included."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from bulkhead.estate.network import Interface, InterfaceKind
from bulkhead.estate.ranges import IPV4
from bulkhead.isolation.check_context import CheckContext
from bulkhead.isolation.checks.paths import Arrival, Survey
from bulkhead.isolation.findings import Finding
from bulkhead.isolation.network.hops import Layer
from bulkhead.isolation.network.journey import journey
from bulkhead.isolation.network.outcomes import Fate
from bulkhead.isolation.network.packets import LINUX_PORTS, NOTHING, Packets, box
from bulkhead.isolation.network.walk import Walker
from bulkhead.isolation.ownership import Approval
from bulkhead.isolation.steps import EvidenceStep
from bulkhead.spec.verification import Rule

_CLIENTS = (InterfaceKind.RUNNER, InterfaceKind.GPU_HOST, InterfaceKind.NODE)


def check(context: CheckContext, survey: Survey) -> Iterator[Finding]:
    """Yield a finding for each approved flow whose packets are not answered."""
    hosts = _hosts_by_owner(context)
    for (source, target), approvals in context.ownership.flows.items():
        answered = [
            arrival for arrival in survey.arrivals.get((source, target), ()) if arrival.outcome.fate is Fate.ANSWERED
        ]
        for approval in approvals:
            flow = Packets((box(protocol=(approval.protocol,) * 2, port=approval.ports, source_port=LINUX_PORTS),))
            if steps := _obstacle(context, hosts, source, target, approval, flow, answered):
                what = " ".join(filter(None, [target, approval.to, *flow.services()]))
                summary = f"{source} cannot reach {what} ({approval.reason}): {steps[-1].detail}"
                yield Finding(Rule.FLOW_BROKEN, f"{source} -> {what}", summary, steps, source, target)


def _obstacle(
    context: CheckContext,
    hosts: Mapping[str, Sequence[Interface]],
    source: str,
    target: str,
    approval: Approval,
    flow: Packets,
    answered: Sequence[Arrival],
) -> list[EvidenceStep]:
    """Return the steps that show why a flow fails, or none if it works.

    In a lab, every client must reach every server. Where one side has none, it is enough that some pair of hosts works.
    """
    near, far = hosts.get(source, ()), hosts.get(target, ())
    clients = [host for host in near if host.kind in _CLIENTS and context.lab]
    servers = [host for host in far if host.kind is approval.to]
    if not near or not far or (not servers and _is_expected(context, target, approval.to)):
        absent = approval.to if near and far else "subnet"
        return [EvidenceStep(Layer.NO_SUCH_HOST, target if near else source, f"there is no {absent}")]
    if not clients or not servers:
        if any(arrival.outcome.arrived & flow for arrival in answered):
            return []
        start, end = (
            min(side, key=lambda host: (host.kind is InterfaceKind.NAT, host.derived))
            for side in (clients or near, servers or far)
        )
        return _explain_failure(context, start, end, flow & Packets.between(start.addresses, end.addresses))

    working: dict[tuple[Interface, Interface], Packets] = defaultdict(lambda: NOTHING)
    for arrival in answered:
        if arrival.end.kind is approval.to:
            working[arrival.start, arrival.end] |= arrival.outcome.packets
    for start in clients:
        for end in servers:
            needed = flow & Packets.between(start.addresses.within(IPV4), end.addresses.within(IPV4))
            if missing := needed - working[start, end]:
                return _explain_failure(context, start, end, missing)
    return []


def _hosts_by_owner(context: CheckContext) -> dict[str, list[Interface]]:
    if context.lab:
        return {owner: context.hosts[vpc] for owner, vpc in context.lab_vpcs.items()}
    by_owner: dict[str, list[Interface]] = defaultdict(list)
    for vpc, hosts in context.hosts.items():
        by_owner[context.ownership.of(vpc) or ""] += hosts
    return by_owner


def _is_expected(context: CheckContext, owner: str, kind: InterfaceKind | None) -> bool:
    """Return whether the lab file says that the owner has interfaces of this kind."""
    if not (lab := context.lab):
        return False
    if kind is InterfaceKind.GPU_HOST and (tenant := lab.tenant(owner)):
        return tenant.gpu_hosts.count > 0
    return kind is not InterfaceKind.ENDPOINT or bool(lab.platform.shared_services)


def _explain_failure(context: CheckContext, start: Interface, end: Interface, packets: Packets) -> list[EvidenceStep]:
    """Walk the packets again, thoroughly this time, and return the steps of one that fails."""
    outcomes = Walker(context.network, [end], thorough=True).send(start, packets)
    failed = next((outcome for outcome in outcomes if outcome.fate not in (Fate.ANSWERED, Fate.RELAYED)), None)
    return (
        journey(start, failed)
        if failed
        else [EvidenceStep(Layer.ROUTING, start.subnet.id, "its routes lead elsewhere")]
    )
