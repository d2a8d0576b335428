"""Run every check over an estate, and gather the results into one report."""

from collections.abc import Iterable, Iterator
from datetime import date

from bulkhead.estate.model import Estate
from bulkhead.isolation.check_context import CheckContext
from bulkhead.isolation.checks import (
    access,
    coverage,
    delegations,
    exposure,
    filters,
    flows,
    guardrails,
    links,
    paths,
    stages,
    transfers,
    zones,
)
from bulkhead.isolation.checks.permissions import PermissionsCheck
from bulkhead.isolation.findings import Finding, Grant, IsolationReport, WaivedFinding
from bulkhead.isolation.iam.patterns import like
from bulkhead.isolation.ownership import Ownership
from bulkhead.spec import names
from bulkhead.spec.model import Waiver
from bulkhead.spec.verification import Rule

# These rules report that something is missing, which it may only seem to be while part of the estate is unread.
_ABSENCE_RULES = (Rule.FLOW_BROKEN, Rule.DNS_BROKEN)


def verify(estate: Estate, ownership: Ownership, today: date, also: Iterable[Finding] | None = None) -> IsolationReport:
    """Check an estate's isolation, and return the report.

    `today` decides which waivers have expired. `also` has the findings from the Argo CD manifests, or is None if those
    were not read.
    """
    context = CheckContext(estate, ownership)
    blind_spots = list(coverage.check(context))
    unjudged = list(coverage.unjudged(context))
    fully_read = not blind_spots and not any(
        finding.rule is Rule.UNDECIDED for finding in waive(unjudged, ownership.waivers, today)[0]
    )
    doubts = [*blind_spots, *unjudged, *coverage.opaque(context)]
    results = [*doubts, *_checks(context, fully_read=fully_read), *(also or ())]
    findings: dict[tuple[Rule, str], Finding] = {}
    for result in results:
        if isinstance(result, Finding) and (fully_read or result.rule not in _ABSENCE_RULES):
            findings.setdefault((result.rule, result.subject), result)
    ordered = sorted(findings.values(), key=lambda finding: (list(Rule).index(finding.rule), finding.subject))

    return IsolationReport(
        *waive(ordered, ownership.waivers, today),
        sorted({result for result in results if isinstance(result, Grant)}),
        list(_notes(context, ordered, today, with_manifests=also is not None)),
        sorted(account for account, owner in ownership.accounts.items() if owner == names.MANAGEMENT),
        _counts(context),
        estate.coverage,
        estate.services_read,
    )


def waive(
    findings: Iterable[Finding], waivers: Iterable[Waiver], today: date
) -> tuple[list[Finding], list[WaivedFinding]]:
    """Return the findings that stand, and those that are waived, each with the first current waiver that covers it."""
    current = [waiver for waiver in waivers if waiver.expires >= today]
    standing, waived = [], []
    for finding in findings:
        if covering := next((waiver for waiver in current if _covers(waiver, finding)), None):
            waived.append(WaivedFinding(**vars(finding), reason=covering.reason, expires=covering.expires))
        else:
            standing.append(finding)
    return standing, waived


def _checks(context: CheckContext, *, fully_read: bool) -> Iterator[Finding | Grant]:
    """Run the checks of each chosen area. Those that look for a lab's own resources need a fully read estate."""
    areas = context.ownership.areas
    if "network" in areas:
        seen = paths.survey(context)
        yield from paths.check(context, seen)
        yield from flows.check(context, seen)
        for check in (exposure.check, links.check, filters.check):
            yield from check(context)
    if "iam" in areas:
        for check in (access.check, transfers.check, delegations.check):
            yield from check(context)
    if "dns" in areas:
        yield from zones.check(context)
    if context.lab and fully_read:
        yield from PermissionsCheck(context, context.lab).check()
        yield from guardrails.check(context, context.lab)
        yield from stages.check(context)


def _covers(waiver: Waiver, finding: Finding) -> bool:
    return waiver.rule is finding.rule and like(waiver.subject, finding.subject)


def _notes(context: CheckContext, findings: Iterable[Finding], today: date, *, with_manifests: bool) -> Iterator[str]:
    """Yield what the reader should know besides the findings: idle waivers, and whatever was not checked."""
    ownership = context.ownership
    for waiver in ownership.waivers:
        if waiver.expires < today:
            yield f"The waiver of {waiver.rule} for {waiver.subject!r} ran out on {waiver.expires}."
        elif waiver.rule.is_about_a_change or (waiver.rule.is_about_manifests and not with_manifests):
            continue
        elif not any(_covers(waiver, finding) for finding in findings):
            yield f"The waiver of {waiver.rule} for {waiver.subject!r} matches no finding."
    if (lab := context.lab) and lab.organization.id:
        unbound = not all(map(lab.has_guardrails, lab.member_accounts))
        policies = ", and the SCPs on accounts in its own units" if unbound else ""
        yield f"Not checked, as they are the organisation's own: its trail{policies}."
    if skipped := [area for area in ("network", "iam", "dns") if area not in ownership.areas]:
        yield f"Not checked, as the owners file asks: {', '.join(skipped)}."
    if absent := coverage.not_given(context):
        yield f"Not checked, as the snapshot lacks them: {', '.join(absent)}."
    if unowned := [vpc.id for vpc in context.network.vpcs.values() if not ownership.of(vpc)]:
        yield f"VPCs with no owner: {len(unowned)}, such as {unowned[0]}. Only the paths through them were checked."


def _counts(context: CheckContext) -> dict[str, int]:
    estate, tenants = context.estate, len(context.ownership.tenants)
    return {
        "tenants": tenants,
        "subnets": len(estate.network.subnets),
        "interfaces": len(estate.network.interfaces),
        "resources": len(estate.access.resources),
        "zones": len(estate.dns.zones),
    }
