"""Harmless types whose rows name the inputs that make them otherwise."""

import pytest

from bulkhead.services.base.inputs import bucket_arn
from bulkhead.services.base.planned import UNKNOWN
from support.planner import PLATFORM, A, B


@pytest.mark.parametrize(
    ("kind", "key", "safe", "risky"),
    [
        ("codebuild.Project", "projectVisibility", "PRIVATE", "PUBLIC_READ"),
        ("codebuild.Project", "projectVisibility", None, UNKNOWN),
        ("codepipeline.Webhook", "authentication", "GITHUB_HMAC", "UNAUTHENTICATED"),
        ("mwaa.Environment", "webserverAccessMode", "PRIVATE_ONLY", "PUBLIC_ONLY"),
        ("neptunegraph.Graph", "publicConnectivity", False, True),
        ("securitylake.AwsLogSource", "source", {"accounts": [B]}, {"accounts": [B, A]}),
        ("securitylake.AwsLogSource", "source", {"accounts": []}, UNKNOWN),
    ],
)
def test_a_risky_value_makes_a_harmless_type_unmodelled(plan, kind, key, safe, risky):
    plan.add(kind, "safe", **{key: safe})
    assert plan.rules() == set()
    plan.add(kind, "risky", **{key: risky})
    assert plan.rules() == {"unmodelled"}


@pytest.mark.parametrize(
    ("account", "rules"), [(B, set()), (PLATFORM, set()), (A, {"data-transfer"}), (None, {"undecided"})]
)
def test_the_bucket_that_a_harmless_type_writes_to_is_judged(plan, account, rules):
    if account:
        plan.add("s3.Bucket", account=account, bucket="prompts")
    before = plan.rules()
    plan.add("bedrockmodel.InvocationLoggingConfiguration", loggingConfig={"s3Config": {"bucketName": "prompts"}})
    assert plan.rules() - before == rules


@pytest.mark.parametrize("place", ["logs", "logs/builds", "s3://logs/a/b", "s3n://logs", "arn:aws:s3:::logs/a"])
def test_each_way_to_name_a_bucket_gives_its_arn(place):
    assert bucket_arn(place) == "arn:aws:s3:::logs"


def test_another_destinations_arn_keeps_its_account():
    arn = f"arn:aws:firehose:us-east-1:{A}:deliverystream/logs"
    assert bucket_arn(arn) == arn
