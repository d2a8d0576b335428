"""ACLs, access points and lifecycle rules. Policies and transfers have tests of their own, for every service."""

import pytest

from bulkhead.services import table
from support.planner import REGION, A, B, policy

STRANGER, OWNER = "a" * 64, "b" * 64
EVERYONE = "http://acs.amazonaws.com/groups/global/AllUsers"
PUBLIC = {"outside-access", "tenant-access"}
LOG_DELIVERY = "http://acs.amazonaws.com/groups/s3/LogDelivery"


@pytest.mark.parametrize("kind", ["s3.Bucket", "s3.BucketV2", "s3.BucketAcl", "s3.BucketAclV2"])
@pytest.mark.parametrize(
    ("acl", "rules"),
    [
        ("public-read", PUBLIC),
        ("authenticated-read", PUBLIC),
        ("something-new", {"undecided"}),
        ("log-delivery-write", set()),
        ("private", set()),
    ],
)
def test_a_canned_acl_is_judged(plan, kind, acl, rules):
    plan.add(kind, bucket="models", acl=acl)
    assert plan.rules() == rules


@pytest.mark.parametrize(
    ("grantee", "rules"),
    [
        ({"id": STRANGER}, {"outside-access"}),
        ({"id": A.rjust(64, "0")}, {"tenant-access"}),
        ({"id": B.rjust(64, "0")}, set()),
        ({"uri": EVERYONE}, PUBLIC),
        ({"uri": LOG_DELIVERY}, set()),
    ],
)
def test_an_inline_grant_is_judged(plan, grantee, rules):
    plan.add("s3.Bucket", bucket="models", grants=[grantee | {"permissions": ["FULL_CONTROL"]}])
    assert plan.rules() == rules


def test_the_owners_grant_that_a_deployed_bucket_reports_is_no_share(plan):
    plan.add("s3.Bucket", bucket="models").values["grants"] = [{"id": OWNER, "permissions": ["FULL_CONTROL"]}]
    assert plan.rules() == set()


@pytest.mark.parametrize(
    ("grantee", "rules"),
    [
        ({"id": STRANGER}, {"outside-access"}),
        ({"emailAddress": "x@example.com"}, {"outside-access"}),
        ({"id": OWNER}, set()),
    ],
)
def test_an_acl_may_name_only_the_owner(plan, grantee, rules):
    given = {"owner": {"id": OWNER}, "grants": [{"grantee": grantee, "permission": "READ"}]}
    plan.add("s3.BucketAcl", bucket=plan.add("s3.Bucket").id, accessControlPolicy=given)
    assert plan.rules() == rules


@pytest.mark.parametrize("kind", ["s3.BucketObject", "s3.BucketObjectv2"])
def test_an_objects_acl_opens_that_object(plan, kind):
    bucket = plan.add("s3.Bucket", bucket="models").id
    plan.add(kind, "private", bucket=bucket, key="weights")
    assert plan.rules() == set()
    plan.add(kind, "public", bucket=bucket, key="card", acl="public-read")
    summaries = [finding.summary for finding in plan.verify().findings]
    assert "anyone can call s3:GetObject on arn:aws:s3:::models/card" in summaries


@pytest.mark.parametrize(("is_in_a_vpc", "is_open"), [(True, False), (False, True)])
def test_an_access_point_of_a_vpc_answers_only_there(plan, is_in_a_vpc, is_open):
    document = policy("*", "s3:GetObject", f"arn:aws:s3:{REGION}:{B}:accesspoint/hosts/object/*")
    origin = {"vpcConfiguration": {"vpcId": plan.network()[0].id}} if is_in_a_vpc else {}
    plan.add("s3.AccessPoint", name="hosts", bucket="models", policy=document, **origin)
    assert ("outside-access" in plan.rules()) == is_open


@pytest.mark.parametrize(("account", "rules"), [(A, {"tenant-access"}), (B, set())])
def test_a_bucket_may_leave_the_decision_only_to_its_own_access_points(plan, account, rules):
    document = policy("*", "s3:GetObject", StringEquals={"s3:DataAccessPointAccount": account})
    plan.add("s3.Bucket", bucket="models", policy=document)
    assert plan.rules() == rules


def test_lifecycle_rules_say_what_they_expire():
    rules = [
        {"status": "Enabled", "filter": {"prefix": "logs/"}, "expiration": {"days": 30}},
        {"status": "Enabled", "noncurrentVersionExpiration": {"noncurrentDays": 7}},
        {"status": "Enabled", "transitions": [{"days": 1, "storageClass": "GLACIER"}]},
        {"status": "Disabled", "expiration": {"days": 1}},
    ]
    expiry = table.lookup("s3.BucketLifecycleConfiguration").expiry
    assert expiry({"rules": rules}) == {"objects under logs/": 30, "old versions under /": 7}
