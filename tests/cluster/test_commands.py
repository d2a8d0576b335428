"""`bulkhead cluster`, on the deployed lab. In CI, the drills of a cluster run `up` and `status`."""

import json
import time

import pytest

import bulkhead
from bulkhead.app.lab_hosts import LabHosts
from bulkhead.app.leases.pools import kubernetes_scheduler
from support.clusters import eventually
from support.commands import REPOSITORY
from support.labs import LAB, ON_AWS


def kill(user, program):
    [process] = [process for process in user.processes() if process.name() == program]
    process.kill()
    eventually(lambda: process not in user.processes())


@pytest.mark.exhaustive
def test_a_cluster_starts_drains_and_goes_with_the_sandbox_even_after_a_crash(copy, monkeypatch):
    monkeypatch.setenv("BULKHEAD_HOME", str(copy.home))
    hosts = LabHosts(bulkhead.load(REPOSITORY / "stacks/sandbox.yaml"), ["tenant-a"])
    scheduler, host = kubernetes_scheduler(hosts, hosts.tenants[0]), hosts.instances[0]
    scheduler.drain(host, time.monotonic())  # no cluster is up

    started = copy.json("cluster", "up")
    assert [(node["pool"], node["ready"], node["closed"], node["gpus"]) for node in started["nodes"]] == [
        *[("hosts", True, False, 8)] * 4,
        *[("system", True, False, 0)] * 2,
    ]
    scheduler.drain(host, time.monotonic() + 30)
    copy.variables["KUBECONFIG"] = str(copy.folder / "the-users-own")
    taints = copy.shell(f"kubectl --context tenant-a/deploy get node {host.name} -o jsonpath={{.spec.taints}}")
    assert "bulkhead/closed" in [taint["key"] for taint in json.loads(taints)]

    kill(copy, "etcd")
    assert [cluster["state"] for cluster in copy.json("cluster", "status", status=1)["clusters"]] == [
        "crashed",
        "absent",
    ]
    copy.run("down", "--yes")
    assert copy.processes() == []


@pytest.mark.exhaustive
def test_a_standby_pool_is_closed_and_a_stopped_cluster_keeps_what_it_had(copy):
    started = copy.json("cluster", "up", "--tenant", "tenant-b")
    assert [node["closed"] for node in started["nodes"]] == [True] * 4 + [False] * 2
    copy.shell("kubectl create configmap kept; kubectl taint node tenant-b-gpu-0 bulkhead/closed-")
    copy.run("down", "--keep")
    assert copy.processes() == []
    assert copy.json("cluster", "up", "--tenant", "tenant-b")["nodes"] == started["nodes"]
    kill(copy, "kube-apiserver")
    copy.run("cluster", "up", "--tenant", "tenant-b")
    copy.shell("kubectl get configmap kept")
    assert "--yes" in copy.run("cluster", "down", status=2).stderr
    assert copy.json("cluster", "down", "--yes") == {"deleted": ["tenant-b"]}
    assert "bulkhead cluster up" in copy.shell("! kubectl get nodes 2>&1")


def test_verify_reads_the_manifests_as_they_were_edited(deployed, tmp_path):
    (lab := tmp_path / "bulkhead.yaml").write_text(f"{LAB}gitops: {{folder: deploy}}\n")
    assert "platform/tenants/tenant-a.yaml" in deployed.json("cluster", "manifests", "--lab", lab)["written"]
    profiles = (tmp_path / "deploy/platform/aws-profiles.yaml").read_text()
    outputs = deployed.outputs["tenant-b"]
    assert f"role_arn = {outputs['deploy_role_arn']}\n    external_id = {outputs['external_id']}" in profiles

    entry = tmp_path / "deploy/platform/tenants/tenant-b.yaml"
    entry.write_text(entry.read_text().replace("project: tenant-b", "project: tenant-a"))
    report = deployed.json("verify", "--lab", lab, status=1)
    assert [(finding["rule"], finding["subject"]) for finding in report["findings"]] == [
        ("project-reach", "project tenant-a -> tenant-b")
    ]
    assert report["checked"]["projects"] == 3


def test_bad_input_starts_nothing(user):
    assert "did you mean 'tenant-a'" in user.run("cluster", "up", "--tenant", "tenant-aa", status=2).stderr
    assert "gitops" in user.run("cluster", "manifests", status=2).stderr
    user.write_lab(ON_AWS)
    assert "target: aws" in user.run("cluster", "up", status=2).stderr
    assert not user.home.exists()
