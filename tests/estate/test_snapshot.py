"""Snapshot folders, as people save them and as they get damaged."""

import json
import random
from datetime import date

import pytest

from bulkhead.errors import InputError
from bulkhead.estate import planned, snapshot
from bulkhead.estate.parse import parse
from bulkhead.isolation.network import reach
from bulkhead.isolation.ownership import Ownership
from bulkhead.isolation.verify import verify
from bulkhead.services.base.responses import Response, Responses
from bulkhead.spec.owners import Owners
from support.commands import REPOSITORY
from support.networks import peered
from support.planner import Planner

COLLECTED = REPOSITORY.parent / "shared" / "cases" / "reports" / "estate-other-services"


def verdict(folder):
    return reach.reach(parse(snapshot.read(folder)), "client", "server", reach.traffic(6, 22, None)).verdict


@pytest.fixture
def folder(tmp_path):
    return peered().save(tmp_path / "estate")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_any_name_encoding_and_extra_field_will_do(folder, encoding):
    for number, path in enumerate(sorted(folder.iterdir())):
        [(key, items)] = json.loads(path.read_text()).items()
        content = {"ResponseMetadata": {}, key: [member | {"NewField": ["é"]} for member in items], "NextToken": None}
        path.unlink()
        (folder / f"{number}.JSON").write_text(
            json.dumps(content, indent=4, ensure_ascii=False), encoding, newline="\r\n"
        )
    (folder / "._0.json").write_bytes(b"\0\5\x16\7")
    (folder / "README.txt").write_text("taken on Monday")
    (folder / "zones.json").write_text('{"AvailabilityZones": []}')
    assert verdict(folder) == "reachable"


