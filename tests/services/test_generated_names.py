"""A policy may spell out the part of its resource's name that a plan only makes up."""

import pytest

from support.planner import REGION, A, B, policy, root

SHARED = {"tenant-access"}


@pytest.mark.parametrize(
    ("kind", "inputs", "action", "named", "rules"),
    [
        ("secretsmanager.Secret", {"name": "db"}, "secretsmanager:*", "secret:db-??????", SHARED),
        ("secretsmanager.Secret", {"name": "db"}, "secretsmanager:*", "secret:db-AbC123", SHARED),
        ("secretsmanager.Secret", {"name": "db"}, "secretsmanager:*", "secret:other-??????", set()),
        ("kms.Key", {}, "kms:Decrypt", "key/1234abcd-12ab-34cd-56ef-1234567890ab", SHARED),
        ("sqs.Queue", {}, "sqs:*", "jobs-a1b2c3d", SHARED),
        ("sqs.Queue", {"name": "jobs"}, "sqs:*", "jobs-a1b2c3d", set()),
    ],
)
def test_a_statement_for_what_may_be_the_real_arn_counts(plan, kind, inputs, action, named, rules):
    arn = f"arn:aws:{action.partition(':')[0]}:{REGION}:{B}:{named}"
    plan.add(kind, "jobs", policy=policy(root(A), action, arn), **inputs)
    assert plan.rules() == rules


def test_it_keeps_the_prefix_of_the_objects(plan):
    bucket = plan.add("s3.Bucket", "models")
    shared = policy(root(A), "s3:GetObject", "arn:aws:s3:::models-a1b2c3d/public/*")
    plan.add("s3.BucketPolicy", bucket=bucket.id, policy=shared)
    [finding] = plan.verify().findings
    assert f"{bucket['arn']}/public/" in finding.summary


def test_a_statement_for_another_resource_of_the_plan_does_not_count(plan):
    failed = plan.add("sqs.Queue", "jobs-failed")
    plan.add("sqs.Queue", "jobs", policy=policy(root(A), "sqs:*", failed["arn"]))
    assert plan.rules() == set()
