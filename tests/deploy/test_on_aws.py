"""`target: aws`, with an empty sandbox standing in for AWS and the adapter for the official plugin."""

import json
import re

import pytest

from bulkhead.sandbox import clients, credentials, shell
from bulkhead.sandbox.sandbox import Sandbox
from bulkhead.scheduling.leases.model import LeaseOwner
from bulkhead.scheduling.leases.table import LeaseStore, standing_lease
from bulkhead.spec import load, names
from support import disks, jobs
from support.commands import NO_CHECKPOINTS, User, record_at
from support.estate import census, instances
from support.labs import SMALLEST, edited

MANAGEMENT = credentials.MANAGEMENT_ACCOUNT_ID
LAB = f"""\
version: 1
name: acme
target: aws
region: us-east-1
organization:
  management_account: "{MANAGEMENT}"
  email: aws+{{account}}@acme.org
platform: {{cidr: 10.0.0.0/16, domain: gpu.example.org, shared_services: [sts]}}
tenants:
  - {{name: research, cidr: 10.10.0.0/16, cluster: false, load_balancer: false, gpu_hosts: {{count: 1}}}}
"""


@pytest.fixture
def operator(tmp_path, monkeypatch):
    monkeypatch.setenv("BULKHEAD_HOME", str(tmp_path / "stand-in"))
    lab_file = load.loads(SMALLEST)
    cloud = Sandbox(lab_file)
    cloud.create(official_plugin=False)
    record = cloud.start()
    endpoint = shell.endpoint(record)
    variables = cloud.variables("management")
    user = User(tmp_path)
    user.variables = {name: value for name, value in variables.items() if name.startswith("AWS_")} | {
        # The sandbox refuses to tunnel, so a call that missed its endpoint fails on loopback.
        **dict.fromkeys(("HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy"), endpoint),
        **dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1"),
        **dict.fromkeys(("AWS_ENDPOINT_URL_EC2", "AWS_ENDPOINT_URL_STS"), endpoint),
        "AWS_ENDPOINT_URL_S3_CONTROL": "http://s3-control.sandbox.invalid",
        "BULKHEAD_SETTLE_SECONDS": "0",
        "PULUMI_BACKEND_URL": "",
        "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true",
        "PULUMI_HOME": str(cloud.folder.path / "pulumi-home"),
    }
    user.endpoint, user.outputs = endpoint, {"organization": {"accounts": {"management": MANAGEMENT}}}
    user.write_lab(LAB)
    yield user
    cloud.remove()


@pytest.mark.sandbox
def test_the_guard_comes_before_any_write(operator):
    assert "run `bulkhead backend`" in operator.run("up", "--yes", status=2).stderr
    for name, value in (("AWS_REGION", "eu-west-1"), ("PULUMI_BACKEND_URL", "s3://another")):
        with pytest.MonkeyPatch.context() as patch:
            patch.setitem(operator.variables, name, value)
            assert f"{name} is {value}" in operator.run("backend", "--yes", status=2).stderr
    operator.write_lab(edited(LAB, MANAGEMENT, "999999999999"))
    assert "management account is 999999999999" in operator.run("backend", "--yes", status=2).stderr
    assert census(operator, "management") == {}


def outputs(operator):
    """Return this lab's outputs. `User.json` would expect those of the bundled lab, which has an audit account."""
    with operator.start("outputs", "--json") as process:
        return json.loads(process.communicate()[0])


def release_setup(operator):
    """Return the keys that a release is verified with, and the repositories that it lies in."""
    kms, ecr = (operator.aws("platform", service) for service in ("kms", "ecr"))
    keys = [kms.get_public_key(KeyId=names.signing_key("acme", who)) for who in (names.BUILDER, names.PROMOTER)]
    repositories = {
        repository["repositoryName"]: repository["createdAt"]
        for repository in ecr.describe_repositories()["repositories"]
    }
    return [(key["KeyId"], key["PublicKey"]) for key in keys], repositories


def put_in_maintenance(operator, account, host):
    """Write the table as `lease move` on the runner would."""
    caller = clients.caller(record_at(operator.endpoint), "us-east-1", account_id=account)
    table = LeaseStore(lambda: caller, names.lease_table("acme"), None)
    assert table.grant(table.read(host), standing_lease(host, LeaseOwner.MAINTENANCE, "ada"))


