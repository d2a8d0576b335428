"""Calls land in the trail's bucket and in the event history."""

import gzip
import json
import re
from collections import deque
from datetime import UTC, datetime, timedelta

import pytest

from bulkhead.sandbox import control
from support.changes import allow, document
from support.commands import client
from support.permissions import Organization, outcome

SECRET = "hunter2-hunter2"
CLOUDTRAIL = {"Service": "cloudtrail.amazonaws.com"}


@pytest.fixture(scope="module")
def org(empty_sandbox):
    return Organization(empty_sandbox)


class Trail:
    """The organisation's, with its bucket in blue."""

    def __init__(self, org, **settings):
        self.name, self.s3 = org.name(), org.admin(org.blue, "s3")
        self.bucket = org.bucket(org.blue, lambda arn: [allow("s3:PutObject", f"{arn}/*", CLOUDTRAIL)])
        self.cloudtrail = org.admin(org.management, "cloudtrail")
        self.cloudtrail.create_trail(Name=self.name, S3BucketName=self.bucket, **settings)
        self.cloudtrail.start_logging(Name=self.name)

    def files(self):
        listed = self.s3.list_objects_v2(Bucket=self.bucket, Prefix="AWSLogs/").get("Contents", ())
        read = {
            entry["Key"]: self.s3.get_object(Bucket=self.bucket, Key=entry["Key"])["Body"].read() for entry in listed
        }
        return {name: json.loads(gzip.decompress(content))["Records"] for name, content in read.items()}

    def records(self, name=None):
        return [record for batch in self.files().values() for record in batch if name in (None, record["eventName"])]

    def names(self):
        return {record["eventName"] for record in self.records()}


@pytest.fixture
def trail(org):
    made = Trail(org, IsOrganizationTrail=True, IsMultiRegionTrail=True)
    yield made
    made.cloudtrail.delete_trail(Name=made.name)


def looked_up(org, account, key, value, **more):
    attributes = [{"AttributeKey": key, "AttributeValue": value}]
    pages = (
        org.admin(account, "cloudtrail").get_paginator("lookup_events").paginate(LookupAttributes=attributes, **more)
    )
    return pages.build_full_result()["Events"]


def test_a_call_and_a_refusal_land_in_the_archive_and_delivery_is_no_write(org, trail):
    role = org.role(org.red, allow("ec2:CreateVpc"))
    ec2 = org.from_a_host(role.aws("ec2"))
    vpc = ec2.create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]
    assert outcome(ec2.delete_vpc, VpcId=vpc) == "UnauthorizedOperation"
    client(org.endpoint, org.red, "ec2", org.record.token).describe_key_pairs()
    writes = control.ask(org.record)["writes"]

    [(name, records)] = (batch for batch in trail.files().items() if f"/{org.red}/" in batch[0])
    file = rf"{org.red}_CloudTrail_us-east-1_\d{{8}}T\d{{4}}Z_\w{{16}}\.json\.gz"
    assert re.fullmatch(rf"AWSLogs/{org.id}/{org.red}/CloudTrail/us-east-1/\d{{4}}/\d\d/\d\d/{file}", name)
    made, refused = records[-2:]
    assert (made["eventName"], made["responseElements"]["vpc"]["vpcId"], made.get("errorCode")) == (
        "CreateVpc",
        vpc,
        None,
    )
    assert (refused["errorCode"], refused["requestParameters"]) == ("Client.UnauthorizedOperation", {"vpcId": vpc})
    assert refused["userIdentity"]["sessionContext"]["sessionIssuer"]["arn"] == role.arn
    assert refused["sourceIPAddress"] == "10.0.0.5"
    assert control.ask(org.record)["writes"] == writes


def test_both_accounts_learn_of_a_call_across_them(org, trail):
    assert outcome(org.admin(org.red, "kms").describe_key, KeyId=org.key(org.blue)) == "AccessDeniedException"
    records = trail.records("DescribeKey")
    kinds = {record["recipientAccountId"]: record["userIdentity"]["type"] for record in records}
    assert kinds == {org.red: "AssumedRole", org.blue: "AWSAccount"}
    assert len({record["sharedEventID"] for record in records}) == 1


def test_no_secret_reaches_a_record(org, trail):
    iam, role = org.admin(org.red, "iam"), org.role(org.red)
    org.admin(org.red, "secretsmanager").create_secret(Name="db", SecretString=SECRET)
    org.admin(org.red, "ssm").put_parameter(Name="db", Value=SECRET, Type="String", Description=SECRET)
    org.admin(org.red, "kms").encrypt(KeyId=org.key(org.red), Plaintext=SECRET.encode())
    iam.create_user(UserName="ann")
    iam.create_login_profile(UserName="ann", Password=SECRET)
    key = iam.create_access_key(UserName="ann")["AccessKey"]
    session = org.admin(org.red, "sts").assume_role(RoleArn=role.arn, RoleSessionName="test")["Credentials"]
    pair = org.admin(org.red, "ec2").create_key_pair(KeyName="pair")["KeyMaterial"]
    text = json.dumps(trail.records())
    assert trail.names() >= {"CreateSecret", "PutParameter", "Encrypt", "CreateLoginProfile", "CreateKeyPair"}
    assert key["AccessKeyId"] in text
    assert session["AccessKeyId"] in text
    secrets = (key["SecretAccessKey"], session["SecretAccessKey"], session["SessionToken"], pair.splitlines()[1])
    assert [value for value in (SECRET, org.record.token, *secrets) if value in text] == []


