"""The guard, `doctor` and the checks before `up`, with an empty sandbox standing in for AWS."""

import itertools
import json
import os
import urllib.error
import urllib.request
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

import boto3
import pytest

from bulkhead.aws_client import Caller, CallError
from bulkhead.deploy import aws, capacity, engine_credentials, quotas
from bulkhead.deploy.accounts import Accounts
from bulkhead.deploy.backend import Backend
from bulkhead.errors import InputError
from bulkhead.estate import live
from bulkhead.preview.operations import Op, Operation
from bulkhead.sandbox import clients, credentials, shell
from bulkhead.services import dynamodb, secretsmanager
from bulkhead.spec import load
from bulkhead.targets.aws import preflight
from bulkhead.targets.aws.credentials import users_caller
from support.commands import REPOSITORY, User
from support.labs import ON_AWS, edited

pytestmark = pytest.mark.sandbox

RESERVATION = "cr-0123456789abcdef0"
STANDARD, P_INSTANCES = "L-1216C47A", "L-417A185B"
NEW_ACCOUNTS_QUOTAS = {STANDARD: 5, P_INSTANCES: 0, "L-DB2E81BA": 0, "L-0263D0A3": 5}
AWS_CLI = """#!/bin/sh
case "$*" in
  --version) echo aws-cli/{version}.0.0 ;;
  "configure export-credentials --profile console --format process") {exports} ;;
esac
"""
_account_ids = map(str, itertools.count(300000000000))


@dataclass
class Aws(Caller):
    """The sandbox, with the answers that it lacks. A function in `answers` gets the caller and the arguments."""

    answers: dict = field(default_factory=dict)

    def one(self, call, *, absent="", **arguments):
        if call in self.answers:
            return self.answers[call](self, **arguments)
        return super().one(call, absent=absent, **arguments)

    def pages(self, call, **arguments):
        return self.one(call, **arguments) if call in self.answers else super().pages(call, **arguments)


def quota(_, ServiceCode, QuotaCode):
    return {"Quota": {"Value": NEW_ACCOUNTS_QUOTAS.get(QuotaCode, 10)}}


@pytest.fixture
def account_id():
    return next(_account_ids)


@pytest.fixture
def management(empty_sandbox, account_id):
    """The administrator of a new account that is in no organisation."""
    plain = clients.caller(empty_sandbox.start(), "us-east-1", account_id=account_id)
    answers = {f"service-quotas {call}": quota for call in ("get_service_quota", "get_aws_default_service_quota")}
    return Aws(plain.session, plain.region, plain.settings, plain.config, answers)


@pytest.fixture
def text(account_id):
    return edited(edited(ON_AWS, "123456789012", account_id), "}@example.org", "}@acme.org")


def organize(management, *owners):
    """Make the organisation and these accounts, as `up --only organization` does. Return the organisation's ID."""
    made = management.one("organizations create_organization", FeatureSet="ALL")["Organization"]["Id"]
    for owner in owners:
        management.one("organizations create_account", Email=f"aws+demo-{owner}@acme.org", AccountName=f"demo-{owner}")
    return made


def problems(checks):
    return {check.name: check.detail for check in checks if check.status == "problem"}


@pytest.mark.parametrize("resource", ["iam::{}:root", "sts::{}:federated-user/ada"])
def test_the_guard_refuses_who_can_assume_no_role(management, account_id, text, resource):
    def be(arn):
        identity = {"Account": account_id, "Arn": f"arn:aws:{arn.format(account_id)}"}
        management.answers["sts get_caller_identity"] = lambda _: identity
        aws.check_caller(load.loads(text).lab, management, {})

    be("iam::{}:user/root")
    be("sts::{}:assumed-role/admin/root")
    with pytest.raises(InputError, match="whom AWS lets assume no role"):
        be(resource)


