"""The Kubernetes providers of Pulumi and Terraform: bindings of roles, and the few types that let nobody in."""

from bulkhead.services.base.documents import one_or_many
from bulkhead.services.base.facts import Delegation
from bulkhead.services.base.planned import NotModelledError, Plan, PlannedResource
from bulkhead.services.base.types import Harmless, Modelled, Service, Unmodelled

_STRANGERS = ("system:anonymous", "system:unauthenticated")
_RBAC = "kubernetes:rbac.authorization.k8s.io/v1"


def _binding(plan: Plan, resource: PlannedResource) -> None:
    """Judge a binding. One for the cluster's own service accounts lets nobody in from outside it.

    A plan does not show which cluster its provider works on, so a stack's clusters must all be in one account.
    """
    subjects = [subject for subject in resource["subjects"] or resource["subject"] or () if subject]
    if not (people := [subject["name"] for subject in subjects if subject["kind"] != "ServiceAccount"]):
        return
    if not (strangers := [name for name in people if name in _STRANGERS]):
        raise NotModelledError("it gives a role to a user or a group, and who that is in AWS is not modelled")
    clusters = {cluster.account: cluster for cluster in plan.by_type["eks.Cluster"] if cluster.stack == resource.stack}
    if len(clusters) != 1:
        raise NotModelledError("it gives a role to anyone who can reach its cluster")
    [cluster], [role] = clusters.values(), one_or_many(resource["roleRef"])
    power = f"use the Kubernetes role {role['name']} with no credentials"
    plan.state(cluster, *(Delegation(name, power, [cluster.account]) for name in strangers))


def _in_terraform(*names: str) -> list[str]:
    return [f"terraform:kubernetes_{name}{version}" for name in names for version in ("", "_v1")]


_BINDINGS = (
    f"{_RBAC}:ClusterRoleBinding",
    f"{_RBAC}:RoleBinding",
    *_in_terraform("cluster_role_binding", "role_binding"),
)
_ROLES = (f"{_RBAC}:ClusterRole", f"{_RBAC}:Role", *_in_terraform("cluster_role", "role"))
_LIMITS = (
    "kubernetes:core/v1:LimitRange",
    "kubernetes:core/v1:ResourceQuota",
    "kubernetes:policy/v1:PodDisruptionBudget",
    "kubernetes:scheduling.k8s.io/v1:PriorityClass",
    *_in_terraform("limit_range", "resource_quota", "pod_disruption_budget", "priority_class"),
)
_NAMESPACES = ("kubernetes:core/v1:Namespace", *_in_terraform("namespace"))
_SERVICE_ACCOUNTS = ("kubernetes:core/v1:ServiceAccount", *_in_terraform("service_account"))
_CHARTS = ("kubernetes:helm.sh/v3:Release", "terraform:helm_release", "terraform:kubernetes_manifest")

SERVICE = Service(
    "Kubernetes",
    {
        **dict.fromkeys(_BINDINGS, Modelled(_binding)),
        **dict.fromkeys(_ROLES, Harmless("A role gives nothing until it is bound, and bindings are judged.")),
        **dict.fromkeys(_LIMITS, Harmless("It only limits or orders the cluster's own pods.")),
        **dict.fromkeys(_NAMESPACES, Harmless("It only groups the cluster's objects.", holds_data=True)),
        **dict.fromkeys(_SERVICE_ACCOUNTS, Harmless("It gets a role of AWS only if the role's trust allows it.")),
        **dict.fromkeys(_CHARTS, Unmodelled("make anything in a cluster, such as a load balancer", holds_data=True)),
    },
    bears_on_the_network=True,
)