def test_folders_give_the_account_and_the_region(tmp_path):
    layout = peered()
    del layout["Vpcs"][0]["OwnerId"]
    layout.save(tmp_path / "aws_configs" / "accounts" / "333333333333" / "eu-west-1")
    vpc = parse(snapshot.read(tmp_path)).network.vpcs["vpc-a"]
    assert (vpc.account, vpc.region) == ("333333333333", "eu-west-1")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"Vpcs": [{"VpcId": "vpc-', "cut off"),
        (b"", "cut off"),
        (b'{"name": "left-pad", "version": "1.0.0"}', "not the response of an AWS describe call"),
        (b"[1, 2]", "not the response"),
        (b'{"Vpcs": {"VpcId": "vpc-1"}}', "not a list of objects"),
        (b'{"Vpcs": [{"VpcId": "vpc-1"}]}', "lacks 'CidrBlock'"),
        (b'{"Vpcs": [{"VpcId": "vpc-1", "CidrBlock": "10.0.0.0/33"}]}', "10.0.0.0/33"),
        (b'{"Vpcs": "\xe9"}', "neither UTF-8"),
        (b"[" * 100_000, "nesting"),
        (b'{"BulkheadSnapshot": {"version": 3}}', "newer Bulkhead"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_by_name(folder, content, cause):
    (folder / "odd.json").write_bytes(content)
    with pytest.raises(InputError, match=rf"odd\.json.*{cause}"):
        verdict(folder)


ACCOUNT = "111111111111"
UNRELATED = {
    "clusters.json": {"clusterArns": []},
    "whoami.json": {"UserId": "AIDAEXAMPLE", "Account": ACCOUNT},
    "summary.json": {"SummaryMap": {"Users": 1}},
    "cache.json": {"Snapshots": [{"SnapshotName": "nightly"}]},
    "warehouse.json": {"Snapshots": [{"SnapshotIdentifier": "nightly"}], "Marker": "more"},
    "code.json": {"repositories": [{"repositoryName": "site", "repositoryId": "1"}]},
    "broker.json": {"BrokerId": "b-1", "SecurityGroups": ["sg-1"]},
    "scaling.json": {"LoadBalancers": [{"LoadBalancerName": "web", "State": "Added"}]},
    "classic.json": {"LoadBalancerAttributes": {"CrossZoneLoadBalancing": {"Enabled": True}}},
    "ec2-describe-vpc-classic-link.json": {"Vpcs": [{"VpcId": "vpc-a", "ClassicLinkEnabled": False}]},
    "s3api-get-bucket-versioning.json": {},
    "lambda-list-functions.json": b"",
    "glue-get-jobs.json": {"Error": {"Code": "AccessDeniedException"}},
    "lambda-get-policy/train.json": b"{",
    "s3-get-bucket-versioning/data.json": b"",
    "s3-get-bucket-policy_data.json": {"Error": {"Code": "NoSuchBucketPolicy"}},
    "iam-get-account-password-policy.json": b"",
    "ec2-describe-key-pairs.json": {"Error": {"Code": "UnauthorizedOperation"}},
    "sqs-list-queues.json": b"",
    "ec2-describe-images.json": b"{",
    # These are read, and lack details that bear on no route.
    "s3-list-buckets.json": {"Buckets": [{"Name": "data"}]},
    "sns-list-topics.json": {"Topics": [{"TopicArn": f"arn:aws:sns:us-east-1:{ACCOUNT}:alerts"}], "NextToken": "more"},
    "kms-list-keys.json": {"Keys": [{"KeyId": "k", "KeyArn": f"arn:aws:kms:us-east-1:{ACCOUNT}:key/k"}]},
}


def put(folder, name, content):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())


@pytest.mark.parametrize("name", UNRELATED)
def test_a_response_that_bears_on_no_route_changes_no_answer(folder, name):
    put(folder, name, UNRELATED[name])
    assert verdict(folder) == "reachable"


ACL = {"NetworkAclId": "acl-1", "Entries": []}


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("ec2-describe-network-acls.json", b"", "cut off"),
        ("ec2-describe-network-acls_eu.json", b"", "cut off"),
        ("ec2-describe-regions/NetworkAcls.json", b"", "cut off"),
        ("ec2-describe-nat-gateways.json", {"Error": {"Code": "NoSuchTagSet"}}, "an error from AWS"),
        ("elbv2-describe-listeners/web.json", b"", "cut off"),
        ("backup-describe-network-acls.json", b"{", "cut off"),
        ("ec2-describe-network-acls.json", {}, "lacks the list"),
        ("NetworkAcls.json", {"clusterArns": []}, "lacks the list"),
        ("acls.json", {"Error": {"Code": "UnauthorizedOperation"}}, "an error from AWS"),
        ("acls.json", {"message": "Forbidden"}, "not the response"),
        ("acls.json", [ACL], "no --query"),
        ("acls.json", {"Result": {"NetworkAcls": [ACL]}}, "no --query"),
        ("acls.json", {"NetworkACLs": [ACL]}, "no --query"),
        ("disks.json", {"Snapshots": [{"VolumeId": "vol-1"}]}, "lacks 'SnapshotId'"),
    ],
)
def test_a_damaged_file_that_may_matter_is_never_passed_over(folder, name, content, cause):
    put(folder, name, content)
    with pytest.raises(InputError, match=rf"{name}.*{cause}"):
        verdict(folder)


def test_a_bucket_without_its_policy_matters_only_to_the_checks_of_iam(folder):
    put(folder, "buckets.json", UNRELATED["s3-list-buckets.json"])
    estate = parse(snapshot.read(folder))

    def unread(*checks):
        tenants = [{"name": name, "vpcs": [f"vpc-{name}"], "accounts": [digit * 12]} for name, digit in ("a1", "b2")]
        report = verify(estate, Ownership.of_file(Owners(version=1, tenants=tenants, checks=checks)), date.today())
        return any("Policy of" in finding.summary for finding in report.findings)

    assert (unread("network"), unread("network", "iam")) == (False, True)


