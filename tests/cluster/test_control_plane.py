"""The generated manifests and the drain, against the real API server, scheduler and controller manager."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import psutil
import pytest
import yaml
from filelock import FileLock
from kubernetes import client

from bulkhead import processes
from bulkhead.errors import BulkheadError
from bulkhead.fleet.instances import Instance
from bulkhead.sandbox.cluster.cluster import LocalClusters
from bulkhead.sandbox.cluster.folder import MARK, NodeRecord
from bulkhead.scheduling.kubernetes import drain, marks, survey
from bulkhead.scheduling.kubernetes.api import ClusterClient
from bulkhead.scheduling.kubernetes.objects import is_ready
from bulkhead.spec import load
from support.clusters import (
    GPU,
    TOLERATION,
    container,
    eventually,
    fetch_programs,
    generated,
    is_serving,
    pod,
    refusal,
    spec,
    workload,
)
from support.commands import REPOSITORY

pytestmark = pytest.mark.sandbox

LAB = load.loads("""
version: 1
name: demo
platform: {cidr: 10.0.0.0/16}
tenants:
  - name: a
    cidr: 10.10.0.0/16
    gpu_hosts: {count: 4, scheduler: kubernetes, settings: {nvidia_mig_profiles: [3g.40gb, 3g.40gb]}}
    cluster: {gpus_per_pod: 4, namespaces: [{name: a}, {name: a-gpu, gpus: 12}]}
