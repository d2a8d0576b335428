"""What one test does to `bulkhead_sandbox` never reaches the next, and its sessions reach nothing else."""

import signal

import boto3
import psutil
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError

from bulkhead import InputError
from bulkhead.sandbox import requirements
from support.commands import USERS_AWS


def buckets(sandbox):
    return {bucket.name for bucket in sandbox.session("tenant-a").resource("s3").buckets.all()}


def test_a_change_is_undone_without_a_restart(bulkhead_sandbox, between_tests, sandbox_user):
    def resets():
        return [path.read_text() for path in sandbox_user.home.glob("sandbox/*/last-reset")]

    before, server, earlier_resets = buckets(bulkhead_sandbox), sandbox_user.record.pid, resets()
    between_tests()
    assert resets() == earlier_resets
    bulkhead_sandbox.session("tenant-a").client("s3").create_bucket(Bucket="left-behind")
    assert buckets(bulkhead_sandbox) == before | {"left-behind"}
    between_tests()
    assert (buckets(bulkhead_sandbox), sandbox_user.record.pid) == (before, server)
    assert resets() != earlier_resets


@pytest.mark.parametrize("damage", ["killed", "deleted", "stacks removed"])
def test_a_sandbox_that_a_reset_cannot_restore_is_replaced(bulkhead_sandbox, between_tests, sandbox_user, damage):
    before = buckets(bulkhead_sandbox)
    bulkhead_sandbox.session("tenant-a").client("s3").create_bucket(Bucket="left-behind")
    if damage == "killed":
        psutil.Process(sandbox_user.record.pid).send_signal(signal.SIGKILL)
    elif damage == "deleted":
        sandbox_user.run("down", "--yes")
    else:
        for state in sandbox_user.home.glob("sandbox/*/checkpoint/state/.pulumi/stacks/*/*.tenant-a.json*"):
            state.unlink()
    between_tests()
    assert buckets(bulkhead_sandbox) == before
    assert list(sandbox_user.home.glob("sandbox/*/checkpoint/state/.pulumi/stacks/*/*.tenant-a.json*"))
    assert len(sandbox_user.processes()) == 1


def test_a_session_ignores_the_users_own_settings(bulkhead_sandbox, deployment, monkeypatch):
    for name, value in (USERS_AWS | {"http_proxy": "http://127.0.0.1:1", "no_proxy": ""}).items():
        monkeypatch.setenv(name, value)
    session, account = bulkhead_sandbox.session("tenant-b"), deployment.account_id("tenant-b")
    assert type(session) is boto3.Session
    assert session.client("sts", config=Config(read_timeout=90)).get_caller_identity()["Account"] == account
    assert deployment.outputs["tenant-b"]["vpc_id"] in [vpc.id for vpc in session.resource("ec2").vpcs.all()]
    blocked = session.client("s3control").get_public_access_block(AccountId=account)
    assert all(blocked["PublicAccessBlockConfiguration"].values())
    environment = bulkhead_sandbox.environment("tenant-b")
    assert (environment["AWS_PROFILE"], "AWS_ENDPOINT_URL_EC2" in environment) == ("tenant-b", False)


@pytest.mark.usefixtures("deployment")
def test_code_that_makes_its_own_client_gets_the_sandbox(request, monkeypatch):
    for name, value in USERS_AWS.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(boto3, "DEFAULT_SESSION", object())
    endpoint = request.getfixturevalue("bulkhead_sandbox").environment()["AWS_ENDPOINT_URL"]
    client = boto3.client("sts")
    assert client.meta.endpoint_url == endpoint
    assert client.get_caller_identity()["Account"] == "123456789012"


def test_a_session_is_bound_by_the_sandboxs_permissions(bulkhead_sandbox, deployment):
    bucket = deployment.outputs["tenant-b"]["data_bucket"]
    assert bulkhead_sandbox.session("tenant-b").client("s3").list_objects_v2(Bucket=bucket)["KeyCount"] == 0
    for stranger in (bulkhead_sandbox.session("tenant-a"), bulkhead_sandbox.session("tenant-b", role="deploy")):
        with pytest.raises(ClientError, match="AccessDenied"):
            stranger.client("s3").list_objects_v2(Bucket=bucket)
    with pytest.raises(InputError, match="did you mean 'platform'"):
        bulkhead_sandbox.session("platfrom")


def test_a_test_that_needs_a_host_is_skipped_without_root(bulkhead_sandbox, monkeypatch):
    monkeypatch.setattr(requirements.os, "geteuid", lambda: 1000)
    with pytest.raises(pytest.skip.Exception, match=r"hosts cannot run here: they need (root|Linux)"):
        bulkhead_sandbox.host("tenant-a-gpu-0")
