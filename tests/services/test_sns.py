import json

import pytest

from support.planner import A, B


@pytest.mark.parametrize(("owner", "rules"), [(A, {"data-transfer"}), (B, set()), (None, {"undecided"})])
def test_the_bucket_that_gets_an_audits_findings_is_judged(plan, owner, rules):
    if owner:
        plan.add("s3.Bucket", account=owner, bucket="findings")
    audit = {"Operation": {"Audit": {"FindingsDestination": {"S3": {"Bucket": "findings"}}}}}
    plan.add("sns.DataProtectionPolicy", arn=plan.add("sns.Topic")["arn"], policy=json.dumps({"Statement": [audit]}))
    assert plan.rules() == rules
