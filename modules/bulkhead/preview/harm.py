"""Find the harm that making a change would do to what is deployed. Every command that previews or deploys asks this."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date

from bulkhead.isolation.findings import Finding, WaivedFinding
from bulkhead.isolation.steps import EvidenceStep
from bulkhead.isolation.waivers import Waivers
from bulkhead.preview.operations import Op, Operation
from bulkhead.services.base.planned import PlannedResource
from bulkhead.spec import names
from bulkhead.spec.model import Lab, Waiver
from bulkhead.spec.verification import Rule


@dataclass(frozen=True)
class AllowedHarm:
    """The harm that the user has allowed on the command line, as the subjects of its findings."""

    data_loss: Sequence[str] = ()
    lifted_denials: Sequence[str] = ()

    def waivers(self, today: date) -> Iterator[Waiver]:
        """Yield a waiver, good for today, for each subject."""
        for rule, flag, subjects in (
            (Rule.DATA_LOSS, "--allow-data-loss", self.data_loss),
            (Rule.LIFTED_DENIAL, "--lift-denial", self.lifted_denials),
        ):
            yield from (
                Waiver(rule=rule, subject=subject, reason=flag, expires=today)
                for subject in subjects
                if subject.strip()
            )


NO_HARM_ALLOWED = AllowedHarm()


def unspent(lab: Lab, base: Lab | None) -> list[Waiver]:
    """Return the waivers that can allow the harm of a change from `base`, which is None or `lab` if it is not known.

    A waiver of data-loss is for the change that adds or alters it. Otherwise it would let a later change destroy the
    resource again.
    """
    spent = base.waivers if base is not None and base is not lab else ()
    return [waiver for waiver in lab.waivers if waiver.rule is not Rule.DATA_LOSS or waiver not in spent]


def notes(waivers: Iterable[Waiver], usable: Sequence[Waiver], found: Sequence[Finding], today: date) -> Iterator[str]:
    """Yield a note for each waiver of data-loss that allows nothing in this change."""
    yield from Waivers(usable, today).idle(found, [Rule.DATA_LOSS])
    for waiver in waivers:
        if waiver not in usable and waiver.expires >= today:
            yield (
                f"The waiver of {waiver.rule} for {waiver.subject!r} was for an earlier change, and covers nothing. "
                "Remove it, or give it a new reason to allow another loss."
            )


def judge(
    operations: Sequence[Operation],
    deployed: Sequence[PlannedResource],
    waivers: Iterable[Waiver],
    allowed: AllowedHarm,
    today: date,
) -> tuple[list[Finding], list[WaivedFinding]]:
    """Return the findings that stand, and those that are allowed or waived."""
    found = [*_data_loss(operations), *_lifted_denials(operations), *_cluster_zones(operations, deployed)]
    return Waivers([*waivers, *allowed.waivers(today)], today).apply(found)


def _data_loss(operations: Iterable[Operation]) -> Iterator[Finding]:
    for operation in operations:
        if not operation.loses_data:
            continue
        if not operation.may_destroy_data:
            yield _finding(Rule.DATA_LOSS, operation, "would delete data that is kept today", operation.expires)
            continue
        fate = {Op.DELETE: "would be deleted", Op.REPLACE: "would be replaced"}.get(operation.op, "may be replaced")
        causes = [change for change in operation.properties if change.replaces or not operation.certain]
        details = [f"{change.path} changes from {change.before} to {change.after}" for change in causes]
        details += ["is protected, so the engine will refuse"] if operation.protected else []
        yield _finding(Rule.DATA_LOSS, operation, f"{fate}, and its data lost", details or [fate])


def _lifted_denials(operations: Iterable[Operation]) -> Iterator[Finding]:
    for operation in operations:
        if not operation.lifted_denials:
            continue
        details = [f"has the Deny statement {name}, which the stacks do not" for name in operation.lifted_denials]
        yield _finding(Rule.LIFTED_DENIAL, operation, "would lose a Deny that was added by hand", details)


def _cluster_zones(operations: Iterable[Operation], deployed: Sequence[PlannedResource]) -> Iterator[Finding]:
    """Find the subnets that would be deleted while a cluster still uses them.

    EKS keeps interfaces in a cluster's subnets, so AWS would refuse the deletion, but only after much else had gone.
    """
    ending = {operation.urn: operation for operation in operations if operation.op in (Op.DELETE, Op.REPLACE)}
    subnets = {
        resource.id: ending[resource.urn]
        for resource in deployed
        if resource.type == "ec2.Subnet" and resource.urn in ending
    }
    for cluster in (resource for resource in deployed if resource.type == "eks.Cluster" and resource.urn not in ending):
        for subnet in filter(None, map(subnets.get, cluster["vpcConfig"]["subnetIds"])):
            detail = f"is one of the subnets of the cluster {cluster['name']}"
            yield _finding(Rule.CLUSTER_ZONE, subnet, "would go from under its cluster", [detail])


def _finding(rule: Rule, operation: Operation, fate: str, details: Iterable[str]) -> Finding:
    steps = [EvidenceStep("resource", operation.label, detail) for detail in details]
    return Finding(rule, operation.label, f"{operation.label} {fate}", steps, target=names.stack_owner(operation.stack))