""").lab
PLAIN, APPROVED = "a", "a-gpu"
HOSTS = [Instance(f"i-{n}", f"gpu-{n}", "a", f"zone-{n % 2}", "p5.48xlarge", "", "H100", 8) for n in range(4)]
HOST, ANOTHERS = HOSTS[0], HOSTS[3]
OPEN = {"gpu-0", "gpu-1", "gpu-2"}
MIG = "nvidia.com/mig-3g.40gb"


@pytest.fixture(scope="module")
def shared(tmp_path_factory, worker_id):
    """One cluster for all workers. The first to come starts it, and the last to leave ends it."""
    base = tmp_path_factory.getbasetemp()
    folder = (base if worker_id == "master" else base.parent) / "cluster"
    folder.mkdir(exist_ok=True)
    cluster, lock = LocalClusters(folder / "sandbox").of("a"), FileLock(folder / "lock")
    with lock:
        (folder / f"{worker_id}.user").touch()
        if not cluster.running():
            fetch_programs()
            nodes = [
                NodeRecord("system", "zone-0", "m7i.large"),
                *(NodeRecord(host.name, host.zone, host.type, host.id, 8) for host in HOSTS),
            ]
            cluster.up(LAB, LAB.tenants[0], nodes, OPEN)
    yield cluster, lock
    with lock:
        (folder / f"{worker_id}.user").unlink()
        if not any(folder.glob("*.user")):
            cluster.down()


@pytest.fixture
def cluster(shared, monkeypatch):
    """The cluster, for this test alone. It is emptied afterwards."""
    cluster, lock = shared
    monkeypatch.setattr(drain, "_BINDING_SECONDS", 0)  # every test waits for its pods to be bound before it drains
    monkeypatch.setattr(drain, "_POLL_SECONDS", 0.1)
    with lock:
        yield cluster
        admin = cluster.api()
        for namespace in (PLAIN, APPROVED):
            empty(admin, namespace)
        quota = partial(admin.core.read_namespaced_resource_quota, "gpus", APPROVED)
        eventually(lambda: quota().status.used[f"requests.{GPU}"] == "0")
        admin.core.patch_node(HOST.name, {"spec": {"unschedulable": False}})
        for name in OPEN:
            drain.set_closed(admin, name, closed=False)


def empty(api, namespace):
    for delete_all in (
        client.AppsV1Api(api).delete_collection_namespaced_deployment,
        client.AppsV1Api(api).delete_collection_namespaced_daemon_set,
        client.BatchV1Api(api).delete_collection_namespaced_job,
        client.PolicyV1Api(api).delete_collection_namespaced_pod_disruption_budget,
    ):
        delete_all(namespace, propagation_policy="Background")

    def has_no_pods():
        api.core.delete_collection_namespaced_pod(namespace, grace_period_seconds=0)
        return not pods_in(api, namespace)

    eventually(lambda: not client.AppsV1Api(api).list_namespaced_replica_set(namespace).items)
    eventually(has_no_pods)


@pytest.fixture
def admin(cluster):
    return cluster.api()


@pytest.fixture
def deploy(cluster):
    return cluster.api("deploy")


@pytest.fixture
def kubernetes(deploy):
    return drain.KubernetesScheduler(lambda: deploy)


def pods_in(api, namespace, **selectors):
    return api.core.list_namespaced_pod(namespace, **selectors).items


def running(api, namespace, count, app=None):
    """Wait until there are exactly `count` pods and all are ready, and return their nodes."""

    def look():
        found = pods_in(api, namespace, label_selector=f"app={app}" if app else "")
        return len(found) == count and all(map(is_ready, found)) and sorted(pod.spec.node_name for pod in found)

    return eventually(look)


def why_pending(api, namespace, name):
    [condition] = eventually(lambda: api.core.read_namespaced_pod(name, namespace).status.conditions)
    assert (condition.type, condition.reason) == ("PodScheduled", "Unschedulable")
    return condition.message


def why_not_drained(kubernetes):
    with pytest.raises(BulkheadError, match="did not drain in time") as failure:
        kubernetes.drain(HOST, time.monotonic() + 0.5)
    return str(failure.value)


def on(name):
    return {"nodeSelector": {"kubernetes.io/hostname": name}}


def node(api, name):
    return next(node for node in survey.nodes(api) if node.name == name)


def test_only_the_api_server_listens_and_only_on_loopback_and_for_its_users(cluster, admin):
    found = processes.marked(MARK, str(cluster.folder.path))
    sockets = [sock for process in found for sock in process.net_connections() if sock.status == psutil.CONN_LISTEN]
    assert [f"https://{sock.laddr.ip}:{sock.laddr.port}" for sock in sockets] == [admin.server]
    for token in ("", "guess"):
        stranger = ClusterClient(admin.server, cluster.folder.certificate.read_text(), lambda token=token: token)
        assert "Unauthorized" in refusal(client.VersionApi(stranger).get_code)
    assert client.VersionApi(admin).get_code().minor == "34"


def test_cpu_pods_keep_off_gpu_nodes_even_when_the_system_pool_is_full(deploy):
    large = {"containers": [container() | {"resources": {"requests": {"cpu": "1500m"}}}]}
    deploy.core.create_namespaced_pod(APPROVED, pod("first", large))
    assert running(deploy, APPROVED, 1) == ["system"]
    deploy.core.create_namespaced_pod(APPROVED, pod("second", large))
    assert "1 Insufficient cpu" in (why := why_pending(deploy, APPROVED, "second"))
    assert "untolerated taint" in why


def test_a_gpu_pod_is_placed_only_with_the_toleration_and_only_on_an_open_node(deploy):
    deploy.core.create_namespaced_pod(APPROVED, pod("proper", spec(4)))
    assert running(deploy, APPROVED, 1)[0] in OPEN
    deploy.core.create_namespaced_pod(APPROVED, pod("intolerant", spec(1, tolerations=[])))
    deploy.core.create_namespaced_pod(APPROVED, pod("early", spec(1, **on(ANOTHERS.name))))
    for name in ("intolerant", "early"):
        assert "untolerated taint" in why_pending(deploy, APPROVED, name)
    assert sum(node.gpus_in_use for node in survey.nodes(deploy)) == 4


def tolerating(**toleration):
    return spec(1, tolerations=[TOLERATION, toleration])


def sidecar(gpus):
    return container(gpus, "sidecar", restartPolicy="Always")


# What is refused, its nearest twin that is allowed, and the reason.
REQUESTS = {
    "too many": (spec(5), spec(4), "asks for 5"),
    "over containers": (
        spec(1, containers=[container(3), container(2, "b")]),
        spec(1, containers=[container(2), container(2, "b")]),
        "asks for 5",
    ),
    "in an init container": (
        spec(4, initContainers=[container(5, "init")]),
        spec(4, initContainers=[container(4, "init"), container(4, "next")]),
        "asks for 5",
    ),
    "in a sidecar": (spec(4, initContainers=[sidecar(1)]), spec(3, initContainers=[sidecar(1)]), "asks for 5"),
    "in a sidecar and an init container": (
        spec(1, initContainers=[sidecar(2), container(3, "init")]),
        spec(1, initContainers=[sidecar(2), container(2, "init")]),
        "asks for 5",
    ),
    "as slices": (
        spec(1, containers=[container(5, resource=MIG)]),
        spec(1, containers=[container(4, resource=MIG)]),
        "asks for 5",
    ),
    "in thousands": (spec("1k"), spec("4000m"), "asks for 1000"),
    "every taint": (tolerating(operator="Exists"), tolerating(operator="Exists", effect="NoExecute"), "every taint"),
    "every NoSchedule": (
        tolerating(operator="Exists", effect="NoSchedule"),
        tolerating(key="team", operator="Exists", effect="NoSchedule"),
        "every taint",
    ),
    "a closed node": (
        tolerating(key="bulkhead/closed", value="true"),
        tolerating(key="closed", value="true"),
        "closed",
    ),
    "a cordon": (tolerating(key="node.kubernetes.io/unschedulable", operator="Exists"), spec(1), "cordoned"),
    "no GPU on a GPU node": (spec(tolerations=[TOLERATION]), spec(), "only a pod that asks for a GPU"),
    "nodeName": (spec(1, nodeName=ANOTHERS.name), spec(1, **on(ANOTHERS.name)), "nodeName"),
    "a claim": (spec(1, resourceClaims=[{"name": "gpu", "resourceClaimName": "all"}]), spec(1), "resource claim"),
    "a mount that names every GPU": (
        spec(1, volumes=[{"name": "all", "hostPath": {"path": "/dev/null"}}]),
        spec(1, volumes=[{"name": "all", "emptyDir": {}}]),
        "PodSecurity",
    ),
    "privileged": (
        spec(1, containers=[container(1, securityContext={"privileged": True})]),
        spec(1, containers=[container(1, securityContext={"privileged": False})]),
        "PodSecurity",
    ),
}


def test_an_approved_namespace_is_refused_each_way_round_the_cap_and_the_taints(deploy):
    for name, (refused, allowed, reason) in REQUESTS.items():
        assert reason in refusal(deploy.core.create_namespaced_pod, APPROVED, pod("it", refused), dry_run="All"), name
        assert refusal(deploy.core.create_namespaced_pod, APPROVED, pod("it", allowed), dry_run="All") == "", name


def test_an_unapproved_namespace_may_neither_ask_for_a_gpu_nor_tolerate_one(deploy):
    for asked in (
        spec(1),
        spec(1, tolerations=[]),
        spec(initContainers=[container(1, "init")]),
        spec(containers=[container(1, resource="nvidia.com/mig-1g.10gb")]),
    ):
        assert "not approved" in refusal(deploy.core.create_namespaced_pod, PLAIN, pod("it", asked), dry_run="All")
        assert refusal(deploy.core.create_namespaced_pod, APPROVED, pod("it", asked), dry_run="All") == ""
    deploy.core.create_namespaced_pod(PLAIN, pod("it", spec()))
    own = deploy.core.read_namespaced_pod("it", PLAIN).spec.tolerations
    patch = partial(deploy.core.patch_namespaced_pod, "it", PLAIN)
    assert "not approved" in refusal(patch, {"spec": {"tolerations": [*own, TOLERATION]}})
    running(deploy, PLAIN, 1)
    assert refusal(patch, {"spec": {"tolerations": [*own, {"key": "team", "value": "x"}]}}) == ""


def test_the_quota_holds_over_a_namespaces_pods(deploy):
    for name in "abc":
        deploy.core.create_namespaced_pod(APPROVED, pod(name, spec(4)))
    assert "exceeded quota" in refusal(deploy.core.create_namespaced_pod, APPROVED, pod("d", spec(1)))


def test_the_deploy_role_is_refused_outside_its_namespaces_and_cannot_loosen_them(deploy, admin):
    settings = {"metadata": {"name": "settings"}}
    assert refusal(deploy.core.create_namespaced_config_map, PLAIN, settings, dry_run="All") == ""
    assert len(client.NetworkingV1Api(deploy).list_namespaced_network_policy(APPROVED).items) >= 2
    label = {"metadata": {"labels": {"team": "x"}}}
    for api_class, method, *arguments in (
        (client.CoreV1Api, "create_namespaced_config_map", "default", settings),
        (client.CoreV1Api, "list_namespaced_secret", "kube-system"),
        (client.CoreV1Api, "create_namespace", {"metadata": {"name": "a-more"}}),
        (client.CoreV1Api, "patch_namespace", PLAIN, label),
        (client.CoreV1Api, "patch_namespaced_resource_quota", "gpus", APPROVED, label),
        (client.AdmissionregistrationV1Api, "patch_validating_admission_policy_binding", "bulkhead-gpus", {}),
        (client.CoreV1Api, "patch_node_status", HOST.name, {}),
    ):
        assert "is forbidden" in refusal(getattr(api_class(deploy), method), *arguments), method
        assert refusal(getattr(api_class(admin), method), *arguments) == "", method


def test_the_deploy_role_changes_nothing_of_a_node_but_whether_it_is_closed(deploy):
    assert drain.set_closed(deploy, HOST.name, closed=True)
    evicting = marks.CLOSED_TAINT | {"effect": "NoExecute"}
    for change in (
        {"spec": {"taints": [marks.CLOSED_TAINT]}},
        {"spec": {"taints": [marks.GPU_TAINT, evicting]}},
        {"spec": {"unschedulable": True}},
        {"metadata": {"labels": {marks.INSTANCE: ANOTHERS.id}}},
        {"metadata": {"annotations": {"note": "x"}}},
    ):
        assert "nothing of a node" in refusal(deploy.core.patch_node, HOST.name, change), change
    assert "only the nodes of the GPU hosts" in refusal(drain.set_closed, deploy, "system", closed=True)


def test_daemons_run_on_closed_nodes_and_take_no_gpu(admin, deploy):
    assert running(admin, "kube-system", 4) == [host.name for host in HOSTS]
    client.AppsV1Api(deploy).create_namespaced_daemon_set(
        APPROVED, workload("logs", spec(tolerations=[TOLERATION], **on(HOST.name)))
    )
    client.AppsV1Api(deploy).create_namespaced_daemon_set(APPROVED, workload("miner", spec(1, **on(HOST.name))))
    events = partial(admin.core.list_namespaced_event, APPROVED)
    eventually(lambda: any("may not ask for a GPU" in event.message for event in events().items))
    assert running(deploy, APPROVED, 1, "logs") == [HOST.name]
    drain.KubernetesScheduler(lambda: deploy).drain(HOST, time.monotonic() + 30)
    assert running(deploy, APPROVED, 1) == [HOST.name]


def test_the_training_example_takes_two_hosts_of_one_zone(cluster, deploy, kubernetes):
    kubernetes.drain(HOSTS[1], time.monotonic() + 30)  # alone in its zone, and Kubernetes places no gang
    cluster.kubectl("create", "-f", cluster.folder.manifests / "tenants/a/examples/training.yaml", user="deploy")
    assert running(deploy, APPROVED, 2) == ["gpu-0", "gpu-2"]


def test_the_inference_example_spreads_and_keeps_a_replica_when_both_its_hosts_drain(
    cluster, admin, deploy, kubernetes
):
    cluster.kubectl("create", "-f", cluster.folder.manifests / "tenants/a/examples/inference.yaml", user="deploy")
    before = running(deploy, APPROVED, 2)
    assert before in (["gpu-0", "gpu-1"], ["gpu-1", "gpu-2"])
    listed = deploy.core.list_namespaced_pod(APPROVED)
    for name in before:
        drain.set_closed(deploy, name, closed=True)
    with ThreadPoolExecutor() as pool:
        hosts = [host for host in HOSTS if host.name in before]
        list(pool.map(lambda host: kubernetes.drain(host, time.monotonic() + 60), hosts))

    # Replay every change that the API server recorded meanwhile, in order.
    serving, old = ({replica.metadata.name for replica in listed.items} for _ in range(2))
    for kind, replica in admin.watch(admin.core.list_namespaced_pod, APPROVED, since=listed.metadata.resource_version):
        name = replica.metadata.name
        serving.add(name) if is_serving(replica) else serving.discard(name)
        assert serving
        if not (old := old - {name} if kind == "DELETED" else old):
            break
    assert not old


def test_a_budget_holds_up_a_drain_and_is_named(deploy, kubernetes):
    client.AppsV1Api(deploy).create_namespaced_deployment(APPROVED, workload("web", spec(1, **on(HOST.name))))
    budget = {
        "metadata": {"name": "keep-web"},
        "spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "web"}}},
    }
    client.PolicyV1Api(deploy).create_namespaced_pod_disruption_budget(APPROVED, budget)
    running(deploy, APPROVED, 1)
    [before] = pods_in(deploy, APPROVED)
    named = rf"still runs a-gpu/{before.metadata.name} \(.*budget keep-web"
    eventually(lambda: re.search(named, why_not_drained(kubernetes)))
    assert pods_in(deploy, APPROVED) == [before]
    client.PolicyV1Api(deploy).delete_namespaced_pod_disruption_budget("keep-web", APPROVED)
    kubernetes.drain(HOST, time.monotonic() + 60)
    assert node(deploy, HOST.name).gpus_in_use == 0
    kubernetes.open(HOST)
    assert running(deploy, APPROVED, 1) == [HOST.name]


def test_a_drain_waits_for_jobs_and_bare_pods_and_disturbs_nothing_meanwhile(deploy, kubernetes):
    def lasting(seconds):
        return spec(1, containers=[container(1, command=["sleep", seconds])], restartPolicy="Never", **on(HOST.name))

    client.AppsV1Api(deploy).create_namespaced_deployment(APPROVED, workload("web", spec(1, **on(HOST.name))))
    deploy.core.create_namespaced_pod(APPROVED, pod("notebook", lasting("infinity")))
    client.BatchV1Api(deploy).create_namespaced_job(
        APPROVED, {"metadata": {"name": "long"}, "spec": {"template": {"spec": lasting("9999")}}}
    )
    running(deploy, APPROVED, 3)
    before = pods_in(deploy, APPROVED)
    assert re.search(r"a-gpu/long-\w+ \(of a Job.*a-gpu/notebook \(has no controller", why_not_drained(kubernetes))
    assert pods_in(deploy, APPROVED) == before

    kubernetes.open(HOST)
    deploy.core.delete_namespaced_pod("notebook", APPROVED)
    client.BatchV1Api(deploy).delete_namespaced_job("long", APPROVED, propagation_policy="Background")
    client.BatchV1Api(deploy).create_namespaced_job(
        APPROVED, {"metadata": {"name": "short"}, "spec": {"template": {"spec": lasting("2")}}}
    )
    eventually(lambda: any(pod.spec.node_name for pod in pods_in(deploy, APPROVED, label_selector="job-name=short")))
    kubernetes.drain(HOST, time.monotonic() + 60)
    short = partial(client.BatchV1Api(deploy).read_namespaced_job, "short", APPROVED)
    eventually(lambda: short().status.succeeded)
    assert not short().status.failed


def test_a_drain_waits_for_a_pod_with_local_data_until_it_says_that_it_may_go(deploy, kubernetes):
    notebook = spec(1, volumes=[{"name": "work", "emptyDir": {}}], **on(HOST.name))
    client.AppsV1Api(deploy).create_namespaced_deployment(APPROVED, workload("notebook", notebook))
    running(deploy, APPROVED, 1)
    [before] = pods_in(deploy, APPROVED)
    assert re.search(r"a-gpu/notebook-\S+ \(would lose the data in work", why_not_drained(kubernetes))
    assert pods_in(deploy, APPROVED) == [before]
    may_go = {"metadata": {"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}}}
    deploy.core.patch_namespaced_pod(before.metadata.name, APPROVED, may_go)
    kubernetes.drain(HOST, time.monotonic() + 60)
    assert node(deploy, HOST.name).gpus_in_use == 0


def test_the_documented_command_closes_the_default_project_that_argo_cd_made(cluster, admin, tmp_path):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    definition = {
        "group": "argoproj.io",
        "scope": "Namespaced",
        "names": {"kind": "AppProject", "plural": "appprojects"},
        "versions": [{"name": "v1alpha1", "served": True, "storage": True, "schema": schema}],
    }
    about = {"name": "appprojects.argoproj.io"}
    client.ApiextensionsV1Api(admin).create_custom_resource_definition({"metadata": about, "spec": definition})
    custom, projects = client.CustomObjectsApi(admin), ("argoproj.io", "v1alpha1", "default", "appprojects")
    files = generated()
    closed = yaml.safe_load(text := files["platform/default-project.yaml"])
    wide_open = closed | {"spec": {"sourceRepos": ["*"], "destinations": [{"server": "*", "namespace": "*"}]}}
    create = partial(custom.create_namespaced_custom_object, *projects, wide_open, field_manager="argocd-server")
    eventually(lambda: not refusal(create))

    (tmp_path / "project.yaml").write_text(text)
    command = re.search(r"&& kubectl (.*) -k platform", files["argocd/kustomization.yaml"])[1]
    assert f"`kubectl {command} -k FOLDER`" in (REPOSITORY / "docs/how-to/kubernetes.md").read_text()
    cluster.kubectl(*command.split(), "--validate=false", "--namespace=default", "-f", tmp_path / "project.yaml")
    assert custom.get_namespaced_custom_object(*projects, "default")["spec"] == closed["spec"]


def test_opening_keeps_a_persons_cordon_and_a_stranger_is_drained_already(admin, deploy, kubernetes):
    for _ in range(2):
        kubernetes.drain(HOST, time.monotonic() + 30)
    assert node(deploy, HOST.name).closed
    admin.core.patch_node(HOST.name, {"spec": {"unschedulable": True}})
    for _ in range(2):
        kubernetes.open(HOST)
    assert ((shown := node(deploy, HOST.name)).closed, shown.cordoned) == (False, True)

    stranger = Instance("i-9", "gpu-9", "a", "zone-0", "p5.48xlarge", "", "H100", 8)
    kubernetes.drain(stranger, time.monotonic())
    with pytest.raises(BulkheadError, match="gpu-9 has not joined"):
        drain.KubernetesScheduler(lambda: deploy, joining_seconds=0).open(stranger)