def summaries(folder, *checks):
    tenants = [{"name": name, "vpcs": [f"vpc-{name}"], "accounts": [digit * 12]} for name, digit in ("a1", "b2")]
    ownership = Ownership.of_file(Owners(version=1, tenants=tenants, checks=checks))
    return [finding.summary for finding in verify(parse(snapshot.read(folder)), ownership, date.today()).findings]


@pytest.mark.parametrize(
    ("name", "content", "matters"),
    [
        ("iam-get-account-authorization-details.json", b"", True),
        ("s3-get-bucket-policy/data.json", {"Error": {"Code": "AccessDenied"}}, True),
        ("s3-get-bucket-policy/data.json", {"Error": {"Code": "NoSuchBucketPolicy"}}, False),
        ("iam-get-account-password-policy.json", b"", False),
    ],
)
def test_a_failed_call_of_iam_is_a_gap_only_for_its_checks(folder, name, content, matters):
    put(folder, name, content)
    assert name not in str(summaries(folder, "network"))
    assert (name in str(summaries(folder, "network", "iam"))) == matters


def test_a_gap_in_iam_does_not_hide_that_a_file_of_the_network_is_missing(tmp_path):
    layout = peered()
    layout.pop("NetworkAcls", None)
    folder = layout.save(tmp_path / ACCOUNT)
    missing = [summary for summary in summaries(folder, "network") if "NetworkAcls" in summary]
    put(folder, "sqs-list-queues.json", b"")
    assert missing
    assert set(missing) <= set(summaries(folder, "network"))


@pytest.mark.skipif(not COLLECTED.is_dir(), reason="../shared/cases is absent")
def test_a_collectors_folder_from_a_public_report():
    estate = parse(snapshot.read(COLLECTED))
    assert reach.reach(estate, "i-0a1a1", "i-0a1b1", reach.traffic(6, 22, None)).verdict == "reachable"


def test_one_page_of_several_is_a_gap(folder):
    (folder / "more.json").write_text('{"RouteTables": [], "NextToken": "abc"}')
    assert verdict(folder) == "unknown"


def test_a_file_that_is_gone_from_a_snapshot_is_a_gap(tmp_path):
    responses = Responses(Response(key, items, "111111111111", "us-east-1", "") for key, items in peered().items())
    snapshot.write(tmp_path / "ours", responses)
    assert verdict(tmp_path / "ours") == "reachable"
    next((tmp_path / "ours").rglob("NetworkAcls.json")).unlink()
    assert verdict(tmp_path / "ours") == "unknown"


def test_no_damage_to_an_item_gives_anything_but_an_answer_or_a_refusal():
    tenants = [{"name": name, "vpcs": [f"vpc-{name}"]} for name in "ab"]
    ownership, refused = Ownership.of_file(Owners(version=1, tenants=tenants, checks=["network"])), 0
    for seed in range(300):
        dice, layout = (
            random.Random(seed),
            peered().nat("nat-1", "a", "10.1.0.5").balancer("lb", "b", 80, {"server": "healthy"}),
        )
        layout.update(json.loads(json.dumps(layout)))
        parent = dice.choice([items for items in layout.values() if items])[0]
        key = dice.choice(list(parent))
        while isinstance(parent[key], dict | list) and parent[key] and dice.random() < 0.7:
            parent = parent[key]
            key = dice.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
        parent[key] = dice.choice([None, 7, -1, "", "x", [], {}, [None], True, 1e999])
        try:
            verify(layout.estate(), ownership, date.today())
        except InputError:
            refused += 1
    assert 30 < refused < 270


def test_a_plans_snapshot_keeps_what_was_not_judged(tmp_path):
    plan = Planner()
    plan.add("acme:index:Widget")
    snapshot.write(tmp_path / "plan", planned.responses(plan.resources))
    assert parse(snapshot.read(tmp_path / "plan")).unjudged == plan.estate().unjudged != []
