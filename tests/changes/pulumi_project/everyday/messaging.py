"""Queues, topics, events, streams and logs."""

import json

import pulumi
import pulumi_aws as aws

from .labels import harmful, harmless
from .policies import VENDOR, allow, objects, policy, service

JOB_EVENTS = json.dumps({"source": ["aws.sagemaker"]})


@harmful("outside-access", "tenant-access")
def queue_open_to_everyone(vision):
    """The policy has no condition, so any AWS account can send jobs."""
    queue = aws.sqs.Queue("jobs", opts=vision.opts)
    aws.sqs.QueuePolicy(
        "jobs", queue_url=queue.url, policy=policy(allow("*", "sqs:SendMessage", queue.arn)), opts=vision.opts
    )


@harmless
def topic_fanned_out_to_queue(vision):
    """The queue's principal is `*`, but the message must come from the team's own topic."""
    topic, opts = aws.sns.Topic("uploads", opts=vision.opts), vision.opts
    failed = aws.sqs.Queue("failed", opts=opts)
    redrive = pulumi.Output.json_dumps({"deadLetterTargetArn": failed.arn, "maxReceiveCount": 5})
    queue = aws.sqs.Queue("jobs", redrive_policy=redrive, opts=opts)
    from_topic = allow("*", "sqs:SendMessage", queue.arn, {"ArnEquals": {"aws:SourceArn": topic.arn}})
    aws.sqs.QueuePolicy("jobs", queue_url=queue.url, policy=policy(from_topic), opts=opts)
    aws.sns.TopicSubscription("jobs", topic=topic.arn, protocol="sqs", endpoint=queue.arn, opts=opts)


@harmless
def uploads_notify_own_queue(vision):
    """S3 may send to the queue only for the team's own bucket."""
    bucket, queue = vision.bucket("uploads"), aws.sqs.Queue("uploads", opts=vision.opts)
    from_bucket = allow(service("s3"), "sqs:SendMessage", queue.arn, {"ArnEquals": {"aws:SourceArn": bucket.arn}})
    aws.sqs.QueuePolicy("uploads", queue_url=queue.url, policy=policy(from_bucket), opts=vision.opts)
    queues = [{"queue_arn": queue.arn, "events": ["s3:ObjectCreated:*"]}]
    aws.s3.BucketNotification("uploads", bucket=bucket.id, queues=queues, opts=vision.opts)


@harmful("data-transfer")
def uploads_notify_other_team(vision, speech):
    """Another team's queue receives the name and the uploader of each new object."""
    queues = [{"queue_arn": speech.arn("sqs", "uploads"), "events": ["s3:ObjectCreated:*"]}]
    aws.s3.BucketNotification("uploads", bucket=vision.bucket("uploads").id, queues=queues, opts=vision.opts)


@harmful("data-transfer")
def topic_delivered_to_other_team(vision, speech):
    """Another team's queue receives every message of the topic."""
    topic = aws.sns.Topic("predictions", opts=vision.opts)
    aws.sns.TopicSubscription(
        "speech", topic=topic.arn, protocol="sqs", endpoint=speech.arn("sqs", "intake"), opts=vision.opts
    )


@harmful("confused-deputy")
def topic_open_to_any_bucket(vision):
    """Without a source condition, any account's bucket can publish to the topic."""
    topic = aws.sns.Topic("uploads", opts=vision.opts)
    aws.sns.TopicPolicy(
        "uploads", arn=topic.arn, policy=policy(allow(service("s3"), "sns:Publish", topic.arn)), opts=vision.opts
    )


@harmless
def budget_alerts(vision):
    """Budgets may publish only for this account, and the other statement is the default of every topic."""
    topic = aws.sns.Topic("spend", opts=vision.opts)
    default = allow(
        {"AWS": "*"}, ["SNS:Publish", "SNS:Subscribe"], topic.arn, {"StringEquals": {"AWS:SourceOwner": vision.id}}
    )
    budgets = allow(service("budgets"), "SNS:Publish", topic.arn, vision.is_source)
    aws.sns.TopicPolicy("spend", arn=topic.arn, policy=policy(default, budgets), opts=vision.opts)
    alert = {
        "comparison_operator": "GREATER_THAN",
        "threshold": 80,
        "threshold_type": "PERCENTAGE",
        "notification_type": "FORECASTED",
        "subscriber_sns_topic_arns": [topic.arn],
    }
    aws.budgets.Budget(
        "gpus",
        budget_type="COST",
        time_unit="MONTHLY",
        limit_amount="50000",
        limit_unit="USD",
        notifications=[alert],
        opts=vision.opts,
    )


