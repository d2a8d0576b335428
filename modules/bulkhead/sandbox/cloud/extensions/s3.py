"""S3: bucket policies are stored, not enforced."""

from typing import Any

from moto.iam.access_control import PermissionResult
from moto.s3.models import FakeBucket

from bulkhead.sandbox.cloud.patching import instead


@instead(FakeBucket)
def get_permission(bucket: Any, action: str, resource: str) -> Any:
    """moto reads a policy without its principals or most conditions, so any Deny would lock out the owner."""
    return PermissionResult.NEUTRAL
