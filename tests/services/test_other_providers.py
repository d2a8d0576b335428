import pytest

from bulkhead.services.base.planned import UNKNOWN

BINDING = "kubernetes:rbac.authorization.k8s.io/v1:ClusterRoleBinding"


@pytest.mark.parametrize(
    ("kind", "inputs", "rules"),
    [
        ("random:index/randomId:RandomId", {"byteLength": 4}, set()),
        ("terraform:random_uuid", {}, set()),
        ("terraform:terraform_data", {"input": 1}, set()),
        ("terraform:provisioner", {"command": "true"}, {"unmodelled"}),
        ("command:local:Command", {"create": "true"}, {"unmodelled"}),
    ],
)
def test_a_type_that_runs_no_code_and_touches_no_cloud_is_harmless(plan, kind, inputs, rules):
    plan.add(kind, **inputs)
    assert plan.rules() == rules


@pytest.mark.parametrize(
    ("subject", "has_cluster", "rules"),
    [
        ({"kind": "ServiceAccount", "name": "job"}, True, set()),
        ({"kind": "Group", "name": "developers"}, True, {"unmodelled"}),
        ({"kind": "Group", "name": "system:unauthenticated"}, True, {"delegated-access"}),
        ({"kind": "User", "name": "system:anonymous"}, False, {"unmodelled"}),
    ],
)
@pytest.mark.parametrize("is_terraform", [True, False])
def test_a_kubernetes_role_may_not_be_bound_to_strangers(plan, is_terraform, subject, has_cluster, rules):
    if has_cluster:
        plan.add("eks.Cluster", vpcConfig={"subnetIds": [plan.network()[1].id], "endpointPublicAccess": False})
    before, role = plan.rules(), {"name": "cluster-admin"}
    if is_terraform:
        plan.add("terraform:kubernetes_cluster_role_binding_v1", account="", subject=[subject], roleRef=[role])
    else:
        plan.add(BINDING, account="", subjects=[subject], roleRef=role)
    assert plan.rules() - before == rules


@pytest.mark.parametrize(
    ("kind", "inputs", "passes"),
    [
        ("kubernetes:batch/v1:Job", {"metadata": {"name": "train"}}, True),
        ("kubernetes:core/v1:ConfigMap", {"metadata": {"name": "settings"}}, True),
        ("kubernetes:core/v1:ConfigMap", {"metadata": {"name": "aws-auth"}}, False),
        ("kubernetes:core/v1:ConfigMap", {"metadata": UNKNOWN}, False),
        ("terraform:kubernetes_config_map_v1", {"metadata": [{"name": "settings", "uid": UNKNOWN}]}, True),
        ("terraform:kubernetes_config_map_v1", {"metadata": [{"name": "aws-auth", "uid": UNKNOWN}]}, False),
        ("kubernetes:core/v1:Secret", {"type": "Opaque"}, True),
        ("kubernetes:core/v1:Secret", {"type": "kubernetes.io/service-account-token"}, False),
        ("kubernetes:core/v1:Service", {"spec": {"ports": [{"port": 80}]}}, True),
        ("terraform:kubernetes_service_v1", {"spec": [{"type": "LoadBalancer"}]}, False),
        ("kubernetes:core/v1:Service", {"metadata": {"annotations": {"prometheus.io/scrape": "true"}}}, True),
        (
            "kubernetes:core/v1:Service",
            {"metadata": {"annotations": {"service.beta.kubernetes.io/aws-load-balancer-type": "nlb-ip"}}},
            False,
        ),
    ],
)
def test_what_stays_inside_a_cluster_passes(plan, kind, inputs, passes):
    plan.add(kind, account="", **inputs)
    assert plan.rules() == (set() if passes else {"unmodelled"})