def test_the_guard_refuses_an_organisation_that_the_lab_did_not_make(management, text):
    lab = load.loads(text).lab

    def save(**latest):
        place = {"Bucket": Backend(lab).bucket, "Key": ".pulumi/stacks/bulkhead/demo.organization.json"}
        management.one("s3 put_object", Body=json.dumps({"checkpoint": {"latest": latest}}), **place)

    aws.check_caller(lab, management, {})
    theirs = organize(management)
    with pytest.raises(InputError, match=f"set `organization.id: {theirs}`"):
        aws.check_caller(lab, management, {})
    Backend(lab).create(management)
    save(resources=[{"type": "pulumi:pulumi:Stack"}])  # as an `up` that failed at CreateOrganization leaves it
    with pytest.raises(InputError, match="did not make"):
        aws.check_caller(lab, management, {})

    own = {"type": "aws:organizations/organization:Organization"}
    for latest in ({"resources": [own]}, {"pending_operations": [{"resource": own, "type": "creating"}]}):
        save(**latest)
        aws.check_caller(lab, management, {})


def test_the_guard_refuses_a_member_account(management, account_id, text):
    organize(management, "platform")
    accounts = Accounts.read(load.loads(text).lab, management)
    lab = load.loads(edited(text, account_id, accounts.id_of("platform"))).lab
    with pytest.raises(InputError, match=f"management account, {account_id}, can make accounts"):
        aws.check_caller(lab, accounts.administrator("platform"), {})


def test_the_example_lab_fits_a_new_account(management):
    lab = load.load(REPOSITORY / "stacks" / "aws.example.yaml").lab
    there = management.in_region(lab.region)
    found = [*quotas.checks(lab, there), *capacity.checks(Accounts.read(lab, there), lab.member_accounts)]
    assert "needs 4 of 5" in [check.detail for check in found]
    assert {check.status for check in found} == {"ok"}


def test_quotas_are_read_and_requested_before_an_account_has_its_verifier(management, text):
    lab, requests = load.loads(text).lab, []

    def request(caller, ServiceCode, QuotaCode, DesiredValue):
        requests.append((caller.one("sts get_caller_identity")["Account"], QuotaCode, DesiredValue))
        return {"RequestedQuota": {}}

    management.answers["service-quotas request_service_quota_increase"] = request
    low = "platform: vCPUs of standard instances"
    [advice] = quotas.next_step(quotas.checks(lab, management, request=True))
    assert "`bulkhead up --only organization`" in advice.detail
    organize(management, *lab.member_accounts)
    assert problems(quotas.checks(lab, management)).keys() == {low, "tenant-a: vCPUs of P instances"}
    assert requests == []

    assert "AWS has been asked" in problems(quotas.checks(lab, management, request=True))[low]
    accounts = Accounts.read(lab, management)
    assert requests == [(accounts.id_of("platform"), STANDARD, 6), (accounts.id_of("tenant-a"), P_INSTANCES, 768)]


def test_an_account_that_cannot_be_entered_is_a_problem_and_hides_no_other(management, text):
    lab = load.loads(text).lab
    organize(management, *lab.member_accounts)
    iam = Accounts.read(lab, management).administrator("platform")
    nobody = {
        "Version": "2012-10-17",
        "Statement": [{"Effect": "Deny", "Principal": {"AWS": "*"}, "Action": "sts:AssumeRole"}],
    }
    iam.one(
        "iam update_assume_role_policy", RoleName="OrganizationAccountAccessRole", PolicyDocument=json.dumps(nobody)
    )
    assert problems(quotas.checks(lab, management)).keys() == {"platform: quotas", "tenant-a: vCPUs of P instances"}


def test_a_root_address_that_up_will_not_change_is_named(management, text):
    organize(management, "platform")
    assert list(Accounts.read(load.loads(text).lab, management).email_checks()) == []
    [check] = Accounts.read(load.loads(edited(text, "@acme.org", "@acme.net")).lab, management).email_checks()
    assert "it is aws+demo-platform@acme.org, and the lab file has aws+demo-platform@acme.net" in check.detail


def test_up_refuses_to_start_a_type_that_a_zone_lacks_and_says_where_it_is(management, text):
    in_tokyo, there = edited(text, "us-east-1", "ap-northeast-1"), management.in_region("ap-northeast-1")

    def check(lab_text, op):
        host = Operation("demo.ap-northeast-1.tenant.tenant-a", "ec2.Instance", "gpu-1", op, "urn")
        preflight.check(load.loads(lab_text), there, [host])

    with pytest.raises(InputError, match=r"no p5.48xlarge in apne1-az2; set gpu_hosts.zones to \[apne1-az1\]"):
        check(in_tokyo, Op.CREATE)
    check(in_tokyo, Op.UPDATE)
    check(edited(in_tokyo, "count: 4", "count: 4, zones: [apne1-az1]"), Op.CREATE)


