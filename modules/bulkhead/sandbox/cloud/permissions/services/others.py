"""The access checks of EKS's calls, and of the services whose resources are known only by their ARNs."""

from collections.abc import Iterator

from moto.eks.models import eks_backends

from bulkhead.isolation.iam import actions
from bulkhead.sandbox.cloud.call import Call
from bulkhead.sandbox.cloud.permissions.needs import AccessCheck, PolicyResource, by_action, regional, tags_in
from bulkhead.sandbox.cloud.permissions.services import iam

# This gives the parameter that names a role, and the service that it is passed to.
_PASSED = {
    "eks:CreateAddon": ("serviceAccountRoleArn", "eks"),
    "eks:CreateCluster": ("roleArn", "eks"),
    "eks:CreateNodegroup": ("nodeRole", "eks"),
    "eks:CreatePodIdentityAssociation": ("roleArn", "pods.eks"),
    "eks:UpdatePodIdentityAssociation": ("roleArn", "pods.eks"),
    "rds:CreateDBInstance": ("MonitoringRoleArn", "rds"),
}


def needs(call: Call, account: str) -> Iterator[AccessCheck]:
    if call.service == "eks" and actions.resource_types(call.action).keys() == {"cluster"}:
        name = call.parameters.get("clusterName") or call.parameters.get("name")
        yield AccessCheck(call.action, _cluster(call, account, name))
    elif call.action == "ssm:GetParameter" and (name := call.parameters.get("Name", "")).startswith("/aws/service/"):
        yield AccessCheck(call.action, PolicyResource(regional(call, "", f"parameter{name}")))
    elif call.service == "apigateway":  # Its actions are HTTP's methods.
        yield AccessCheck(f"apigateway:{call.request.method}", None)
    elif call.service == "lambda" and call.operation in ("Invoke", "InvokeWithResponseStream"):
        yield by_action("lambda:InvokeFunction")
    else:
        yield by_action(call.action)
    if call.action in _PASSED:
        parameter, service = _PASSED[call.action]
        yield from iam.passing(call.parameters.get(parameter), service)


def _cluster(call: Call, account: str, name: str | None) -> PolicyResource:
    cluster = eks_backends[account][call.region].clusters.get(name)
    return PolicyResource(regional(call, account, f"cluster/{name}"), tags=tags_in(cluster and cluster.tags))
