"""Each setting that makes AWS copy data, and who may receive it."""

import json

import pytest

from bulkhead.services.base.planned import UNKNOWN
from support.planner import MANAGEMENT, OUTSIDER, PLATFORM, REGION, A, B

TOPIC = f"arn:aws:sns:{REGION}:{B}:results"
BUCKET = "arn:aws:s3:::copy"


def arn(service, account, path="x"):
    return f"arn:aws:{service}:{REGION}:{account}:{path}"


def replication(**target):
    return [{"status": "Enabled", "destination": {"bucket": BUCKET, **target}}]


# Each row plans a transfer to something of one account. The bucket `copy` is in that account too.
TRANSFERS = {
    "s3.BucketReplicationConfig": lambda to: {"bucket": "x", "rules": replication()},
    "s3.Bucket": lambda to: {"replicationConfiguration": {"rules": replication()}},
    "s3.BucketV2": lambda to: {"replicationConfigurations": [{"rules": [{"destinations": [{"bucket": BUCKET}]}]}]},
    "s3.BucketLogging": lambda to: {"bucket": "x", "targetBucket": "copy"},
    "s3.BucketNotification": lambda to: {"bucket": "x", "queues": [{"queueArn": arn("sqs", to)}]},
    "s3.Inventory": lambda to: {"bucket": "x", "destination": {"bucket": {"bucketArn": BUCKET}}},
    "s3.AnalyticsConfiguration": lambda to: {
        "storageClassAnalysis": {"dataExport": {"destination": {"s3BucketDestination": {"bucketArn": BUCKET}}}}
    },
    "s3.ObjectCopy": lambda to: {"bucket": "copy", "key": "weights", "source": "models/weights"},
    "s3tables.TableBucketReplication": lambda to: {
        "tableBucketArn": arn("s3tables", B, "bucket/x"),
        "rule": {"destinations": [{"destinationTableBucketArn": arn("s3tables", to, "bucket/y")}]},
    },
    "ecr.ReplicationConfiguration": lambda to: {
        "replicationConfiguration": {"rules": [{"destinations": [{"region": "us-west-2", "registryId": to}]}]}
    },
    "efs.ReplicationConfiguration": lambda to: {
        "sourceFileSystemId": "fs-1",
        "destination": {"fileSystemId": arn("elasticfilesystem", to, "file-system/fs-2")},
    },
    "fsx.DataRepositoryAssociation": lambda to: {
        "fileSystemPath": "/runs",
        "dataRepositoryPath": "s3://copy/runs",
        "s3": {"autoExportPolicy": {"events": ["NEW"]}},
    },
    "dynamodb.TableExport": lambda to: {"tableArn": arn("dynamodb", B, "table/x"), "s3Bucket": "copy"},
    "sns.TopicSubscription": lambda to: {"topic": TOPIC, "protocol": "sqs", "endpoint": arn("sqs", to)},
    "cloudwatch.MetricAlarm": lambda to: {"okActions": [arn("sns", to), f"arn:aws:automate:{REGION}:ec2:recover"]},
    "cloudwatch.LogSubscriptionFilter": lambda to: {"logGroup": "x", "destinationArn": arn("logs", to)},
    "cloudwatch.LogAccountPolicy": lambda to: {
        "policyType": "SUBSCRIPTION_FILTER_POLICY",
        "policyDocument": json.dumps({"DestinationArn": arn("logs", to)}),
    },
    "cloudwatch.LogDelivery": lambda to: {"deliverySourceName": "x", "deliveryDestinationArn": arn("logs", to)},
    "cloudwatch.LogDeliveryDestination": lambda to: {
        "deliveryDestinationConfiguration": {"destinationResourceArn": BUCKET}
    },
    "cloudwatch.EventTarget": lambda to: {"rule": "x", "arn": arn("events", to, "event-bus/default")},
    "scheduler.Schedule": lambda to: {
        "target": {"arn": "arn:aws:scheduler:::aws-sdk:sns:publish", "input": json.dumps({"TopicArn": arn("sns", to)})}
    },
    "pipes.Pipe": lambda to: {"source": arn("sqs", B), "target": arn("events", to, "event-bus/default")},
    "kinesis.FirehoseDeliveryStream": lambda to: {"extendedS3Configuration": {"bucketArn": BUCKET}},
    "oam.Link": lambda to: {"sinkIdentifier": arn("oam", to, "sink/1"), "resourceTypes": ["AWS::Logs::LogGroup"]},
    "backup.Plan": lambda to: {"rules": [{"copyActions": [{"destinationVaultArn": arn("backup", to)}]}]},
    "athena.Workgroup": lambda to: {"configuration": {"resultConfiguration": {"outputLocation": "s3://copy/out/"}}},
    "codeartifact.Repository": lambda to: {"domain": "x", "repository": "y", "domainOwner": to},
}


