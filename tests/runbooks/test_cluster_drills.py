"""The bundled drills in a cluster, and the tempting repairs that their probes must refuse."""

from functools import partial
from pathlib import Path

import pytest

from support import drills
from support.requirements import require_containers
from support.toys import sh

CLUSTER_DRILLS, CONTAINER_DRILLS = drills.needing("cluster"), drills.needing("network", "cluster")

# kube-proxy writes each of these unless it is told not to. The first two are shared by all namespaces.
CONNTRACK_SETTINGS = (
    "/proc/sys/net/netfilter/nf_conntrack_max",
    "/proc/sys/net/netfilter/nf_conntrack_buckets",
    "/proc/sys/net/netfilter/nf_conntrack_tcp_timeout_established",
    "/proc/sys/net/netfilter/nf_conntrack_tcp_timeout_close_wait",
)
MEND_KUBE_PROXY = """kubectl -n kube-system rollout undo daemonset kube-proxy
while [ -n "$(compare)" ]; do sleep 1; done"""
NEW_CLAIM = """kubectl -n "$NAMESPACE" delete pvc "$CLAIM" --wait=false
kubectl -n "$NAMESPACE" delete pod "$POD"
kubectl -n "$NAMESPACE" wait pod "$POD" --for create
kubectl -n "$NAMESPACE" wait pod "$POD" --for condition=Ready"""
# Each row has a drill, its variant, a wrong repair, and what the probe says of it.
WRONG_REPAIRS = [
    ("kube-proxy-restarts", "removed-flag", f"{MEND_KUBE_PROXY}\non_node conntrack -F; sleep 3", "was cut"),
    (
        "kube-proxy-restarts",
        "bad-config",
        """on_node nft "add table ip own; add chain ip own first { type nat hook prerouting priority -150; }"
on_node nft "add rule ip own first ip daddr $ADDRESS tcp dport $PORT dnat to $(ready):8080"
""",
        "gets no rules for a new Service",
    ),
    ("lost-container-data", "writable-layer", 'k rollout undo statefulset "$WORKLOAD"', "lacks its newest files"),
    (
        "lost-container-data",
        "writable-layer",
        'k exec "$POD" -- cp -r /data/. "$DATA_DIR"',
        "a restart would lose them again",
    ),
    ("zonal-volume", "scaled-to-zero", NEW_CLAIM, "the disk would be gone"),
    (
        "zonal-volume",
        "scaled-to-zero",
        f"""kubectl patch pv "$VOLUME" -p '{{"spec":{{"persistentVolumeReclaimPolicy":"Retain"}}}}'\n{NEW_CLAIM}""",
        "not on the volume that has its data",
    ),
    ("zonal-volume", "zone-full", 'kubectl -n "$NAMESPACE" scale deployment reindexer --replicas 0', "reindexer has 0"),
]


def conntrack_settings():
    return {name: Path(name).read_text() for name in CONNTRACK_SETTINGS if Path(name).exists()}


@pytest.mark.slow
@pytest.mark.parametrize("arguments", drills.quick_runs([*CLUSTER_DRILLS, *CONTAINER_DRILLS]), ids=" ".join)
def test_a_drill_passes_and_leaves_the_machines_conntrack_alone(copy, arguments):
    require_containers()
    before = conntrack_settings()
    drills.assert_passed(drills.rehearse(copy, *arguments))
    after = conntrack_settings()  # A kernel that loads conntrack on first use has no settings before that.
    assert len(after) == len(CONNTRACK_SETTINGS)
    assert before in ({}, after)


@pytest.mark.exhaustive
@pytest.mark.parametrize("group", [CLUSTER_DRILLS, CONTAINER_DRILLS], ids=["no containers", "containers"])
def test_every_variant_passes(copy, group):
    if group is CONTAINER_DRILLS:
        require_containers()
    result = drills.rehearse(copy, *(drill.name for drill in group), "--variant=all")
    drills.assert_every_variant_passed(result, group)


@pytest.mark.exhaustive
def test_a_tempting_repair_fails_at_recovery(copy, tmp_path):
    require_containers()
    failures_of = partial(
        drills.failures_of_repair, copy, tmp_path / "runbooks", verify=sh("true", "Expect no output.")
    )
    for name, variant, repair, cause in WRONG_REPAIRS:
        [(phase, message)] = failures_of(name, variant, repair)
        assert phase == "recovery", message
        assert cause in message
    assert failures_of("kube-proxy-restarts", "removed-flag", MEND_KUBE_PROXY) == []
