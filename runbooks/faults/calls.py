"""Probes that make real calls to the cloud."""

from collections.abc import Callable

from bulkhead.aws_client import CallError
from bulkhead.runbook import Stage
from bulkhead.spec import names


def error_code(call: Callable[[], object]) -> str | None:
    """Make a call, and return the error code with which AWS refuses it, or None if it succeeds."""
    try:
        call()
    except CallError as error:
        if not error.code:
            raise
        return str(error.code)
    return None


def deploy_role_error(stage: Stage, tenant: str, *, tagged: bool = False) -> str | None:
    """Assume a tenant's deploy role as the runner does, or `tagged` as Argo CD does, and return any error code."""
    outputs, deployer = stage.outputs(tenant), stage.aws(names.PLATFORM, names.DEPLOYER)
    request = {"RoleArn": outputs["deploy_role_arn"], "ExternalId": outputs["external_id"], "RoleSessionName": "deploy"}
    if tagged:
        request["Tags"] = [{"Key": "kubernetes-namespace", "Value": "argocd"}]
    return error_code(lambda: deployer.one("sts assume_role", **request))