def test_a_trail_takes_only_its_accounts_and_region_and_only_while_it_logs(org, trail):
    own = Trail(org)
    org.admin(org.red, "kms").list_keys()
    org.admin(org.management, "kms").list_aliases()
    client(org.endpoint, org.management, "ecr", region_name="eu-west-1").describe_registry()
    for source in (own, trail):
        source.cloudtrail.stop_logging(Name=source.name)
    org.admin(org.management, "iam").list_groups()
    calls = {"ListKeys", "ListAliases", "DescribeRegistry", "StopLogging"}
    assert trail.names() & {*calls, "ListGroups"} == calls
    assert own.names() & {*calls, "ListGroups"} == {"ListAliases", "StopLogging"}


@pytest.mark.parametrize("form", ["default", "basic", "advanced"])
def test_selectors_choose_the_events(org, trail, form):
    watched, other = org.bucket(org.red), org.bucket(org.red)
    objects = f"arn:aws:s3:::{watched}/"
    if form == "basic":
        selector = {"ReadWriteType": "WriteOnly", "DataResources": [{"Type": "AWS::S3::Object", "Values": [objects]}]}
        trail.cloudtrail.put_event_selectors(TrailName=trail.name, EventSelectors=[selector])
    elif form == "advanced":
        fields = [{"Field": "readOnly", "Equals": ["false"]}, {"Field": "resources.ARN", "StartsWith": [objects]}]
        trail.cloudtrail.put_event_selectors(TrailName=trail.name, AdvancedEventSelectors=[{"FieldSelectors": fields}])
    s3 = org.admin(org.red, "s3")
    for bucket in (watched, other):
        s3.put_object(Bucket=bucket, Key="new", Body=SECRET.encode())
    s3.get_bucket_location(Bucket=watched)
    puts = [record["requestParameters"]["bucket"] for record in trail.records("PutObject")]
    assert (puts, "GetBucketLocation" in trail.names()) == (([], True) if form == "default" else ([watched], False))
    assert SECRET not in json.dumps(trail.records())


def test_nothing_is_delivered_to_a_bucket_that_does_not_let_cloudtrail_in(org, trail):
    def error():
        return trail.cloudtrail.get_trail_status(Name=trail.name).get("LatestDeliveryError")

    assert (bool(trail.records()), error()) == (True, None)
    trail.s3.put_bucket_policy(Bucket=trail.bucket, Policy=document(allow("s3:GetBucketAcl", who=CLOUDTRAIL)))
    assert ("PutBucketPolicy" in trail.names(), error()) == (False, "AccessDenied")


def test_lookup_finds_who_changed_what_even_after_a_restart(org):
    ec2 = org.role(org.red, allow("ec2:*Vpc")).aws("ec2")
    vpc = ec2.create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]
    ec2.delete_vpc(VpcId=vpc)
    control.ask(org.record, "POST")
    assert outcome(ec2.describe_vpc_attribute, VpcId=vpc, Attribute="enableDnsSupport") == "UnauthorizedOperation"
    org.sandbox.stop()
    assert org.sandbox.start().port == org.record.port

    events = looked_up(org, org.red, "ResourceName", vpc, PaginationConfig={"PageSize": 1})
    assert [event["EventName"] for event in events] == ["DescribeVpcAttribute", "DeleteVpc", "CreateVpc"]
    assert {event["Username"] for event in events} == {"bulkhead-env"}
    assert events[1]["Resources"] == [{"ResourceType": "AWS::EC2::VPC", "ResourceName": vpc}]
    assert looked_up(org, org.red, "EventName", "DeleteVpc")[0] == events[1]
    assert looked_up(org, org.blue, "ResourceName", vpc) == []
    soon, earlier = (datetime.now(UTC) + timedelta(minutes=offset) for offset in (5, -5))
    windows = ({"StartTime": soon}, {"EndTime": earlier}, {"StartTime": earlier, "EndTime": soon})
    assert [len(looked_up(org, org.red, "ResourceName", vpc, **window)) for window in windows] == [0, 0, 3]
    lookup = org.admin(org.red, "cloudtrail").lookup_events
    assert outcome(lookup, NextToken="mine") == "InvalidNextTokenException"
    assert outcome(lookup, StartTime=soon, EndTime=earlier) == "InvalidTimeRangeException"


def test_history_and_archive_are_bounded_and_reads_push_out_no_change(monkeypatch):
    from moto.s3.models import FakeKey, s3_backends

    from bulkhead.sandbox.cloud.audit import archive, ledger

    monkeypatch.setattr(ledger, "_HISTORY_BYTES", 2000)
    monkeypatch.setattr(ledger, "_MOST_WAITING", 5)
    place = {"recipientAccountId": "111111111111", "awsRegion": "us-east-1", "managementEvent": True}
    for number in range(1000):
        ledger.add({"readOnly": number > 0, "number": number, **place}, [])
    kept = [json.loads(text)["number"] for _, text in ledger.history("111111111111", "us-east-1")]
    assert (kept[0], kept[-1], len(kept) < 200) == (999, 0, True)

    monkeypatch.setattr(archive, "_MOST_FILES", 3)
    bucket, delivered = s3_backends["111111111111"]["aws"].create_bucket("bounded", "us-east-1"), deque()
    bucket.policy, bucket.versioning_status = document(allow("s3:PutObject", who=CLOUDTRAIL)), "Enabled"
    to = ("arn:aws:cloudtrail:us-east-1:111111111111:trail/t", "bounded", "AWSLogs", None)
    for _ in range(10):
        archive.put(to, "111111111111", "us-east-1", ["{}"], delivered)
    assert (len(bucket.keys), FakeKey.instances_tracked) == (3, [])
