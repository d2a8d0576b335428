"""`up` previews, judges and drains before it changes anything, in the sandbox as on AWS."""

import pytest

from bulkhead.app import deployed_hosts, host_drains
from bulkhead.app.context import LabContext
from bulkhead.errors import BulkheadError, InputError
from bulkhead.sandbox import origin
from bulkhead.sandbox.folder import SandboxFolder
from bulkhead.spec import load
from support.commands import NOTHING, REPOSITORY, changed_stacks
from support.estate import instances
from support.labs import LAB, ON_AWS, SMALLEST, edited

B3 = "tenant-b-gpu-3"
IMPATIENT = edited(LAB, "soak_seconds: 2", "soak_seconds: 2\n  timeout_seconds: 5")


@pytest.mark.slow
def test_a_host_goes_only_when_it_is_named_and_its_lease_has_ended(copy):
    copy.run("lease", "move", B3, "--to=free")
    lease = copy.json("lease", "acquire", f"--device={B3}/gpu0", "--holder=nightly")
    copy.write_lab(edited(IMPATIENT, "count: 4, instance_type: g6e", "count: 3, instance_type: g6e"))
    up = ("up", "--only=tenant-b", "--no-refresh", "--no-verify")

    refused = copy.json(*up, status=1)
    assert [(finding["rule"], finding["subject"]) for finding in refused["findings"]] == [
        ("data-loss", "tenant-b/ec2.Instance/gpu-3")
    ]
    assert (refused["ok"], refused["changes"]) == (False, NOTHING)

    allowed = (*up, "--allow-data-loss=tenant-b/ec2.Instance/gpu-3")
    assert "held by ci (nightly)" in copy.run(*allowed, status=1).stderr
    assert len(instances(copy, "tenant-b")) == 4

    copy.run("lease", "release", lease["id"])
    assert copy.json(*allowed)["changes"] == NOTHING | {"delete": 2}
    assert len(instances(copy, "tenant-b")) == 3


@pytest.mark.usefixtures("deployment")  # it has fetched the programs
def test_a_lab_that_aws_would_refuse_is_not_deployed(user):
    user.write_lab(f"{SMALLEST}required_tags: [team]\n")
    try:
        refused = user.json("up", status=1)
        assert {finding["rule"] for finding in refused["findings"]} == {"missing-tag"}
        assert "--no-verify" in refused["error"]
        assert not any(stack["resources"] for stack in user.json("status")["stacks"])
    finally:
        user.run("down", "--yes")


def test_hosts_out_of_reach_are_refused_until_they_are_in_maintenance(rehearsal, monkeypatch):
    """As in hosted CI, whose credentials are the management account's and lead to no host."""
    monkeypatch.setenv("BULKHEAD_HOME", str(rehearsal.home))
    target, on_aws = LabContext(load.loads(LAB)).target, LabContext(load.loads(ON_AWS))
    management = target.caller
    hosts = [
        host for host in deployed_hosts.gpu_hosts(target.engine().states(), management) if host.tenant == "tenant-b"
    ]
    on_aws.target.caller = management

    def waves():
        drains = host_drains.Drains(on_aws, "up")
        return drains.waves(deployed_hosts.in_service("sandbox", hosts[2:]))

    try:
        with pytest.raises(BulkheadError, match=r"would stop tenant-b-gpu-\d, tenant-b-gpu-\d, .*--to maintenance"):
            waves()
        rehearsal.aws("tenant-b", "ec2").delete_tags(Resources=[hosts[3].id], Tags=[{"Key": "bulkhead:role"}])
        rehearsal.run("lease", "move", hosts[2].name, "--to=maintenance")
        with pytest.raises(BulkheadError, match=f"would stop {hosts[3].name}, and"):
            waves()
        rehearsal.aws("tenant-b", "ec2").stop_instances(InstanceIds=[hosts[3].id])
        assert waves() == []
    finally:
        rehearsal.run("reset", "--yes")


@pytest.mark.exhaustive
def test_a_saved_plan_adds_a_tenant(copy):
    """The new account is not known in the preview, so nothing checks its resources' inputs until `up` does."""
    tenant = "  - {name: extra, cidr: 10.30.0.0/21, cluster: false, database: false, load_balancer: false}\n"
    copy.write_lab(LAB + tenant)
    planned = copy.json("preview", "--engine", "--save-plan=plan.json")
    done = copy.json("up", "--plan=plan.json")
    assert (changed_stacks(done), done["verdict"]) == ({"organization", "extra"}, "holds")
    assert done["changes"]["create"] >= planned["changes"]["create"] > 50


def test_a_sandbox_is_changed_only_from_its_own_lab_file(tmp_path):
    def lab_file(name, text=SMALLEST):
        (tmp_path / name).write_text(text)
        return load.load(tmp_path / name)

    folder, mine, other = SandboxFolder(tmp_path / "demo"), lab_file("mine.yaml"), lab_file("other.yaml")
    origin.record(folder, load.load(REPOSITORY / "stacks" / "sandbox.yaml"))
    origin.require_own(folder, mine)  # a copy of the bundled lab takes over
    origin.record(folder, mine)
    origin.require_own(folder, mine)
    with pytest.raises(InputError, match=f"belongs to {mine.path}"):
        origin.require_own(folder, other)
    lab_file("mine.yaml", edited(SMALLEST, "name: demo", "name: renamed"))
    origin.require_own(folder, other)
    mine.path.unlink()  # it has moved
    origin.require_own(folder, other)


def test_a_second_lab_file_does_not_deploy_over_the_first(copy):
    copy.write_lab(LAB)
    (copy.cwd / "second.yaml").write_text(LAB)
    origin.record(SandboxFolder(copy.home / "sandbox" / "sandbox"), load.load(copy.cwd / "bulkhead.yaml"))
    for command in ("up", "destroy"):
        assert "belongs to" in copy.run(command, "--yes", "--lab=second.yaml", status=2).stderr


@pytest.mark.exhaustive
def test_the_sandbox_deploys_a_program_that_only_the_engine_can_run(copy):
    copy.run("init", "--project", "--name", "sandbox")
    main = copy.cwd / "stacks" / "__main__.py"
    lookup = "aws.get_caller_identity(opts=pulumi.InvokeOptions(provider=aws.Provider('own', region='us-east-1')))"
    transform = "pulumi.runtime.register_resource_transform(lambda _: None)"
    main.write_text(
        f"{main.read_text()}import pulumi\nimport pulumi_aws as aws\n{transform}\npulumi.export('me', {lookup}.arn)\n"
    )
    assert "on AWS, `up` would refuse this" in copy.run("up", "--only=organization").stderr
    assert copy.run("outputs", "organization", "me").stdout.startswith("arn:aws:")
