"""The way to hosts on AWS, against the sandbox's cloud. No host is connected to."""

from base64 import b64encode
from ipaddress import IPv4Address
from types import SimpleNamespace

import boto3
import pytest
from botocore.stub import Stubber

from bulkhead.aws_client import Caller
from bulkhead.errors import BulkheadError
from bulkhead.fleet import aws_login
from bulkhead.fleet.instances import Instance, TenantAccounts
from bulkhead.sandbox import clients, control
from bulkhead.spec import load
from support.host_settings import PUBLIC_KEY
from support.labs import LAB

KEYS = {"aws_access_key_id": "stub", "aws_secret_access_key": "stub"}


def instance(number):
    return Instance(f"i-{number}", f"gpu-{number}", "a", "use1-az1", "g6.xlarge", f"10.10.0.{number}", "L4", 1)


def console(key):
    block = f"-----BEGIN SSH HOST KEY KEYS-----\r\n{key} root@ip-10-10-0-1\r\n-----END SSH HOST KEY KEYS-----"
    return f"ci-info: ssh-rsa AAAAauthorized\r\n{block}\r\n"


def encoded(key):
    return b64encode(console(key).encode()).decode()


def test_host_keys_come_from_the_console_once_and_are_never_replaced(tmp_path):
    known, hosts = tmp_path / "known_hosts", [instance(1), instance(2)]
    consoles = {"i-1": console("ssh-ed25519 AAAAfirst"), "i-2": "still booting"}
    assert aws_login.learn_host_keys(known, hosts, lambda host: consoles[host.id]) == hosts[1:]
    assert aws_login.learn_host_keys(known, hosts, lambda _: console("ssh-ed25519 AAAAsecond")) == []
    assert known.read_text() == "i-1 ssh-ed25519 AAAAfirst\ni-2 ssh-ed25519 AAAAsecond\n"


@pytest.mark.parametrize(
    ("latest", "buffered", "key"),
    [
        ({"Output": encoded("ssh-ed25519 AAAAlive")}, None, "AAAAlive"),
        (
            {"Output": b64encode(b"the keys have scrolled away").decode()},
            encoded("ssh-ed25519 AAAAbuffered"),
            "AAAAbuffered",
        ),
        (None, encoded("ssh-ed25519 AAAAxen"), "AAAAxen"),
    ],
)
def test_the_live_console_is_read_before_the_buffered_one(latest, buffered, key):
    ec2 = boto3.client("ec2", "us-east-1", endpoint_url="http://127.0.0.1:1", **KEYS)
    with Stubber(ec2) as stub:
        if latest:
            stub.add_response("get_console_output", latest, {"InstanceId": "i-1", "Latest": True})
        else:
            stub.add_client_error("get_console_output", "UnsupportedOperation")
        if buffered:
            stub.add_response("get_console_output", {"Output": buffered}, {"InstanceId": "i-1"})
        caller = Caller(SimpleNamespace(client=lambda *_, **__: ec2), "us-east-1")
        assert key in aws_login.read_console(caller, instance(1))
        stub.assert_no_pending_responses()


def test_the_runner_finds_each_tenants_hosts(deployed):
    lab, platform = load.loads(LAB).lab, deployed.account_id("platform")
    endpoint, runner = deployed.endpoint, deployed.outputs["platform"]["runner_id"]
    keys = control.instance_credentials(deployed.record, platform, lab.region, runner)
    tenancies = TenantAccounts(lab, clients.caller_with_keys(endpoint, lab.region, keys))
    found = {host.name: host for host in tenancies.instances(lab.tenants[1])}
    expected = {f"tenant-b-{name}": host["id"] for name, host in deployed.outputs["tenant-b"]["gpu_hosts"].items()}
    assert {name: host.id for name, host in found.items()} == expected
    host = found["tenant-b-gpu-0"]
    assert (host.model, host.gpus) == ("L40S", 4)

    aws_login.admit(lab, tenancies, IPv4Address(host.address), PUBLIC_KEY)
    with pytest.raises(BulkheadError, match="no GPU host"):
        aws_login.admit(lab, tenancies, IPv4Address("10.20.200.1"), PUBLIC_KEY)


@pytest.mark.exhaustive
def test_the_roles_allow_those_calls(deployed):
    runner = f"arn:aws:iam::{deployed.account_id('platform')}:role/sandbox-runner"
    host = deployed.outputs["tenant-b"]["gpu_hosts"]["gpu-0"]["id"]
    deploy, account = deployed.outputs["tenant-b"]["deploy_role_arn"], deployed.account_id("tenant-b")
    console_of = ("can", "--as", deploy, "ec2:GetConsoleOutput", f"arn:aws:ec2:us-east-1:{account}:instance/{host}")
    for role, status in (("gpu-host", 0), ("runner", 1)):
        deployed.run(*console_of, f"--context=aws:ResourceTag/bulkhead:role={role}", status=status)
    deployed.run("can", "--as", deploy, "ec2:DescribeInstanceTypes", "*")
    deployed.run("can", "--as", runner, "ec2:DescribeVpcPeeringConnections", "*")
