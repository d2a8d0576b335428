"""What the device plugin offers and what a drain may evict, with no cluster."""

import io
from datetime import UTC, datetime

import pytest
import yaml
from kubernetes import client

from bulkhead.errors import BulkheadError
from bulkhead.fleet.health import catalog
from bulkhead.fleet.health.kernel_log import KernelLog
from bulkhead.fleet.health.model import GpuHealth, Health, HealthVerdict
from bulkhead.fleet.instances import Instance
from bulkhead.sandbox.cluster import hosts, nodes
from bulkhead.sandbox.cluster.device_plugin import DevicePlugin
from bulkhead.sandbox.cluster.folder import NodeRecord
from bulkhead.scheduling.kubernetes import drain, objects, survey
from support.clusters import GITOPS, GPU, generated

WITH_MIG = GITOPS.replace("{name: a,", "{name: a, gpu_hosts: {count: 1, settings: {nvidia_mig_profiles: [7g.80gb]}},")
SLICE = "nvidia.com/mig-7g.80gb"
LISTING = "GPU 0: H100 (UUID: GPU-0)\n  MIG 7g.80gb  Device  0: (UUID: MIG-0)\nGPU 1: H100 (UUID: GPU-1)\n"
NODE = NodeRecord("gpu-0", "zone", "p5.48xlarge", "i-0", 2)
HOST = Instance("i-0", "gpu-0", "a", "zone", "p5.48xlarge", "", "H100", 2)
SAFE = "cluster-autoscaler.kubernetes.io/safe-to-evict"


def plugin_pod(lab=GITOPS):
    template = yaml.safe_load(generated(lab)["tenants/a/cluster/device-plugin.yaml"])["spec"]["template"]
    return client.V1Pod.from_dict(template | {"metadata": template["metadata"] | {"namespace": "kube-system"}})


def after_xid(code=None):
    """Two GPUs that pass the checks, so that only the plugin can withdraw one."""
    log = KernelLog(io.StringIO(f"NVRM: Xid (PCI:0000:00:00): {code}, x" if code else ""))
    gpus = tuple(GpuHealth(f"GPU-{number}", "H100", f"PCI:0000:0{number}:00", ()) for number in range(2))
    return Health(HealthVerdict.HEALTHY, None, gpus, tuple(log.xids), ())


def test_the_plugin_withdraws_a_gpu_for_just_the_xids_that_the_checks_mind():
    ours = DevicePlugin.of_pod(plugin_pod())
    for code in range(1, 200):
        harmless = catalog.xid(code, "")[0] is HealthVerdict.HEALTHY
        assert hosts.usable(after_xid(code), "", ours) == {GPU: 2 if harmless else 1}, code
    assert [hosts.usable(after_xid(code), "")[GPU] for code in (13, 109, 63, 94, 137)] == [2, 2, 1, 1, 1]


def test_the_plugin_can_read_mig_slices():
    assert hosts.usable(after_xid(), LISTING, DevicePlugin.of_pod(plugin_pod(WITH_MIG))) == {GPU: 1, SLICE: 1}
    assert hosts.usable(after_xid(), LISTING, DevicePlugin(privileged=False)) == {GPU: 0}


@pytest.mark.parametrize("lab", [GITOPS, WITH_MIG], ids=["whole", "mig"])
def test_the_plugin_hands_out_gpus_by_mounts_and_not_by_the_variable_that_images_set(lab):
    [container] = plugin_pod(lab).spec.containers
    assert client.V1EnvVar(name="DEVICE_LIST_STRATEGY", value="volume-mounts") in container.env
    assert container.security_context == client.V1SecurityContext(privileged=True)


class OneNode:
    """An API server with one closed node, as the stand-in kubelet posts it."""

    def __init__(self, state):
        self.core, self.node = self, nodes.registration(NODE, state, datetime.now(UTC))

    def list_node(self, **_):
        return client.V1NodeList(items=[self.node])

    def list_pod_for_all_namespaces(self, **_):
        return client.V1PodList(items=[])

    def read_node(self, _):
        return self.node

    def patch_node(self, _, patch):
        self.node.spec = patch.spec


def sampled(health, listing):
    return nodes.NodeState(devices=hosts.usable(health, listing), capacity=hosts.capacity(health, listing, NODE.gpus))


@pytest.mark.parametrize(
    ("state", "problem"),
    [
        (sampled(after_xid(), ""), None),
        (sampled(after_xid(), LISTING), None),
        (nodes.NodeState("its host is not running"), None),
        (sampled(after_xid(94), ""), "withdrawn 1 of the 2 GPUs"),
        (sampled(after_xid(94), LISTING), "withdrawn 1 of the 2 GPUs"),
        (nodes.NodeState(capacity={GPU: 0}), "offers no GPU"),
    ],
)
def test_a_node_that_lacks_gpus_is_named_when_it_is_shown_or_opened(state, problem):
    api = OneNode(state)
    scheduler, [shown] = drain.KubernetesScheduler(lambda: api, offering_seconds=0), survey.nodes(api)
    if problem:
        assert problem in shown.problem
        with pytest.raises(BulkheadError, match=problem):
            scheduler.open(HOST)
    else:
        assert shown.problem is None
        scheduler.open(HOST)
    assert not objects.is_closed(api.node)


def test_where_hosts_must_join_a_node_must_also_be_ready():
    def open_node(state):
        api = OneNode(state)
        drain.KubernetesScheduler(lambda: api, joining_seconds=0, offering_seconds=0).open(HOST)
        return api.node

    assert not objects.is_closed(open_node(nodes.NodeState.nominal(NODE)))
    with pytest.raises(BulkheadError, match="not Ready"):
        open_node(nodes.NodeState("its host is not running"))


@pytest.mark.parametrize(
    ("controller", "volumes", "annotations", "reason"),
    [
        ("StatefulSet", ["persistentVolumeClaim", "projected"], {}, None),
        ("StatefulSet", ["emptyDir"], {}, "would lose the data in emptyDir"),
        ("ReplicaSet", ["ephemeral"], {}, "would lose the data in ephemeral"),
        ("ReplicaSet", ["emptyDir"], {SAFE: "true"}, None),
        ("ReplicaSet", ["emptyDir", "ephemeral"], {f"{SAFE}-local-volumes": "emptyDir"}, "data in ephemeral;"),
        ("ReplicaSet", ["emptyDir", "ephemeral"], {f"{SAFE}-local-volumes": "emptyDir,ephemeral"}, None),
        ("ReplicaSet", [], {SAFE: "false"}, "never evicted"),
        ("ReplicaSet", [], {"karpenter.sh/do-not-disrupt": "true"}, "never evicted"),
        ("Job", [], {SAFE: "true"}, "of a Job"),
    ],
)
def test_which_pods_a_drain_waits_for(controller, volumes, annotations, reason):
    owner = {"apiVersion": "v1", "kind": controller, "name": "owner", "uid": "1", "controller": True}
    sources = {"persistentVolumeClaim": {"claimName": "data"}}
    spec = {"containers": [], "volumes": [{"name": kind, kind: sources.get(kind, {})} for kind in volumes]}
    pod = client.V1Pod.from_dict({"metadata": {"ownerReferences": [owner], "annotations": annotations}, "spec": spec})
    why = drain.why_never_evicted(pod)
    assert reason in why if reason else why is None