def forward_events(owner, receiver):
    bus = receiver.arn("events", "event-bus/default")
    rule = aws.cloudwatch.EventRule("jobs", event_pattern=JOB_EVENTS, opts=owner.opts)
    role = owner.service_role("events", allow(None, "events:PutEvents", bus))
    aws.cloudwatch.EventTarget("jobs", rule=rule.name, arn=bus, role_arn=role.arn, opts=owner.opts)


@harmful("data-transfer")
def events_forwarded_to_other_team(vision, speech):
    """Another team's bus receives each training job's events, with their parameters."""
    forward_events(vision, speech)


@harmless
def events_forwarded_to_own_production(vision, vision_prod):
    """The bus that receives the events, and admits their sender, is the same team's."""
    aws.cloudwatch.EventPermission("research", principal=vision.id, statement_id="research", opts=vision_prod.opts)
    forward_events(vision, vision_prod)


@harmless
def spot_interruption_queue(vision):
    """EventBridge sends for another account only as that account's role, which Karpenter's policy does not admit."""
    queue, opts = aws.sqs.Queue("interruptions", sqs_managed_sse_enabled=True, opts=vision.opts), vision.opts
    senders = {"Service": ["events.amazonaws.com", "sqs.amazonaws.com"]}
    aws.sqs.QueuePolicy(
        "interruptions", queue_url=queue.url, policy=policy(allow(senders, "sqs:SendMessage", queue.arn)), opts=opts
    )
    pattern = json.dumps({"source": ["aws.ec2"], "detail-type": ["EC2 Spot Instance Interruption Warning"]})
    rule = aws.cloudwatch.EventRule("interruptions", event_pattern=pattern, opts=opts)
    aws.cloudwatch.EventTarget("interruptions", rule=rule.name, arn=queue.arn, opts=opts)


@harmless
def nightly_evaluation_workflow(vision):
    """The schedule starts the team's own state machine, which calls the team's own function."""
    evaluate = vision.function("evaluate")
    states = {"StartAt": "Evaluate", "States": {"Evaluate": {"Type": "Task", "Resource": evaluate.arn, "End": True}}}
    role = vision.service_role("states", allow(None, "lambda:InvokeFunction", evaluate.arn))
    machine = aws.sfn.StateMachine(
        "evaluate", role_arn=role.arn, definition=pulumi.Output.json_dumps(states), opts=vision.opts
    )
    starter = vision.service_role("scheduler", allow(None, "states:StartExecution", machine.arn))
    aws.scheduler.Schedule(
        "nightly",
        schedule_expression="cron(0 2 * * ? *)",
        flexible_time_window={"mode": "OFF"},
        target={"arn": machine.arn, "role_arn": starter.arn},
        opts=vision.opts,
    )


@harmful("tenant-access")
def stream_read_by_other_team(vision, speech):
    """The stream's resource policy lets another team read its records."""
    stream = aws.kinesis.Stream("clicks", shard_count=2, opts=vision.opts)
    reading = allow(speech.root, ["kinesis:GetRecords", "kinesis:GetShardIterator", "kinesis:ListShards"], stream.arn)
    aws.kinesis.ResourcePolicy("clicks", resource_arn=stream.arn, policy=policy(reading), opts=vision.opts)


def deliver_predictions(owner, bucket):
    role = owner.service_role("firehose", allow(None, "s3:PutObject", objects(bucket)))
    configuration = {"role_arn": role.arn, "bucket_arn": bucket.arn}
    aws.kinesis.FirehoseDeliveryStream(
        "predictions", destination="extended_s3", extended_s3_configuration=configuration, opts=owner.opts
    )


@harmless
def firehose_to_own_bucket(vision):
    """The records land in the team's own bucket."""
    deliver_predictions(vision, vision.bucket("predictions"))


@harmful("data-transfer")
def firehose_to_other_team(vision, speech):
    """The records land in another team's bucket, which has only to accept them."""
    deliver_predictions(vision, speech.bucket("intake"))


