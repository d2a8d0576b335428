"""A deployed sandbox's life, through the command line."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from bulkhead.sandbox import control
from bulkhead.waiting import wait_until
from support import installs
from support.commands import NOTHING, REPOSITORY, User, changed_stacks, record_at
from support.estate import RANGES, TENANTS, census, instances, peering_routes, tags
from support.labs import LAB, edited
from support.locks import without_the_bundled_tenants

SMALL_TENANT = "  - {name: extra, cidr: 10.30.0.0/21, cluster: false, database: false, load_balancer: false}\n"


def test_a_tenant_is_onboarded_in_order(deployed):
    made = [(step["type"].rpartition(":")[2], step["name"]) for step in deployed.first_up["stacks"][-1]["steps"]]
    order = [("Role", "provisioner"), ("Vpc", "network"), ("Role", "deploy"), ("Zone", "zone")]
    order += [("VpcPeeringConnection", "peering"), ("Route", "peering-tenant-use1-az1"), ("Secret", "secrets-app")]
    assert sorted(order, key=made.index) == order


def test_the_first_up_creates_every_stack_and_leaves_only_the_sandbox_running(deployment, deployed):
    assert changed_stacks(deployed.first_up) == {"organization", "platform", *TENANTS}
    assert deployed.first_up["changes"] | {"create": 0} == NOTHING
    assert deployment.left_running == ["bulkhead.sandbox.cloud"]
    assert deployment.processes() == list(deployment.cwd.iterdir()) == []
    deployed.run("env")
    status = deployed.json("status")
    assert [stack["name"] for stack in status["stacks"] if stack["resources"]] == [
        "sandbox.organization",
        "sandbox.us-east-1.platform",
        *(f"sandbox.us-east-1.tenant.{tenant}" for tenant in TENANTS),
    ]
    [server] = deployed.processes()
    assert server.pid == status["pid"]
    assert {connection.laddr.ip for connection in server.net_connections()} == {"127.0.0.1"}


def test_the_provider_does_not_sleep_in_the_sandbox(deployed):
    """Without the variables that the adapter sets, the provider sleeps for 90 seconds over any database."""
    steps = (step for stack in deployed.first_up["stacks"] for step in stack["steps"])
    assert min(step["seconds"] for step in steps if step["type"] == "aws:rds/instance:Instance") < 90


def test_one_stack_or_one_output_can_be_named(deployed):
    outputs = deployed.outputs["tenant-a"]
    said = deployed.run("outputs", "tenant-a", "vpc_id", "private_zone.domain").stdout
    assert said == f"{outputs['vpc_id']}\t{outputs['private_zone']['domain']}\n"
    assert "did you mean 'vpc_id'" in deployed.run("outputs", "tenant-a", "vpcid", status=2).stderr
    assert "did you mean 'tenant-b'" in deployed.run("up", "--only", "tenantb", status=2).stderr


def test_a_second_up_changes_nothing_even_when_installed_from_git(copy, tmp_path):
    user = User(copy.folder, installs.from_git(tmp_path))
    assert user.json("up")["changes"] == NOTHING


def test_plain_pulumi_previews_the_platform_and_finds_no_change(copy):
    found = json.loads(copy.shell("pulumi preview --json --expect-no-changes", REPOSITORY))
    assert list(found["changeSummary"]) == ["same"]


@pytest.mark.exhaustive
def test_plain_pulumi_finds_nothing_to_refresh_or_to_change(copy):
    stacks = [stack["name"] for stack in copy.json("status")["stacks"]]
    copy.run("env")
    with ThreadPoolExecutor(2) as pool:
        refresh = "pulumi refresh --yes --skip-preview --expect-no-changes --stack"
        list(pool.map(lambda stack: copy.shell(f"{refresh} {stack}", REPOSITORY), stacks))
        preview = "pulumi preview --json --expect-no-changes"
        scripts = [preview, *(f"{preview} --stack {stack}" for stack in stacks[::2])]
        for found in pool.map(lambda script: json.loads(copy.shell(script, REPOSITORY)), scripts):
            assert list(found["changeSummary"]) == ["same"]


def test_env_points_boto3_at_any_account_past_the_users_own_settings(deployed):
    code = "import boto3; print(boto3.{}.client('sts').get_caller_identity()['Account'])"
    for session, account in (("Session()", "management"), ("Session(profile_name='tenant-b')", "tenant-b")):
        assert deployed.shell(f'{deployed.python} -c "{code.format(session)}"').strip() == deployed.account_id(account)
    assert deployed.json("env", "--account", "tenant-a")["AWS_ACCESS_KEY_ID"].endswith(deployed.account_id("tenant-a"))
    assert "did you mean 'platform'?" in deployed.run("env", "--account", "platfrom", status=2).stderr


@pytest.mark.exhaustive
def test_an_edit_to_a_tag_updates_in_place(copy):
    hosts = {host["InstanceId"] for host in instances(copy, "tenant-a")}
    copy.write_lab(edited(LAB, "environment: lab", "environment: rehearsal"))
    changes = copy.json("up")["changes"]
    assert changes["update"] > 0
    assert changes | {"update": 0} == NOTHING
    found = {host["InstanceId"]: tags(host)["environment"] for host in instances(copy, "tenant-a")}
    assert found == dict.fromkeys(hosts, "rehearsal")


def test_changes_survive_a_kill_and_reset_undoes_them(copy):
    routes, data = peering_routes(copy, "tenant-a"), copy.outputs["tenant-a"]["data_bucket"]
    copy.aws("tenant-a", "ec2").delete_route(RouteTableId=routes[0][0], DestinationCidrBlock=routes[0][1])
    copy.aws("tenant-a", "s3").put_object(Bucket=data, Key="weights", Body=b"kept")
    saved = copy.home / "sandbox" / "sandbox" / "cloud.state"
    [server] = copy.processes()
    server.kill()
    assert copy.json("status")["sandbox"] == "stopped"

    assert copy.json("env")["AWS_ENDPOINT_URL"] == copy.endpoint
    assert copy.aws("tenant-a", "s3").get_object(Bucket=data, Key="weights")["Body"].read() == b"kept"
    assert peering_routes(copy, "tenant-a") == routes[1:]

    copy.run("reset", "--yes")
    assert peering_routes(copy, "tenant-a") == routes
    assert copy.aws("tenant-a", "s3").list_objects_v2(Bucket=data)["KeyCount"] == 0

    copy.run("down", "--yes")
    assert copy.processes() == []
    assert not saved.parent.exists()


@pytest.mark.exhaustive
def test_a_tenant_is_added_across_a_ctrl_c_and_is_never_dropped_silently(copy):
    before = peering_routes(copy, "platform")
    copy.write_lab(LAB + SMALL_TENANT)
    with without_the_bundled_tenants(copy), copy.start("up", "--json") as first:
        with control.holding_answer(record_at(copy.endpoint), "ec2:CreateVpc") as has_come:
            assert wait_until(lambda: has_come() or first.poll() is not None, timeout=600, interval=0.1)
            assert first.poll() is None
            assert "is running on the lab" in copy.run("up", status=1).stderr
            first.send_signal(signal.SIGINT)
        stdout, stderr = first.communicate()
    assert first.returncode == 1
    assert "Run the same command again" in stderr
    assert json.loads(stdout)["stacks"][-1]["outcome"] == "interrupted"
    assert len(copy.processes()) == 1

    finished = copy.json("up")
    assert changed_stacks(finished) | changed_stacks(json.loads(stdout)) == {"organization", "extra"}
    assert "organization" not in changed_stacks(finished)
    assert finished["changes"] | {"create": 0} == NOTHING
    del copy.outputs
    assert [vpc["IsDefault"] for vpc in copy.aws("extra", "ec2").describe_vpcs()["Vpcs"]] == [True, False]
    assert len(peering_routes(copy, "platform")) == len(before) + 2

    copy.write_lab(LAB)
    assert "bulkhead tenant remove extra" in copy.run("up", status=2).stderr
    assert changed_stacks(copy.json("destroy", "--tenant", "extra", "--yes")) == {"extra"}
    assert peering_routes(copy, "platform") == before


@pytest.mark.exhaustive
def test_destroying_the_stacks_empties_the_accounts(copy):
    assert census(copy, "tenant-a").keys() >= {"Vpcs", "Volumes", "instances", "buckets", "keys", "databases", "zones"}
    assert copy.json("destroy", "--yes")["changes"] == NOTHING | {"delete": copy.first_up["changes"]["create"]}
    owners = ["management", "audit", *RANGES]
    assert {owner: census(copy, owner) for owner in owners} == {owner: {} for owner in owners}
    assert not any(stack["resources"] for stack in copy.json("status")["stacks"])
