"""What `down` and `tenant remove` keep, judged on the resources that a lab with `keep_data` would have."""

from types import SimpleNamespace

import pytest

from bulkhead.app.deployment import safeguards
from bulkhead.deploy import final_snapshots, plan, stack_teardown
from bulkhead.deploy.program import PulumiProgram
from bulkhead.deploy.stack_teardown import OFFBOARDING, SHUTTING_DOWN
from bulkhead.deploy.state import StackState, resource_name, short_type
from bulkhead.errors import BulkheadError, InputError
from bulkhead.spec import load, names
from support.commands import REPOSITORY
from support.labs import SMALLEST, edited


@pytest.fixture(scope="module")
def planned():
    lab = edited(SMALLEST, "version: 1\n", "version: 1\nkeep_data: true\nartifacts: {replica_region: us-west-2}\n")
    return plan.resources(load.loads(lab), PulumiProgram(REPOSITORY))


def state_of(planned, layer, *more):
    resources = [
        {
            "urn": resource.urn,
            "type": resource.urn.split("::")[2].rpartition("$")[2],
            "id": resource.id,
            "inputs": resource.inputs,
            "outputs": resource.values,
            "protect": resource.protected,
            "dependencies": [urn for urns in resource.depends_on.values() for urn in urns],
            "propertyDependencies": dict(resource.depends_on),
        }
        for resource in planned
        if f".{layer}" in resource.stack
    ]
    return StackState(
        next(resource.stack for resource in planned if f".{layer}" in resource.stack),
        {"resources": [*resources, *more]},
    )


def own(kind, name, **fields):
    """A resource that a user has added to the stacks."""
    return {"urn": f"urn:pulumi:s::bulkhead::{kind}::{name}", "type": kind, "id": name, "inputs": {}, **fields}


def survivors(state, parts):
    """What is left once the engine has destroyed the parts with all that depends on them."""
    gone = {resource["urn"] for resource in stack_teardown.removed(state, parts)}
    stack_teardown.prepare(parts, state)
    for resource in state.resources:  # Each comes after those that it depends on.
        by_property = [urn for urns in resource.get("propertyDependencies", {}).values() for urn in urns]
        if gone & {*resource.get("dependencies", ()), *by_property, resource.get("parent")}:
            gone.add(resource["urn"])
    assert not [resource["urn"] for resource in state.resources if resource["urn"] in gone and resource.get("protect")]
    return {
        (short_type(resource["type"]), resource_name(resource["urn"]))
        for resource in state.managed()
        if resource["urn"] not in gone
    }


def of_services(state, *services):
    found = ((short_type(resource["type"]), resource_name(resource["urn"])) for resource in state.managed())
    return {(kind, name) for kind, name in found if kind.startswith(services)}


def test_down_keeps_all_that_a_release_and_the_next_up_need(planned):
    platform = state_of(planned, "platform")
    left = survivors(platform, SHUTTING_DOWN)
    assert left >= of_services(platform, "kms", "ecr", "s3")
    assert left >= {(kind, f"{who}-signing") for kind in ("kms.Key", "kms.Alias") for who in ("builder", "promoter")}
    roles = (names.BUILDER, names.PROMOTER, names.INSPECTOR, "tenant-link")
    assert left >= {(kind, role) for kind in ("iam.Role", "iam.RolePolicy") for role in roles}
    assert {name for kind, name in left if kind == "route53.Zone"} == {"public"}
    assert not left & of_services(platform, "ec2", "eks", "vpc", "lb")


def test_offboarding_keeps_the_releases_and_ends_the_trust(planned):
    tenant = state_of(planned, "tenant")
    left = survivors(tenant, OFFBOARDING)
    assert {name.partition(".")[0] for kind, name in left if kind == "ecr.Repository"} == {"release", "replica"}
    assert left >= of_services(tenant, "kms", "ecr", "s3")
    assert {name for kind, name in left if kind == "iam.Role"} == {names.PROVISIONER, names.VERIFIER}
    assert not left & of_services(tenant, "ec2", "eks", "vpc", "lb", "rds", "route53", "dynamodb", "secretsmanager")


