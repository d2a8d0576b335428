"""One provider for each role that a stack runs as."""

import pulumi_aws as aws
from pulumi import Input

from bulkhead.aws.component import Scope


def provider(
    name: str, scope: Scope, role_arn: Input[str] | None = None, *, session_policy: Input[str] | None = None
) -> aws.Provider:
    """Return a provider that gives the scope's tags to all that it creates. With no role, it runs as the caller."""
    role = aws.ProviderAssumeRoleArgs(role_arn=role_arn, session_name="bulkhead", policy=session_policy)
    return aws.Provider(
        name,
        region=scope.region,
        assume_roles=None if role_arn is None else [role],
        default_tags=aws.ProviderDefaultTagsArgs(tags=scope.all_tags),
    )
