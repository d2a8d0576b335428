import pytest

from bulkhead.services import cloudfront
from bulkhead.services.base.facts import Entrance, Transfer
from support.planner import A, B

UNSIGNED = {"targetOriginId": "site"}
SIGNED = UNSIGNED | {"trustedKeyGroups": ["readers"]}
OPEN = {"internet-exposure"}


@pytest.mark.parametrize(
    ("inputs", "rules"),
    [
        ({"defaultCacheBehavior": UNSIGNED}, OPEN),
        ({"defaultCacheBehavior": UNSIGNED, "enabled": False}, set()),
        ({"defaultCacheBehavior": UNSIGNED, "viewerMtlsConfig": {"mode": "required"}}, set()),
        ({"defaultCacheBehavior": UNSIGNED, "viewerMtlsConfig": {"mode": "optional"}}, OPEN),
        ({"defaultCacheBehavior": SIGNED}, set()),
        ({"defaultCacheBehavior": SIGNED, "orderedCacheBehaviors": [UNSIGNED | {"pathPattern": "/open"}]}, OPEN),
        ({"defaultCacheBehavior": UNSIGNED | {"trustedSigners": ["self"]}}, set()),
        ({"defaultCacheBehavior": UNSIGNED | {"trustedSigners": [A]}}, {"delegated-access"}),
    ],
)
def test_a_distribution_must_ask_for_its_owners_signature(plan, inputs, rules):
    plan.add("cloudfront.Distribution", **{"enabled": True} | inputs)
    assert plan.rules() == rules


@pytest.mark.parametrize(("is_enabled", "rules"), [(False, OPEN), (True, set())])
def test_a_multi_tenant_distribution_is_judged_alike(plan, is_enabled, rules):
    behavior = UNSIGNED | {"trustedKeyGroups": {"enabled": is_enabled, "items": ["readers"]}}
    plan.add("cloudfront.MultitenantDistribution", enabled=True, defaultCacheBehavior=behavior)
    assert plan.rules() == rules


@pytest.mark.parametrize(("account", "rules"), [(A, {"data-transfer"}), (B, set())])
def test_its_logs_may_not_go_to_another_tenant(plan, account, rules):
    plan.add("s3.Bucket", account=account, bucket="visits")
    logging = {"bucket": "visits.s3.us-east-1.amazonaws.com"}
    plan.add("cloudfront.Distribution", enabled=True, defaultCacheBehavior=SIGNED, loggingConfig=logging)
    assert plan.rules() == rules


def test_the_plan_and_the_cloud_agree(plan, cloud):
    logs = "visits.s3.amazonaws.com"
    origin = {"Id": "site", "DomainName": "site.s3.amazonaws.com", "S3OriginConfig": {"OriginAccessIdentity": ""}}
    config = {
        "CallerReference": "site",
        "Comment": "",
        "Enabled": True,
        "Origins": {"Quantity": 1, "Items": [origin]},
        "DefaultCacheBehavior": {"TargetOriginId": "site", "ViewerProtocolPolicy": "https-only"},
        "Logging": {"Enabled": True, "IncludeCookies": False, "Bucket": logs, "Prefix": ""},
    }
    cloud.client("cloudfront").create_distribution(DistributionConfig=config)
    plan.add("cloudfront.Distribution", enabled=True, defaultCacheBehavior=UNSIGNED, loggingConfig={"bucket": logs})
    for estate in (plan.estate(), cloud.read(cloudfront.SERVICE)):
        assert [fact.what for _, fact in estate.stated(Entrance)] == ["distribution of origin site"]
        assert [fact.destination for _, fact in estate.stated(Transfer)] == ["arn:aws:s3:::visits"]