@pytest.mark.parametrize("parts", [SHUTTING_DOWN, OFFBOARDING], ids=["down", "tenant remove"])
def test_a_users_own_data_stays_though_it_depends_on_what_goes(planned, parts):
    vpc = next(resource.urn for resource in planned if resource.type == "ec2.Vpc" and ".tenant" in resource.stack)
    parent = own("aws:sns/topic:Topic", "events")
    bucket = own("aws:s3/bucket:Bucket", "datasets", dependencies=[vpc], parent=parent["urn"])
    table = own("aws:dynamodb/table:Table", "runs", propertyDependencies={"tags": [vpc]})
    left = survivors(state_of(planned, "tenant", parent, bucket, table), parts)
    assert left >= {("s3.Bucket", "datasets"), ("dynamodb.Table", "runs")}
    assert ("ec2.Vpc", "network") not in left


def test_outputs_go_with_the_resources_that_they_name(planned):
    first = {resource.type: resource for resource in planned if ".platform" in resource.stack}
    outputs = {
        "account_id": first["ec2.Vpc"].account,
        "key_arn": first["kms.Key"]["arn"],
        "vpc_id": first["ec2.Vpc"].id,
        "tables": {"use1-az1": first["ec2.RouteTable"].id},
    }
    platform = state_of(planned, "platform", own("pulumi:pulumi:Stack", "platform", outputs=outputs))
    stack_teardown.prepare(SHUTTING_DOWN, platform)
    assert platform.outputs.keys() == {"account_id", "key_arn"}


def test_data_that_can_be_neither_kept_nor_snapshotted_stops_it(planned):
    safeguards.refuse_to_lose_data([state_of(planned, "tenant"), state_of(planned, "platform")], SHUTTING_DOWN)
    safeguards.refuse_to_lose_data([state_of(planned, "tenant")], stack_teardown.OFFBOARDING)
    for resource in (
        own("aws:fsx/lustreFileSystem:LustreFileSystem", "ours"),
        own("aws:ec2/eip:Eip", "ours", protect=True),
        (inner := own("aws:fsx/lustreFileSystem:LustreFileSystem", "ours"))
        | {"urn": inner["urn"].replace("aws:fsx/", "bulkhead:aws:Scratch$aws:fsx/")},
    ):
        with pytest.raises(InputError, match=r"/ours: protected, or with data"):
            safeguards.refuse_to_lose_data([state_of(planned, "tenant", resource)], SHUTTING_DOWN)


@pytest.fixture
def host(empty_sandbox):
    """A running instance with two disks, and a state that manages it."""
    caller = empty_sandbox.caller()
    disks = [{"DeviceName": device, "Ebs": {"VolumeSize": 8}} for device in ("/dev/sda1", "/dev/sdf")]
    image = "ami-12345678"
    tags = [{"ResourceType": "instance", "Tags": [{"Key": "Name", "Value": "gpu-0"}]}]
    made = caller.one(
        "ec2 run_instances", ImageId=image, MinCount=1, MaxCount=1, BlockDeviceMappings=disks, TagSpecifications=tags
    )
    instance_id, provider = made["Instances"][0]["InstanceId"], own("pulumi:providers:aws", "here")
    resource = own("aws:ec2/instance:Instance", "gpu-0", id=instance_id, provider=f"{provider['urn']}::1")
    state = StackState("s", {"resources": [provider, resource]})

    def snapshots():
        found = caller.listed("ec2 describe_snapshots", "Snapshots", OwnerIds=["self"])
        return [resource for resource in found if instance_id in resource.get("Description", "")]

    return SimpleNamespace(
        caller=caller,
        it=final_snapshots.ManagedInstance(state, resource, caller),
        take=lambda: final_snapshots.take(state, [resource], caller, lambda _: None),
        snapshots=snapshots,
    )


def test_a_host_is_stopped_and_each_disk_is_saved_once(host):
    for _ in range(2):
        host.take()
    assert host.it.status() == "stopped"
    volumes = [mapping["Ebs"]["VolumeId"] for mapping in host.it.describe()["BlockDeviceMappings"]]
    assert len(volumes) == 2
    assert sorted(snapshot["VolumeId"] for snapshot in host.snapshots()) == sorted(volumes)
    assert all({"Key": "Name", "Value": "gpu-0"} in snapshot["Tags"] for snapshot in host.snapshots())


def test_a_snapshot_that_fails_stops_it(host, monkeypatch):
    listed = type(host.caller).listed

    def failing(caller, call, key, **arguments):
        found = listed(caller, call, key, **arguments)
        return [resource | {"State": "error"} for resource in found] if key == "Snapshots" else found

    monkeypatch.setattr(type(host.caller), "listed", failing)
    with pytest.raises(BulkheadError, match="has the status 'error', so its stack was left in place"):
        host.take()