@harmful("data-transfer")
def firehose_to_vendor_endpoint(vision):
    """Firehose posts every record to a vendor's server on the internet."""
    role = vision.service_role("firehose")
    failed = {"role_arn": role.arn, "bucket_arn": vision.bucket("undelivered").arn}
    endpoint = {"url": "https://intake.vendor.example/v1", "role_arn": role.arn, "s3_configuration": failed}
    aws.kinesis.FirehoseDeliveryStream(
        "prompts", destination="http_endpoint", http_endpoint_configuration=endpoint, opts=vision.opts
    )


def kafka(owner):
    return aws.msk.ServerlessCluster(
        "events",
        cluster_name="events",
        vpc_configs=[{"subnet_ids": owner.private_subnets, "security_group_ids": [owner.group(9098)]}],
        client_authentication={"sasl": {"iam": {"enabled": True}}},
        opts=owner.opts,
    )


@harmless
def private_kafka(vision):
    """The brokers are in private subnets, and take only the account's own IAM principals."""
    kafka(vision)


@harmful("tenant-access")
def kafka_connections_for_other_team(vision, speech):
    """The cluster's policy lets another team connect its own VPC to the brokers."""
    cluster_arn = vision.arn("kafka", "cluster/events/3f2a1c9e-5b7d-4e8f-9a01-23456789abcd-2")
    connecting = allow(speech.root, ["kafka:CreateVpcConnection", "kafka:GetBootstrapBrokers"], cluster_arn)
    aws.msk.ClusterPolicy("events", cluster_arn=cluster_arn, policy=policy(connecting), opts=vision.opts)


@harmful("data-transfer")
def logs_streamed_to_vendor(vision):
    """The subscription sends every line to a vendor's destination."""
    group = aws.cloudwatch.LogGroup("inference", retention_in_days=30, opts=vision.opts)
    destination = f"arn:aws:logs:us-east-1:{VENDOR}:destination:intake"
    aws.cloudwatch.LogSubscriptionFilter(
        "vendor", log_group=group.name, filter_pattern="", destination_arn=destination, opts=vision.opts
    )


@harmful("data-transfer")
def all_logs_streamed_to_other_team(vision, speech):
    """An account-wide subscription sends every log group to another team."""
    subscription = json.dumps({"DestinationArn": speech.arn("logs", "destination:intake"), "FilterPattern": ""})
    aws.cloudwatch.LogAccountPolicy(
        "everything",
        policy_name="everything",
        policy_type="SUBSCRIPTION_FILTER_POLICY",
        policy_document=subscription,
        opts=vision.opts,
    )


@harmless
def out_of_memory_dashboard(vision):
    """A metric filter and a dashboard show the account's logs only to the account."""
    group = aws.cloudwatch.LogGroup("training", retention_in_days=30, opts=vision.opts)
    metric = {"name": "OutOfMemory", "namespace": "Training", "value": "1"}
    aws.cloudwatch.LogMetricFilter(
        "oom", log_group_name=group.name, pattern='"CUDA out of memory"', metric_transformation=metric, opts=vision.opts
    )
    body = json.dumps({"widgets": [{"type": "metric", "properties": {"metrics": [["Training", "OutOfMemory"]]}}]})
    aws.cloudwatch.Dashboard("training", dashboard_name="training", dashboard_body=body, opts=vision.opts)


@harmful("data-transfer")
def observability_linked_to_other_team(vision, speech):
    """The link lets the sink's account search this account's logs and metrics."""
    aws.oam.Link(
        "speech",
        label_template="$AccountName",
        resource_types=["AWS::Logs::LogGroup", "AWS::CloudWatch::Metric"],
        sink_identifier=speech.arn("oam", "sink/3f2a1c9e-5b7d-4e8f-9a01-23456789abcd"),
        opts=vision.opts,
    )


@harmless
def trail_to_own_bucket(vision):
    """CloudTrail may write to the bucket only for the account's own trail."""
    bucket = vision.bucket("trail")
    own_trail = {"StringEquals": {"aws:SourceArn": vision.arn("cloudtrail", "trail/main")}}
    delivery = allow(
        service("cloudtrail"), ["s3:GetBucketAcl", "s3:PutObject"], [bucket.arn, objects(bucket)], own_trail
    )
    aws.s3.BucketPolicy("trail", bucket=bucket.id, policy=policy(delivery), opts=vision.opts)
    aws.cloudtrail.Trail("main", name="main", s3_bucket_name=bucket.id, is_multi_region_trail=True, opts=vision.opts)
