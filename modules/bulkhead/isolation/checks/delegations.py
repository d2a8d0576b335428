"""Check the powers over accounts that the organisation hands out, which no policy in those accounts shows."""

from collections.abc import Iterator

from bulkhead.isolation.check_context import CheckContext
from bulkhead.isolation.findings import OUTSIDE, Finding, Grant
from bulkhead.isolation.steps import EvidenceStep
from bulkhead.services.base.facts import Delegation
from bulkhead.spec.verification import Rule


def check(context: CheckContext) -> Iterator[Finding | Grant]:
    """Yield each power over another owner's account, and a finding if a tenant or an outsider holds it."""
    ownership = context.ownership
    for _, delegation in context.estate.stated(Delegation):
        holder = ownership.accounts.get(delegation.holder, OUTSIDE)
        steps = [EvidenceStep("delegation", delegation.holder, f"may {delegation.power}")]
        for owner in sorted(
            {ownership.accounts.get(account, holder) for account in delegation.accounts or ownership.accounts}
            - {holder}
        ):
            is_approved = holder != OUTSIDE and holder not in ownership.tenants
            yield Grant(holder, owner, "iam", delegation.power, is_approved)
            if not is_approved:
                subject, summary = (
                    f"{holder} -> {owner} {delegation.power}",
                    f"{holder} may {delegation.power} in {owner}",
                )
                yield Finding(Rule.DELEGATED_ACCESS, subject, summary, steps, holder, owner)
