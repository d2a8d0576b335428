"""Identity Center: a permission set is provisioned to each account that it is assigned in, as on AWS."""

from typing import Any

from moto.ssoadmin.models import SSOAdminBackend

from bulkhead.sandbox.cloud.patching import Method, around


@around(SSOAdminBackend)
def list_accounts_for_provisioned_permission_set(
    original: Method, backend: Any, instance_arn: str, permission_set_arn: str
) -> list[str]:
    assigned = (
        assignment.target_id
        for assignment in backend.account_assignments
        if assignment.permission_set_arn == permission_set_arn
    )
    return sorted({*original(backend, instance_arn, permission_set_arn), *assigned})
