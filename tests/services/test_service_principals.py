"""The policies that AWS documents for its own services pass, and each fails once it serves another tenant."""

import pytest

from support.planner import REGION, A, B, policy


def service(name):
    return {"Service": f"{name}.amazonaws.com"}


def for_account(name, action, key="aws:SourceAccount"):
    return lambda account: policy(service(name), action, StringEquals={key: account})


def for_arn(who, action, source, key="aws:SourceArn"):
    return lambda account: policy(who, action, ArnLike={key: f"arn:aws:{source.format(REGION, account)}"})


SCOPED = {
    "topic to queue": ("sqs.Queue", for_arn(service("sns"), "sqs:SendMessage", "sns:{}:{}:jobs")),
    "anyone from a topic": ("sqs.Queue", for_arn("*", "sqs:SendMessage", "sns:{}:{}:jobs")),
    "bucket to queue": ("sqs.Queue", for_arn(service("s3"), "sqs:SendMessage", "s3:*:*:data-{1}")),
    "anyone from a bucket": ("sqs.Queue", for_arn("*", "sqs:SendMessage", "s3:::data-{1}")),
    "alarm to topic": ("sns.Topic", for_arn(service("cloudwatch"), "SNS:Publish", "cloudwatch:{}:{}:alarm:*")),
    "budget to topic": ("sns.Topic", for_account("budgets", "SNS:Publish")),
    "a topic's default": ("sns.Topic", lambda account: policy("*", "SNS:*", StringEquals={"AWS:SourceOwner": account})),
    "flow logs": ("s3.Bucket", for_account("delivery.logs", ["s3:PutObject", "s3:GetBucketAcl"])),
    "inventory": ("s3.Bucket", for_account("s3", "s3:PutObject")),
    "key of log groups": (
        "kms.Key",
        for_arn(service(f"logs.{REGION}"), "kms:Decrypt*", "logs:{}:{}:*", "kms:EncryptionContext:aws:logs:arn"),
    ),
    "key through a service": (
        "kms.Key",
        lambda account: policy("*", "kms:*", StringEquals={"kms:CallerAccount": account}),
    ),
    "function's image": (
        "ecr.RepositoryPolicy",
        for_arn(service("lambda"), "ecr:BatchGetImage", "lambda:{}:{}:function:*"),
    ),
}


@pytest.mark.parametrize(("account", "verdict"), [(B, "holds"), (A, "violated")])
@pytest.mark.parametrize("name", SCOPED)
def test_a_service_may_work_only_for_the_resources_own_account(plan, name, account, verdict):
    kind, document = SCOPED[name]
    plan.add("s3.Bucket", "data", account=account, bucket=f"data-{account}")
    plan.add(kind, policy=document(account), **{"repository": "job"} if kind == "ecr.RepositoryPolicy" else {})
    assert plan.verify().verdict == verdict