def run_job(operator, name, **variables):
    """Run a job of apply.yml with a home of its own, as on a fresh machine."""
    path = f"{operator.python.parent}:{operator.environment['PATH']}"
    own = {"PATH": path, "BULKHEAD_HOME": str(operator.folder / name)}
    passed, summary = jobs.run(name, operator.cwd, operator.environment | NO_CHECKPOINTS | own | variables)
    assert passed, summary
    return summary


@pytest.mark.slow
@pytest.mark.usefixtures("deployment")  # it has fetched the provider, which a lab on AWS does not
def test_a_lab_goes_up_down_and_up_again_in_an_existing_organisation(operator):
    organizations, s3 = (operator.aws("management", service) for service in ("organizations", "s3"))
    organization = organizations.create_organization(FeatureSet="ALL")["Organization"]["Id"]
    made = organizations.create_account(Email="research@example.org", AccountName="research")
    account = made["CreateAccountStatus"]["AccountId"]
    root = organizations.list_roots()["Roots"][0]["Id"]
    unit = organizations.create_organizational_unit(ParentId=root, Name="gpu")["OrganizationalUnit"]["Id"]
    organizations.move_account(AccountId=account, SourceParentId=root, DestinationParentId=unit)
    lab = edited(LAB, "organization:\n", f"organization:\n  id: {organization}\n  tenants_unit: {unit}\n")
    operator.write_lab(edited(lab, "{name: research,", f'{{name: research, account: "{account}",'))

    def governance():
        policies = organizations.list_policies_for_target(TargetId=account, Filter="SERVICE_CONTROL_POLICY")["Policies"]
        trails = operator.aws("management", "cloudtrail").describe_trails()["trailList"]
        return policies, organizations.list_parents(ChildId=account)["Parents"], trails

    assert "SCPs switched off" in operator.run("backend", "--yes", status=2).stderr
    organizations.enable_policy_type(RootId=root, PolicyType="SERVICE_CONTROL_POLICY")
    before = governance()
    assert [operator.json("backend", "--yes")["created"] for _ in range(2)] == [True, False]
    [bucket] = (entry["Name"] for entry in s3.list_buckets()["Buckets"])
    assert s3.get_bucket_versioning(Bucket=bucket)["Status"] == "Enabled"

    done = operator.run("up", "--yes", "--json")
    assert "by the hour" in done.stderr
    assert json.loads(done.stdout)["verdict"] == "holds"
    state = s3.get_object(Bucket=bucket, Key=".pulumi/stacks/bulkhead/acme.organization.json")
    assert json.load(state["Body"])["checkpoint"]["latest"]["secrets_providers"]["state"]["url"].startswith("awskms:")
    operator.outputs = outputs(operator)
    assert operator.account_id("research") == account
    assert governance() == before

    operator.write_lab(edited(lab, "{name: research,", '{name: research, account: "999999999999",'))
    assert "in the deployed stacks" in operator.run("down", "--yes", status=2).stderr
    operator.write_lab(edited(lab, "{name: research,", f'{{name: research, account: "{account}",'))
    before, volumes = release_setup(operator), disks.attached(operator, "research")
    assert "lease move HOST --to maintenance" in operator.run("down", "--yes", status=1).stderr
    assert instances(operator, "research")[0]["State"]["Name"] == "running"
    put_in_maintenance(operator, account, "research-gpu-0")
    assert "Kept: accounts, audit logs, releases" in operator.run("down", "--yes").stdout
    research, platform = (census(operator, owner).keys() for owner in ("research", "platform"))
    assert not (research | platform) & {"Vpcs", "instances", "clusters", "databases", "NatGateways", "Addresses"}
    assert research >= {"buckets", "keys", "snapshots", "secrets"}
    assert platform >= {"buckets", "repositories"}
    assert disks.snapshotted(operator, "research") == volumes != []
    assert disks.snapshotted(operator, "platform")  # the runner's
    assert "vpc_id" not in outputs(operator)["platform"]

    [plan_id] = re.findall(r"--field plan=(\w+)", run_job(operator, "plan"))
    assert not instances(operator, "research")
    run_job(operator, "apply", PLAN=plan_id)
    assert len(instances(operator, "research")) == 1
    assert release_setup(operator) == before
