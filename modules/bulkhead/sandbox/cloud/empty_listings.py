"""The calls that read something which moto can neither make nor list. As there is none of it, the answer is empty."""

from werkzeug.wrappers import Response

from bulkhead.sandbox.cloud.call import Call

_ACTIONS = frozenset(
    (
        "elasticfilesystem:DescribeReplicationConfigurations",
        "fsx:DescribeDataRepositoryAssociations",
        "glacier:GetVaultAccessPolicy",
        "glacier:GetVaultLock",
        "logs:DescribeAccountPolicies",
        "s3:ListAccessPointsForObjectLambda",
        "s3tables:GetTableBucketPolicy",
        "s3tables:GetTableBucketReplication",
        "s3tables:GetTablePolicy",
    )
)


def answer(call: Call) -> Response | None:
    """Return the empty answer to such a call, or None if it is any other."""
    if call.action not in _ACTIONS:
        return None
    return Response("<Result/>" if call.protocol == "rest-xml" else "{}")
