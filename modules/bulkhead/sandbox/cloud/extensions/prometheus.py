"""Managed Prometheus: a workspace's resource policy."""

import json
from typing import Any

from moto.amp import urls
from moto.amp.exceptions import WorkspaceNotFound
from moto.amp.responses import PrometheusServiceResponse

from bulkhead.sandbox.cloud.patching import extra, missing

urls.url_paths["{0}/workspaces/(?P<workspace_id>[^/]+)/policy$"] = PrometheusServiceResponse.dispatch

_ACTIVE = {"policyStatus": "ACTIVE", "revisionId": "1"}


def _workspace_id(call: Any) -> str:
    return str(call.path.split("/")[-2])


def _stored(call: Any) -> dict[str, str]:
    return extra(call.amp_backend.describe_workspace(_workspace_id(call)), "policy")


@missing(PrometheusServiceResponse)
def put_resource_policy(call: Any) -> str:
    _stored(call)["policyDocument"] = call._get_param("policyDocument")
    return json.dumps(_ACTIVE)


@missing(PrometheusServiceResponse)
def describe_resource_policy(call: Any) -> str:
    if not (stored := _stored(call)):
        raise WorkspaceNotFound(_workspace_id(call))  # AWS gives a missing policy the same error code.
    return json.dumps(stored | _ACTIVE)


@missing(PrometheusServiceResponse)
def delete_resource_policy(call: Any) -> str:
    _stored(call).clear()
    return "{}"
