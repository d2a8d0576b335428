"""What each account is like before anybody has set an option, and the way in for its operators."""

import json
import sys
from pathlib import Path

import pytest

from bulkhead.deploy import session_manager
from bulkhead.deploy.accounts import Accounts
from bulkhead.errors import BulkheadError
from bulkhead.sandbox import clients
from bulkhead.spec import load
from support.estate import instances, subnets
from support.labs import LAB
from support.permissions import outcome

# It notes how it was run, and listens as the Session Manager plugin would.
STAND_IN_FOR_THE_AWS_CLI = """
import json, os, socket, sys
json.dump({"arguments": sys.argv[2:], "environment": dict(os.environ)}, open(sys.argv[1], "w"))
server = socket.create_server(("127.0.0.1", int(json.loads(sys.argv[-1])["localPortNumber"][0])))
while True:
    server.accept()[0].close()
"""


@pytest.fixture
def accounts(deployed):
    assert deployed.endpoint
    return Accounts.read(load.loads(LAB).lab, clients.caller(deployed.record, "us-east-1"))


@pytest.mark.parametrize("owner", ["audit", "platform", "tenant-a"])
def test_new_disks_are_encrypted(deployed, owner):
    ec2 = deployed.aws(owner, "ec2")
    assert ec2.get_ebs_encryption_by_default()["EbsEncryptionByDefault"]


def test_nothing_launches_into_a_default_vpc(deployed):
    ec2 = deployed.aws("tenant-a", "ec2")
    default = next(subnet["SubnetId"] for subnet in ec2.describe_subnets()["Subnets"] if subnet["DefaultForAz"])
    launch = {"ImageId": instances(deployed, "tenant-a")[0]["ImageId"], "MinCount": 1, "MaxCount": 1, "DryRun": True}
    assert outcome(ec2.run_instances, SubnetId=default, **launch) == "UnauthorizedOperation"
    own = subnets(deployed, "tenant-a", "private")[0]["SubnetId"]
    assert outcome(ec2.run_instances, SubnetId=own, **launch) == "DryRunOperation"


def test_a_tunnel_leads_to_a_tenants_cluster_and_takes_no_credential_to_the_runner(
    deployed, accounts, monkeypatch, tmp_path
):
    monkeypatch.setattr(
        session_manager, "AWS_CLI", (sys.executable, "-c", STAND_IN_FOR_THE_AWS_CLI, str(tmp_path / "run"))
    )
    with session_manager.tenant_cluster(accounts, "tenant-a") as environment:
        kubeconfig = json.loads(Path(environment["KUBECONFIG"]).read_text())
    run = json.loads((tmp_path / "run").read_text())
    parameters, cluster = json.loads(run["arguments"][-1]), kubeconfig["clusters"][0]["cluster"]
    host, [port] = (
        deployed.outputs["tenant-a"]["cluster"]["endpoint"].removeprefix("https://").lower(),
        parameters["localPortNumber"],
    )

    assert deployed.outputs["platform"]["runner_id"] in run["arguments"]
    assert (parameters["host"], parameters["portNumber"]) == ([host], ["443"])
    assert (cluster["server"], cluster["tls-server-name"]) == (f"https://127.0.0.1:{port}", host)
    provisioner = f"arn:aws:iam::{deployed.account_id('tenant-a')}:role/sandbox-provisioner"
    assert kubeconfig["users"][0]["user"]["exec"]["args"][-2:] == ["--role-arn", provisioner]
    parts = {"AccessKeyId": "ACCESS_KEY_ID", "SecretAccessKey": "SECRET_ACCESS_KEY", "Token": "SESSION_TOKEN"}
    keys = {part: run["environment"][f"AWS_{variable}"] for part, variable in parts.items()}
    assert (
        "/sandbox-operator/"
        in clients.caller_with_keys(deployed.endpoint, "us-east-1", keys).one("sts get_caller_identity")["Arn"]
    )
    assert not Path(environment["KUBECONFIG"]).exists()


def test_a_tunnel_that_does_not_open_says_why(accounts, monkeypatch):
    monkeypatch.setattr(session_manager, "AWS_CLI", (sys.executable, "-c", "raise SystemExit('TargetNotConnected')"))
    with (
        pytest.raises(BulkheadError, match="did not open: TargetNotConnected"),
        session_manager.tenant_cluster(accounts, "tenant-a"),
    ):
        pass