def test_up_makes_no_account_with_a_placeholder_for_its_address(management):
    account = Operation("demo.organization", "organizations.Account", "tenant-a", Op.CREATE, "urn")
    with pytest.raises(InputError, match=r"no mail reaches example\.org"):
        preflight.check(load.loads(ON_AWS), management, [account])
    preflight.check(load.loads(ON_AWS), management, [replace(account, op=Op.UPDATE)])


@pytest.mark.parametrize(
    ("change", "flaw"),
    [
        ({}, None),
        ({"State": "scheduled"}, "is scheduled"),
        ({"InstanceType": "p4d.24xlarge"}, "is for p4d.24xlarge"),
        ({"AvailabilityZoneId": "use1-az1"}, "set gpu_hosts.zones to [use1-az1]"),
        ({"TotalInstanceCount": 3}, "has room for 3"),
        ({"ReservationType": "default"}, "name it as gpu_hosts.capacity_reservation"),
    ],
)
def test_a_reservation_is_held_against_the_hosts_that_name_it(management, text, change, flaw):
    lab = load.loads(edited(text, "count: 4", f"count: 4, zones: [use1-az2], capacity_block: {RESERVATION}")).lab
    block = {
        "State": "active",
        "InstanceType": "p5.48xlarge",
        "AvailabilityZoneId": "use1-az2",
        "TotalInstanceCount": 4,
        "ReservationType": "capacity-block",
        "EndDate": datetime(2030, 1, 1, tzinfo=UTC),
    }
    management.answers["ec2 describe_capacity_reservations"] = lambda *_, **__: {
        "CapacityReservations": [block | change]
    }
    organize(management, "tenant-a")
    found = problems(capacity.checks(Accounts.read(lab, management), ["tenant-a"]))
    assert flaw in found["tenant-a: gpu_hosts"] if flaw else found == {}


def test_the_sandbox_starts_only_the_types_that_a_zone_offers(management, account_id):
    tokyo = management.in_region("ap-northeast-1")
    subnets = {
        subnet["AvailabilityZoneId"]: subnet["SubnetId"] for subnet in tokyo.listed("ec2 describe_subnets", "Subnets")
    }
    role = f"arn:aws:iam::{account_id}:role/nodes"
    tokyo.one("eks create_cluster", name="c", roleArn=role, resourcesVpcConfig={"subnetIds": list(subnets.values())})

    def launch(zone):
        given = {"ImageId": "ami-12345678", "MinCount": 1, "MaxCount": 1, "InstanceType": "g6.xlarge"}
        tokyo.one("ec2 run_instances", SubnetId=subnets[zone], **given)

    def add_pool(zone):
        given = {"clusterName": "c", "nodegroupName": zone, "nodeRole": role, "instanceTypes": ["g6.xlarge"]}
        tokyo.one("eks create_nodegroup", subnets=[subnets[zone]], **given)

    for start in (launch, add_pool):
        start("apne1-az1")
        with pytest.raises(CallError, match=r"not supported in your requested Availability Zone \(apne1-az2\)"):
            start("apne1-az2")


def test_a_secret_that_waits_for_deletion_leaves_no_gap(management, account_id):
    policy = json.dumps({"Statement": [{"Effect": "Allow", "Principal": "*", "Action": "*", "Resource": "*"}]})
    for name in ("kept", "removed"):
        management.one("secretsmanager create_secret", Name=name)
        management.one("secretsmanager put_resource_policy", SecretId=name, ResourcePolicy=policy)
    management.one("secretsmanager delete_secret", SecretId="removed", RecoveryWindowInDays=30)
    with pytest.raises(CallError, match="marked for deletion"):
        management.one("secretsmanager get_resource_policy", SecretId="removed")

    found = live.read_some(management, account_id, "us-east-1", [secretsmanager.list_secrets])
    assert not found.gaps
    assert {secret["Name"]: secret["Policy"] for secret in found.items_of("SecretList")} == {
        "kept": policy,
        "removed": None,
    }


