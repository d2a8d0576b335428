"""State that a resource which has no policy is shared with a list of principals."""

from collections.abc import Iterable

from bulkhead.services.base.facts import ResourcePolicy
from bulkhead.services.base.resources import ResourceKind, share_statements


def shared_with(kind: ResourceKind, arn: str, name: str, recipients: Iterable[str]) -> ResourcePolicy:
    """Return the fact that the recipients may take the kind's actions. Each is an account, a principal or "all"."""
    statements = share_statements(kind, recipients)
    return ResourcePolicy(kind.name, arn, name, {"Statement": statements} if statements else None, "shares")