@pytest.mark.parametrize(("to", "rules"), [(A, {"data-transfer"}), (B, set())], ids=["other", "own"])
@pytest.mark.parametrize("kind", TRANSFERS)
def test_data_may_not_go_to_another_tenant(plan, kind, to, rules):
    plan.add("s3.Bucket", "copy", account=to, bucket="copy")
    plan.add(kind, **TRANSFERS[kind](to))
    assert plan.rules() == rules


def test_logs_may_go_to_a_shared_account_and_that_is_listed(plan):
    plan.add("cloudwatch.LogSubscriptionFilter", logGroup="jobs", destinationArn=arn("logs", PLATFORM))
    report = plan.verify()
    assert (report.verdict, [(grant.source, grant.target) for grant in report.access]) == ("holds", [("platform", "b")])


@pytest.mark.parametrize(
    ("account", "target", "rules"),
    [
        (B, {"account": OUTSIDER}, {"data-transfer"}),
        (B, {}, {"undecided"}),
        (B, {"account": B}, {"undecided"}),
        (B, {"bucket": f"{BUCKET}-{B}-{REGION}-an"}, set()),
        (MANAGEMENT, {}, set()),
    ],
)
def test_a_bucket_that_the_estate_lacks_is_nobodys_until_something_says_whose(plan, account, target, rules):
    plan.add("s3.BucketReplicationConfig", account=account, bucket="models", rules=replication(**target))
    assert plan.rules() == rules


def test_a_subscription_is_the_topics_transfer_whoever_makes_it(plan):
    plan.add("sns.TopicSubscription", account=A, topic=TOPIC, protocol="sqs", endpoint=arn("sqs", A))
    plan.add("sns.TopicSubscription", topic=arn("sns", OUTSIDER), protocol="sqs", endpoint=arn("sqs", B))
    assert [(finding.source, finding.target) for finding in plan.verify().findings] == [("a", "b")]


@pytest.mark.parametrize(
    ("protocol", "endpoint", "publishers", "rules"),
    [
        ("email", "oncall@example.com", [], set()),
        ("https", "https://events.pagerduty.com/integration/1/enqueue", [], set()),
        ("https", "https://events.pagerduty.com@example.com/", [], {"data-transfer"}),
        ("https", "https://example.com/hook", ["alarm"], set()),
        ("https", "https://example.com/hook", ["alarm", "bucket"], {"data-transfer"}),
        ("https", "https://example.com/hook", [], {"data-transfer"}),
        ("https", f"https://1.execute-api.{REGION}.amazonaws.com/hook", [], {"undecided"}),
        ("https", UNKNOWN, ["alarm"], set()),
        ("https", UNKNOWN, [], {"undecided"}),
        ("sqs", UNKNOWN, ["alarm"], {"undecided"}),
        ("sqs", arn("sqs", A), ["alarm"], {"data-transfer"}),
    ],
)
def test_only_alerts_may_leave_the_estate(plan, protocol, endpoint, publishers, rules):
    plan.add("sns.TopicSubscription", topic=TOPIC, protocol=protocol, endpoint=endpoint)
    if "alarm" in publishers:
        plan.add("cloudwatch.MetricAlarm", alarmActions=[TOPIC])
    if "bucket" in publishers:
        plan.add("s3.BucketNotification", bucket="models", topics=[{"topicArn": TOPIC}])
    assert plan.rules() == rules


def test_a_finding_names_a_urls_host_and_none_of_its_secrets(plan):
    url = "https://user:hunter2@vendor.example.com/ingest/hunter2?key=hunter2"
    plan.add("kinesis.FirehoseDeliveryStream", name="logs", httpEndpointConfiguration={"url": url})
    report = plan.verify()
    assert [finding.subject for finding in report.findings] == [
        "b -> outside delivery of Firehose stream logs to https://vendor.example.com"
    ]
    assert "hunter2" not in repr(report)
