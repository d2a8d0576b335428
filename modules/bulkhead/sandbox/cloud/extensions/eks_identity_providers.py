"""EKS: a cluster's identity providers. The sandbox cannot associate one, so the list is always empty."""

from typing import Any

from moto.core.responses import ActionResult
from moto.eks.responses import EKSResponse

from bulkhead.sandbox.cloud.extensions.eks import cluster_of
from bulkhead.sandbox.cloud.patching import missing


@missing(EKSResponse)
def list_identity_provider_configs(call: Any) -> Any:
    cluster_of(call)
    return ActionResult({"identityProviderConfigs": []})
