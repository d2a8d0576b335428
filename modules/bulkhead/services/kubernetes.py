"""The Kubernetes providers of Pulumi and Terraform: bindings of roles, and the types that stay inside a cluster."""

from typing import Any

from bulkhead.services.base.documents import one_or_many
from bulkhead.services.base.facts import Delegation
from bulkhead.services.base.inputs import values_at
from bulkhead.services.base.planned import UNKNOWN, NotModelledError, Plan, PlannedResource
from bulkhead.services.base.types import Harmless, Modelled, Service, Unmodelled

_STRANGERS = ("system:anonymous", "system:unauthenticated")
_PLAIN_SECRETS = ("Opaque", "kubernetes.io/basic-auth", "kubernetes.io/dockerconfigjson", "kubernetes.io/tls")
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


def _config_map(plan: Plan, resource: PlannedResource) -> None:
    """Refuse the one ConfigMap by which EKS admits AWS's principals. The others only hold settings."""
    if any(name == "aws-auth" or UNKNOWN in name for name in _metadata(resource, "name")):
        raise NotModelledError("it is or may be aws-auth, which can let any account's role into its cluster")


def _service(plan: Plan, resource: PlannedResource) -> None:
    """Refuse a Service that asks for a load balancer by annotation, as one of any type can."""
    annotations = _metadata(resource, "annotations")
    if any(given == UNKNOWN or "aws-load-balancer" in str(given) for given in annotations):
        raise NotModelledError("its annotations may ask for a load balancer, which is not modelled")


def _metadata(resource: PlannedResource, key: str) -> list[Any]:
    """Return a field of an object's metadata. Other fields, such as its UID, are unknown in every plan."""
    return list(values_at(dict.get(resource.values, "metadata"), key))


def _in_terraform(*names: str) -> list[str]:
    return [f"terraform:kubernetes_{name}{version}" for name in names for version in ("", "_v1")]


_BINDINGS = (
    f"{_RBAC}:ClusterRoleBinding",
    f"{_RBAC}:RoleBinding",
    *_in_terraform("cluster_role_binding", "role_binding"),
)
_ROLES = (f"{_RBAC}:ClusterRole", f"{_RBAC}:Role", *_in_terraform("cluster_role", "role"))
_LIMITS = (
    "kubernetes:autoscaling/v1:HorizontalPodAutoscaler",
    "kubernetes:autoscaling/v2:HorizontalPodAutoscaler",
    "kubernetes:core/v1:LimitRange",
    "kubernetes:core/v1:ResourceQuota",
    "kubernetes:networking.k8s.io/v1:NetworkPolicy",
    "kubernetes:policy/v1:PodDisruptionBudget",
    "kubernetes:scheduling.k8s.io/v1:PriorityClass",
    *_in_terraform("limit_range", "resource_quota", "pod_disruption_budget", "priority_class"),
    *_in_terraform("horizontal_pod_autoscaler", "network_policy"),
    "terraform:kubernetes_horizontal_pod_autoscaler_v2",
)
_PODS = (
    "kubernetes:apps/v1:DaemonSet",
    "kubernetes:apps/v1:Deployment",
    "kubernetes:apps/v1:StatefulSet",
    "kubernetes:batch/v1:CronJob",
    "kubernetes:batch/v1:Job",
    "kubernetes:core/v1:Pod",
    *_in_terraform("cron_job", "deployment", "job", "pod", "stateful_set"),
    "terraform:kubernetes_daemon_set_v1",
    "terraform:kubernetes_daemonset",
)
_SERVICES = ("kubernetes:core/v1:Service", *_in_terraform("service"))
_CONFIG_MAPS = ("kubernetes:core/v1:ConfigMap", *_in_terraform("config_map"))
_SECRETS = ("kubernetes:core/v1:Secret", *_in_terraform("secret"))
_STORAGE_CLASSES = ("kubernetes:storage.k8s.io/v1:StorageClass", *_in_terraform("storage_class"))
_CLAIMS = ("kubernetes:core/v1:PersistentVolumeClaim", *_in_terraform("persistent_volume_claim"))
_NAMESPACES = ("kubernetes:core/v1:Namespace", *_in_terraform("namespace"))
_SERVICE_ACCOUNTS = ("kubernetes:core/v1:ServiceAccount", *_in_terraform("service_account"))
_CHARTS = ("kubernetes:helm.sh/v3:Release", "terraform:helm_release", "terraform:kubernetes_manifest")

SERVICE = Service(
    "Kubernetes",
    {
        **dict.fromkeys(_BINDINGS, Modelled(_binding)),
        **dict.fromkeys(_CONFIG_MAPS, Modelled(_config_map)),
        **dict.fromkeys(
            _SERVICES, Modelled(_service, only_if={"spec.type": ("ClusterIP", "ExternalName", "NodePort")})
        ),
        **dict.fromkeys(_PODS, Harmless("Its pods run on the cluster's nodes, which are judged.")),
        # A secret of a service account's type is a token, with which its holder can call the cluster.
        **dict.fromkeys(_SECRETS, Harmless("It only keeps a value in the cluster.", only_if={"type": _PLAIN_SECRETS})),
        **dict.fromkeys(_STORAGE_CLASSES, Harmless("It only says how the cluster's volumes are made.")),
        **dict.fromkeys(_CLAIMS, Harmless("Only the cluster's own pods can mount its volume.", holds_data=True)),
        **dict.fromkeys(_ROLES, Harmless("A role gives nothing until it is bound, and bindings are judged.")),
        **dict.fromkeys(_LIMITS, Harmless("It only limits or orders the cluster's own pods.")),
        **dict.fromkeys(_NAMESPACES, Harmless("It only groups the cluster's objects.", holds_data=True)),
        **dict.fromkeys(_SERVICE_ACCOUNTS, Harmless("It gets a role of AWS only if the role's trust allows it.")),
        **dict.fromkeys(_CHARTS, Unmodelled("make anything in a cluster, such as a load balancer", holds_data=True)),
    },
    bears_on_the_network=True,
)
