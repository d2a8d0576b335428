"""Logging in to a tenant's EKS cluster as the role that a caller has assumed."""

import base64
from collections.abc import Callable
from typing import TYPE_CHECKING

from botocore.auth import SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from bulkhead.scheduling.kubernetes import enrolment
from bulkhead.scheduling.kubernetes.api import ClusterClient

if TYPE_CHECKING:
    from bulkhead.aws_client import Caller
    from bulkhead.spec.model import Lab, Tenant


def token(caller: "Caller", cluster: str) -> str:
    """Return the token that `aws eks get-token` would: a presigned GetCallerIdentity request, for this cluster only."""
    keys = (caller.settings[name] for name in ("aws_access_key_id", "aws_secret_access_key", "aws_session_token"))
    url = f"https://sts.{caller.region}.amazonaws.com/?Action=GetCallerIdentity&Version=2011-06-15"
    request = AWSRequest("GET", url, headers={"x-k8s-aws-id": cluster})
    SigV4QueryAuth(Credentials(*keys), "sts", caller.region, expires=60).add_auth(request)
    return f"k8s-aws-v1.{base64.urlsafe_b64encode(request.url.encode()).decode().rstrip('=')}"


def connect(lab: "Lab", tenant: "Tenant", caller: Callable[[], "Caller"]) -> ClusterClient:
    """Return a client for the tenant's cluster. `caller` is asked for each request, so it can renew its credentials."""
    cluster = enrolment.describe(lab, tenant.name, caller())
    authority = base64.b64decode(cluster["certificateAuthority"]["data"]).decode(errors="replace")
    return ClusterClient(cluster["endpoint"], authority, lambda: token(caller(), cluster["name"]))
