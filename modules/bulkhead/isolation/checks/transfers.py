"""Check where AWS copies data to: replicas, logs, backups and the like."""

from collections.abc import Iterator

from bulkhead.isolation.check_context import CheckContext
from bulkhead.isolation.findings import OUTSIDE, Finding, Grant
from bulkhead.isolation.steps import EvidenceStep
from bulkhead.services.base.facts import Transfer
from bulkhead.spec.verification import Rule


def check(context: CheckContext) -> Iterator[Finding | Grant]:
    """Yield each copy that leaves its owner, and a finding unless it goes to a shared account."""
    ownership = context.ownership
    for account, transfer in context.estate.stated(Transfer):
        if not (owner := ownership.accounts.get(account)):
            continue
        far_account = _destination_account(context, transfer)
        receiver = ownership.accounts.get(far_account, OUTSIDE)
        if receiver == owner:
            continue
        what = context.by_owner(f"{transfer.how} of {transfer.what} to {transfer.destination}")
        steps = [EvidenceStep("transfer", transfer.what, f"its {transfer.how} goes to {transfer.destination}")]
        if not far_account:
            summary = f"the {what} goes to an account that is not known"
            yield Finding(Rule.UNDECIDED, f"{owner} {what}", summary, steps, target=owner)
            continue
        is_approved = receiver != OUTSIDE and receiver not in ownership.tenants
        yield Grant(receiver, owner, "iam", f"receive the {what}", is_approved)
        if not is_approved:
            summary = f"{far_account if receiver == OUTSIDE else receiver} receives the {what}, from {owner}"
            yield Finding(Rule.DATA_TRANSFER, f"{owner} -> {receiver} {what}", summary, steps, receiver, owner)


def _destination_account(context: CheckContext, transfer: Transfer) -> str:
    """Return the account that receives a copy, or nothing if that is not known. A bucket's ARN names no account."""
    if not transfer.destination.startswith("arn:"):
        return transfer.destination_account or OUTSIDE
    resource = context.directory.resource(transfer.destination)
    return (
        resource.account if resource else "".join(transfer.destination.split(":")[4:5]) or transfer.destination_account
    )
