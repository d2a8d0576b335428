"""What only the engine and the real provider can show about node groups and reserved hosts."""

import pytest

from support.commands import NOTHING
from support.estate import instances, tags
from support.labs import LAB, edited

pytestmark = pytest.mark.exhaustive

UP = ("up", "--only", "tenant-b", "--no-verify")
TENANT_B = "    cidr: 10.20.0.0/16\n"


def test_up_is_never_green_over_a_node_group_that_failed(copy):
    kms, eks = copy.aws("tenant-b", "kms"), copy.aws("tenant-b", "eks")
    key, cluster = {"KeyId": copy.outputs["tenant-b"]["key_arn"]}, {"clusterName": "sandbox-tenant-b"}

    def statuses():
        listed = eks.list_nodegroups(**cluster)["nodegroups"]
        return {eks.describe_nodegroup(**cluster, nodegroupName=name)["nodegroup"]["status"] for name in listed}

    copy.write_lab(
        edited(LAB, TENANT_B, f"{TENANT_B}    cluster: {{gpu_pool: {{instance_type: g5.xlarge, size: 1}}}}\n")
    )
    kms.disable_key(**key)
    copy.run(*UP, "--no-refresh", status=1)
    assert "CREATE_FAILED" in statuses()
    kms.enable_key(**key)
    copy.run(*UP, "--refresh")
    assert statuses() == {"ACTIVE"}


def test_a_host_in_a_capacity_block_is_launched_once_and_keeps_its_disk_ever_after(copy):
    def up(keys, refresh="--refresh"):
        hosts = f"count: 1, zones: [use1-az1], {keys}instance_type: g6e.12xlarge"
        copy.write_lab(edited(LAB, "count: 4, instance_type: g6e.12xlarge", hosts))
        changes = copy.json(*UP, refresh, "--allow-data-loss", "tenant-b/ec2.Instance/*")["changes"]
        [host] = instances(copy, "tenant-b")
        assert host["InstanceLifecycle"] == "capacity-block"
        assert not host["BlockDeviceMappings"][0]["Ebs"]["DeleteOnTermination"]
        return changes, host["InstanceId"]

    _, launched = up("capacity_block: cr-0123456789abcdef0, ", "--no-refresh")
    assert up("capacity_block: cr-0123456789abcdef0, ") == (NOTHING, launched)
    assert up("capacity_block: cr-0123456789abcdef1, ")[1] == launched
    assert up("")[1] == launched


def test_pools_with_efa_and_on_spot_are_launched_once_and_again_when_they_lose_a_trait(copy):
    mapping = "count: 4, instance_type: g6e.12xlarge, scheduler: slurm, standby_scheduler: kubernetes"

    def up(train, cheap):
        pools = (
            f"[{{name: gpu, {mapping}}}, {{name: train, count: 2, instance_type: p4d.24xlarge, {train}}}, "
            f"{{name: cheap, count: 1, instance_type: g6.xlarge, {cheap}}}]"
        )
        copy.write_lab(edited(LAB, f"{{{mapping}}}", pools))
        changes = copy.json(*UP, "--refresh", "--allow-data-loss", "tenant-b/ec2.Instance/*")["changes"]
        return changes, {tags(host)["Name"].partition("tenant-b-")[2]: host for host in instances(copy, "tenant-b")}

    changes, hosts = up("efa: true", "spot: true")
    assert changes == NOTHING | {"create": 9, "update": 1}  # The tenant's key lets Spot encrypt the disks.
    assert [nic["InterfaceType"] for nic in hosts["train-1"]["NetworkInterfaces"]] == ["efa", *["efa-only"] * 3]
    assert (bool(hosts["train-1"]["Placement"]["GroupName"]), hosts["cheap-0"]["InstanceLifecycle"]) == (True, "spot")
    assert up("efa: true", "spot: true")[0] == NOTHING
    assert copy.json("verify")["verdict"] == "holds"
    _, hosts = up("placement_group: false", "spot: false")
    assert (hosts["train-1"]["Placement"]["GroupName"], hosts["cheap-0"].get("InstanceLifecycle")) == ("", None)
