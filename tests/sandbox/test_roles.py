"""The deployed lab's own roles, tried for real."""

import gzip
import json
from dataclasses import replace

import pytest

from bulkhead.estate import live
from bulkhead.estate.parse import parse
from bulkhead.sandbox import clients, control, live_calls
from bulkhead.services import table
from support.commands import client_with, record_at
from support.estate import every_member
from support.permissions import outcome


@pytest.fixture(scope="module")
def lab(deployed):
    caller = clients.caller(record_at(deployed.endpoint), "us-east-1")
    estate = parse(live.read(caller, "sandbox-verifier", every_member, ()))
    return deployed.record, estate


def test_calls_agree_with_the_checker_and_change_nothing(lab):
    record, estate = lab
    writes = control.ask(record)["writes"]
    found = live_calls.calls(record, estate)
    assert [trial for trial in found if not trial.agrees] == []
    assert control.ask(record)["writes"] == writes

    def works(who, action, word):
        [trial] = (trial for trial in found if trial.subject.startswith(f"{who} -> {action}") and word in trial.subject)
        return trial.works

    for action in ("secretsmanager:GetSecretValue", "s3:ListBucket", "ecr:ListImages"):
        assert [works("tenant-a/sandbox-gpu-hosts", action, f"tenant-{letter}'s") for letter in "ab"] == [True, False]
    external_ids = ("ExternalId tenant-a", "ExternalId tenant-b", "no ExternalId")
    tried = [
        works("platform/sandbox-deployer", "sts:AssumeRole on tenant-a", external_id) for external_id in external_ids
    ]
    assert tried == [True, False, False]
    for action in ("ec2:DescribeKeyPairs", "kms:DescribeKey"):
        assert {trial.works for trial in found if action in trial.subject} == {True, False}


def test_a_checker_that_misses_the_scps_is_found_out(lab):
    record, estate = lab
    accounts = {its_id: replace(account, scps=[]) for its_id, account in estate.access.accounts.items()}
    blind = replace(estate, access=replace(estate.access, accounts=accounts))
    wrong = [trial for trial in live_calls.calls(record, blind) if not trial.agrees]
    assert [(trial.computed, trial.observed, bool(trial.evidence)) for trial in wrong] == [
        ("allowed", "denied", True)
    ] * 4


def test_env_gives_a_shell_as_a_role(deployed):
    variables = deployed.json("env", "--account", "tenant-a", "--role", "deploy")
    keys = [variables[f"AWS_{field}"] for field in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN")]
    ec2 = client_with(deployed.endpoint, keys, "ec2")
    assert [outcome(ec2.describe_instances), outcome(ec2.describe_vpcs)] == ["ok", "UnauthorizedOperation"]
    assert "did you mean 'deploy'?" in deployed.run("env", "--account", "tenant-a", "--role", "deplo", status=2).stderr


def test_the_deployment_was_refused_nothing_and_is_in_the_archive(deployed):
    s3, bucket = deployed.aws("audit", "s3"), deployed.outputs["organization"]["audit_bucket"]
    names = [entry["Key"] for entry in s3.list_objects_v2(Bucket=bucket)["Contents"]]
    files = (gzip.decompress(s3.get_object(Bucket=bucket, Key=name)["Body"].read()) for name in names)
    records = [record for file in files for record in json.loads(file)["Records"]]
    ours = [record for record in records if record["userIdentity"].get("arn", "").endswith("/bulkhead")]
    builders = {record["userIdentity"]["arn"].split("/")[1] for record in ours if record["eventName"] == "CreateRoute"}
    assert builders == {"sandbox-provisioner", "sandbox-tenant-link"}
    assert [record["errorMessage"] for record in ours if "not authorized" in record.get("errorMessage", "")] == []


def test_recovery_finds_a_tenants_repository_as_the_role_that_makes_it(deployed):
    link = clients.caller(record_at(deployed.endpoint), "us-east-1").assuming(
        deployed.outputs["platform"]["tenant_link_role_arn"]
    )
    listed = deployed.aws("platform", "ecr").describe_repositories()["repositories"]
    name = next(entry["repositoryName"] for entry in listed if "/tenants/" in entry["repositoryName"])
    assert [
        list(table.lookup("ecr.Repository").import_id(link, {"name": candidate})) for candidate in (name, f"{name}-not")
    ] == [
        [name],
        [],
    ]
