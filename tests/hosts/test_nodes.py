"""The role eks_node on the sandbox's hosts, and the nodes that follow them."""

import json
import re
import tomllib

import pytest
from ruamel.yaml import YAML

from bulkhead.sandbox.cluster.cluster import LocalClusters
from bulkhead.scheduling.kubernetes import survey
from support.clusters import eventually

HOST = "tenant-a-gpu-1"


def test_the_kubelet_starts_as_its_own_instance_and_logs_in_to_its_own_cluster(configured):
    [host] = [host for host in configured.started["hosts"] if host["name"] == HOST]
    assert configured.on(HOST, "systemctl is-active containerd kubelet").split() == ["active"] * 2
    environment = configured.on(HOST, "cat /run/eks-node/environment").split()
    assert f"NODE_NAME=ip-{host['address'].replace('.', '-')}.ec2.internal" in environment
    assert any(re.fullmatch(rf"PROVIDER_ID=aws:///[\w-]+/{host['id']}", variable) for variable in environment)
    config = json.loads(configured.on(HOST, "cat /etc/kubernetes/kubeconfig.json"))
    assert config["clusters"][0]["cluster"]["server"] == configured.outputs["tenant-a"]["cluster"]["endpoint"]
    login = config["users"][0]["user"]["exec"]
    answer = json.loads(configured.on(HOST, " ".join([login["command"], *login["args"]])))
    assert (answer["apiVersion"], answer["status"]["token"][:11]) == (login["apiVersion"], "k8s-aws-v1.")


def test_networkd_and_cloud_init_leave_the_vpc_cnis_routes_and_interfaces_alone(configured):
    networkd = configured.on(HOST, "systemd-analyze cat-config systemd/networkd.conf").splitlines()
    assert {"ManageForeignRoutes=no", "ManageForeignRoutingPolicyRules=no"} <= set(networkd)
    cloud_init = YAML(typ="safe").load(configured.on(HOST, "cat /etc/cloud/cloud.cfg.d/*.cfg"))
    assert cloud_init["updates"]["network"]["when"] == ["boot-new-instance"]


def test_the_runtime_takes_gpus_from_the_device_plugin_and_not_from_an_images_environment(configured):
    settings = tomllib.loads(configured.on(HOST, "cat /etc/nvidia-container-runtime/config.toml"))
    assert settings["accept-nvidia-visible-devices-envvar-when-unprivileged"] is False
    assert settings["accept-nvidia-visible-devices-as-volume-mounts"] is True


@pytest.mark.exhaustive
def test_a_node_follows_its_hosts_gpus_kubelet_and_power(operator):
    nominal = {node["name"]: node["gpus"] for node in operator.json("cluster", "up")["nodes"] if node["ready"]}
    api = LocalClusters(operator.home / "sandbox" / "sandbox").of("tenant-a").api()

    def becomes(ready, gpus):
        wanted = {name: (True, count) for name, count in nominal.items()} | {HOST: (ready, gpus)}
        eventually(lambda: {node.name: (node.ready, node.gpus) for node in survey.nodes(api)} == wanted)

    assert len(nominal) == 6
    each_gpu = nominal[HOST] // 8  # slices, if the host has MIG
    operator.on(HOST, "sandbox-gpu fault lost-gpu --gpu 3")
    becomes(True, 7 * each_gpu)
    operator.on(HOST, "sandbox-gpu fault ecc --gpu 5")
    becomes(True, 6 * each_gpu)
    operator.on(HOST, "systemctl stop kubelet")
    becomes(False, 0)
    operator.on(HOST, "sandbox-gpu clear")
    operator.ssh(HOST, "reboot")
    becomes(True, 8 * each_gpu)
    operator.ssh(HOST, "poweroff")
    becomes(False, 0)