def test_a_table_is_read_without_describing_it(management, account_id):
    shape = {"KeySchema": [{"AttributeName": "k", "KeyType": "HASH"}], "BillingMode": "PAY_PER_REQUEST"}
    attributes = [{"AttributeName": "k", "AttributeType": "S"}]
    made = management.one("dynamodb create_table", TableName="keyed", AttributeDefinitions=attributes, **shape)
    management.answers["dynamodb describe_table"] = lambda *_, **__: pytest.fail("it may need kms:Decrypt")
    found = live.read_some(management, account_id, "us-east-1", [dynamodb.list_tables])
    assert [table["TableArn"] for table in found.items_of("Tables")] == [made["TableDescription"]["TableArn"]]


@pytest.fixture
def logged_in(empty_sandbox, account_id, tmp_path):
    """The variables of a shell in which `aws login` has been run, and which reaches nothing but the sandbox."""
    record, session = empty_sandbox.start(), f"arn:aws:iam::{account_id}:user/admin"
    keys = {
        "Version": 1,
        "AccessKeyId": credentials.access_key(account_id),
        "SecretAccessKey": record.secret_key,
        "SessionToken": record.secret_key,
        "Expiration": (datetime.now(UTC) + timedelta(minutes=14)).isoformat(),
    }
    for version in ("1", "2"):
        (tmp_path / version).mkdir()
        exports = f"echo run >> {tmp_path}/runs; echo '{json.dumps(keys)}'" if version == "2" else "exit 2"
        (tmp_path / version / "aws").write_text(AWS_CLI.format(version=version, exports=exports))
        (tmp_path / version / "aws").chmod(0o700)
    (tmp_path / "config").write_text(f"[profile console]\nlogin_session = {session}\n[profile plain]\n")
    urls = ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_EC2", "AWS_ENDPOINT_URL_STS")
    return {
        **dict.fromkeys((*urls, "HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy"), shell.endpoint(record)),
        **dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1"),
        **dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "PULUMI_BACKEND_URL"), ""),
        "AWS_CONFIG_FILE": str(tmp_path / "config"),
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
        "PATH": f"{tmp_path}/1:{tmp_path}/2:{os.environ['PATH']}",
        "AWS_PROFILE": "console",
    }


def test_the_engine_works_with_the_credentials_of_aws_login(management, text, logged_in, tmp_path):
    Backend(load.loads(text).lab).create(management)
    user = User(tmp_path, variables=logged_in)
    user.write_lab(text)
    assert {stack["resources"] for stack in user.json("status")["stacks"]} == {0}


def test_credentials_are_lent_only_where_needed_and_only_for_the_token(logged_in, account_id, monkeypatch, tmp_path):
    for name, value in logged_in.items():
        monkeypatch.setenv(name, value)
    assert engine_credentials.environment(boto3.Session(profile_name="plain"), logged_in) == logged_in

    lent = engine_credentials.environment(users_caller("us-east-1").session, logged_in)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def fetch(token):
        request = urllib.request.Request(lent["AWS_CONTAINER_CREDENTIALS_FULL_URI"], headers={"Authorization": token})
        return json.load(direct.open(request))

    assert fetch(lent["AWS_CONTAINER_AUTHORIZATION_TOKEN"])["AccessKeyId"] == credentials.access_key(account_id)
    with pytest.raises(urllib.error.HTTPError, match="403"):
        fetch("another")
    assert (tmp_path / "runs").read_text() == "run\n"


def test_a_login_with_no_cli_that_can_renew_it_says_so(logged_in, tmp_path, monkeypatch):
    for name, value in (logged_in | {"PATH": str(tmp_path / "1")}).items():
        monkeypatch.setenv(name, value)
    with pytest.raises(InputError, match="the profile console is from `aws login`"):
        users_caller("us-east-1")


def test_connect_says_what_it_needs_before_it_calls_aws(user, tmp_path):
    user.variables["PATH"] = str(tmp_path)
    user.write_lab(ON_AWS)
    assert "the lab has tenant-a, tenant-b" in user.run("connect", "--cluster", "platform", status=2).stderr
    assert "session-manager-plugin is not on the PATH" in user.run("connect", status=2).stderr
