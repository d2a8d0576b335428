"""The live readings of the stores, queues, streams and logs, each against the plan that makes the same things."""

import json

from bulkhead.sandbox import clients, control
from bulkhead.services import (
    athena,
    backup,
    cloudwatch,
    codeartifact,
    dynamodb,
    dynamodb_streams,
    ecr,
    ecr_public,
    ecr_replication,
    eventbridge,
    firehose,
    fsx,
    glacier,
    glue,
    kinesis,
    lake_formation,
    logs,
    oam,
    pipes,
    s3_access_points,
    s3_deliveries,
    s3_express,
    s3_tables,
    s3_vectors,
    scheduler,
    schemas,
    sns,
    sqs,
)
from bulkhead.services.base.facts import Entrance, Transfer
from support.planner import REGION, A, B, policy, root
from support.stubbed import read_stubbed

SHARED = policy(root(A), "*")
ROLE = f"arn:aws:iam::{B}:role/courier"
NAME = "agreed"  # Other tests share the sandbox, so only what has this name is compared.


def theirs(service, path="x"):
    return f"arn:aws:{service}:{REGION}:{A}:{path}"


def seen(estate):
    """Return the policies, by kind and name of resource, and the transfers."""
    resources = {
        (resource.kind.name, resource.name): [parsed(found.document) for found in resource.policies]
        for resource in estate.access.resources.values()
    }
    policies = {key: documents for key, documents in resources.items() if NAME in key[1] or any(documents)}
    return policies, {fact for _, fact in estate.stated(Transfer) if NAME in fact.what}


def parsed(document):
    return json.loads(document) if isinstance(document, str) else document


def agree(plan, deployed):
    (planned_policies, planned_transfers), (policies, transfers) = seen(plan.estate()), seen(deployed)
    assert planned_policies or planned_transfers
    assert planned_policies == {key: policies.get(key) for key in planned_policies}
    assert planned_transfers == transfers


def test_queues_topics_and_alarms(plan, cloud):
    cloud.client("sqs").create_queue(QueueName=NAME, Attributes={"Policy": SHARED})
    plan.add("sqs.Queue", name=NAME, policy=SHARED)
    topic = cloud.client("sns").create_topic(Name=NAME, Attributes={"Policy": SHARED})["TopicArn"]
    cloud.client("sns").subscribe(TopicArn=topic, Protocol="email", Endpoint="oncall@example.com")
    plan.add("sns.TopicSubscription", topic=plan.add("sns.Topic", name=NAME, policy=SHARED)["arn"], protocol="email")
    alarm = {"EvaluationPeriods": 1, "ComparisonOperator": "LessThanThreshold", "Period": 60, "Threshold": 1}
    cloud.client("cloudwatch").put_metric_alarm(AlarmName=NAME, AlarmActions=[topic], **alarm)
    plan.add("cloudwatch.MetricAlarm", name=NAME, alarmActions=[topic])
    agree(plan, cloud.read(sqs.SERVICE, sns.SERVICE, cloudwatch.SERVICE))


def test_a_buckets_deliveries_and_access_points(plan, cloud):
    client, copy = cloud.client("s3"), "arn:aws:s3:::copy"
    client.create_bucket(Bucket=NAME)
    client.put_bucket_versioning(Bucket=NAME, VersioningConfiguration={"Status": "Enabled"})
    rule = {"Status": "Enabled", "Priority": 1, "Destination": {"Bucket": copy, "Account": A}}
    client.put_bucket_replication(Bucket=NAME, ReplicationConfiguration={"Role": ROLE, "Rules": [rule]})
    plan.add("s3.BucketReplicationConfig", bucket=NAME, rules=[{"destination": {"bucket": copy, "account": A}}])
    queue = {"QueueArn": theirs("sqs"), "Events": ["s3:ObjectCreated:*"]}
    client.put_bucket_notification_configuration(
        Bucket=NAME, NotificationConfiguration={"QueueConfigurations": [queue]}
    )
    plan.add("s3.BucketNotification", bucket=NAME, queues=[{"queueArn": theirs("sqs")}])
    caller = clients.caller(cloud.record, REGION, account_id=B, unchecked=True)
    caller.one("s3control create_access_point", AccountId=B, Name=NAME, Bucket=NAME)
    caller.one("s3control put_access_point_policy", AccountId=B, Name=NAME, Policy=SHARED)
    plan.add("s3.AccessPoint", name=NAME, bucket=NAME, policy=SHARED)
    agree(plan, cloud.read(s3_deliveries.SERVICE, s3_access_points.SERVICE))
    assert "s3control" in control.ask(cloud.record)["services"]


def test_table_buckets_vector_buckets_and_vaults(plan, cloud):
    tables = cloud.client("s3tables")
    lake = tables.create_table_bucket(name=NAME)["arn"]
    tables.create_namespace(tableBucketARN=lake, namespace=["sales"])
    tables.create_table(tableBucketARN=lake, namespace="sales", name=NAME, format="ICEBERG")
    plan.add(
        "s3tables.Table",
        tableBucketArn=plan.add("s3tables.TableBucket", name=NAME)["arn"],
        namespace="sales",
        name=NAME,
    )
    cloud.client("s3vectors").create_vector_bucket(vectorBucketName=NAME)
    plan.add("s3.VectorsVectorBucket", vectorBucketName=NAME)
    cloud.client("glacier").create_vault(vaultName=NAME)
    plan.add("glacier.Vault", name=NAME)
    agree(plan, cloud.read(s3_tables.SERVICE, s3_vectors.SERVICE, glacier.SERVICE, fsx.SERVICE))


def test_a_registrys_policy_and_replication(plan, cloud):
    client, document = cloud.client("ecr", A), policy(root(B), "ecr:ReplicateImage")
    rule = {
        "destinations": [{"region": "us-west-2", "registryId": A}],
        "repositoryFilters": [{"filter": NAME, "filterType": "PREFIX_MATCH"}],
    }
    client.put_registry_policy(policyText=document)
    client.put_replication_configuration(replicationConfiguration={"rules": [rule]})
    plan.add("ecr.RegistryPolicy", account=A, policy=document)
    plan.add("ecr.ReplicationConfiguration", account=A, replicationConfiguration={"rules": [rule]})
    agree(plan, cloud.read(ecr.SERVICE, ecr_replication.SERVICE, account=A))
    assert ecr_replication.IN_A_SANDBOX in control.ask(cloud.record)["services"]


def test_streams(plan, cloud):
    table = cloud.client("dynamodb").create_table(
        TableName=NAME,
        AttributeDefinitions=[{"AttributeName": "id", "AttributeType": "S"}],
        KeySchema=[{"AttributeName": "id", "KeyType": "HASH"}],
        BillingMode="PAY_PER_REQUEST",
        StreamSpecification={"StreamEnabled": True, "StreamViewType": "NEW_IMAGE"},
    )["TableDescription"]
    cloud.client("dynamodb").put_resource_policy(ResourceArn=table["LatestStreamArn"], Policy=SHARED)
    changes = plan.add("dynamodb.Table", name=NAME, streamEnabled=True)["streamArn"]
    plan.add("dynamodb.ResourcePolicy", resourceArn=changes, policy=SHARED)
    stream = plan.add("kinesis.Stream", name=NAME)["arn"]
    plan.add("kinesis.ResourcePolicy", resourceArn=stream, policy=SHARED)
    cloud.client("kinesis").create_stream(StreamName=NAME, ShardCount=1)
    cloud.client("kinesis").put_resource_policy(ResourceARN=stream, Policy=SHARED)
    target = {"RoleARN": ROLE, "BucketARN": "arn:aws:s3:::copy"}
    cloud.client("firehose").create_delivery_stream(DeliveryStreamName=NAME, ExtendedS3DestinationConfiguration=target)
    plan.add("kinesis.FirehoseDeliveryStream", name=NAME, extendedS3Configuration={"bucketArn": target["BucketARN"]})
    agree(plan, cloud.read(dynamodb.SERVICE, dynamodb_streams.SERVICE, kinesis.SERVICE, firehose.SERVICE))


def test_logs(plan, cloud):
    client = cloud.client("logs")
    client.create_log_group(logGroupName=NAME)
    client.put_resource_policy(policyName=NAME, policyDocument=SHARED)
    plan.add("cloudwatch.LogResourcePolicy", policyName=NAME, policyDocument=SHARED)
    client.put_destination(destinationName=NAME, targetArn=theirs("kinesis"), roleArn=ROLE)
    client.put_destination_policy(destinationName=NAME, accessPolicy=SHARED)
    plan.add("cloudwatch.LogDestination", name=NAME, targetArn=theirs("kinesis"))
    plan.add("cloudwatch.LogDestinationPolicy", destinationName=NAME, accessPolicy=SHARED)
    target = {"name": NAME, "deliveryDestinationConfiguration": {"destinationResourceArn": "arn:aws:s3:::copy"}}
    client.put_delivery_destination(**target)
    plan.add("cloudwatch.LogDeliveryDestination", **target)
    agree(plan, cloud.read(logs.SERVICE))


def test_events_schedules_and_pipes(plan, cloud):
    client, target = cloud.client("events"), theirs("events", "event-bus/default")
    client.create_event_bus(Name=NAME)
    client.put_rule(Name=NAME, EventBusName=NAME, EventPattern='{"source": ["jobs"]}')
    client.put_targets(Rule=NAME, EventBusName=NAME, Targets=[{"Id": "1", "Arn": target}])
    plan.add(
        "cloudwatch.EventTarget", rule=NAME, eventBusName=plan.add("cloudwatch.EventBus", name=NAME).id, arn=target
    )
    timing = {"ScheduleExpression": "rate(1 day)", "FlexibleTimeWindow": {"Mode": "OFF"}}
    cloud.client("scheduler").create_schedule(Name=NAME, Target={"Arn": target, "RoleArn": ROLE}, **timing)
    plan.add("scheduler.Schedule", name=NAME, target={"arn": target})
    cloud.client("pipes").create_pipe(Name=NAME, Source=theirs("sqs"), Target=target, RoleArn=ROLE)
    plan.add("pipes.Pipe", name=NAME, target=target)
    agree(plan, cloud.read(eventbridge.SERVICE, scheduler.SERVICE, pipes.SERVICE))


def test_backups(plan, cloud):
    client, copy = cloud.client("backup"), theirs("backup", "backup-vault:x")
    client.create_backup_vault(BackupVaultName=NAME)
    client.put_backup_vault_access_policy(BackupVaultName=NAME, Policy=SHARED)
    plan.add("backup.VaultPolicy", backupVaultName=plan.add("backup.Vault", name=NAME).id, policy=SHARED)
    rule = {"RuleName": "daily", "TargetBackupVaultName": NAME, "CopyActions": [{"DestinationBackupVaultArn": copy}]}
    client.create_backup_plan(BackupPlan={"BackupPlanName": NAME, "Rules": [rule]})
    plan.add("backup.Plan", name=NAME, rules=[{"copyActions": [{"destinationVaultArn": copy}]}])
    agree(plan, cloud.read(backup.SERVICE))


def test_the_data_lake(plan, cloud):
    cloud.client("lakeformation").grant_permissions(
        Principal={"DataLakePrincipalIdentifier": A}, Resource={"Database": {"Name": NAME}}, Permissions=["DESCRIBE"]
    )
    plan.add("lakeformation.Permissions", principal=A, database={"name": NAME}, permissions=["DESCRIBE"])
    results = "s3://copy/results/"
    cloud.client("athena").create_work_group(
        Name=NAME, Configuration={"ResultConfiguration": {"OutputLocation": results}}
    )
    plan.add("athena.Workgroup", name=NAME, configuration={"resultConfiguration": {"outputLocation": results}})
    agree(plan, cloud.read(lake_formation.SERVICE, athena.SERVICE))


def test_the_glue_catalog(plan):
    plan.add("glue.ResourcePolicy", policy=SHARED)
    answers = (("glue get_resource_policy", {"PolicyInJson": SHARED}), ("sts get_caller_identity", {"Account": B}))
    agree(plan, read_stubbed(glue.SERVICE, *answers))


def test_a_directory_bucket(plan):
    bucket = plan.add("s3.DirectoryBucket", bucket=f"{NAME}--use1-az4--x-s3")
    plan.add("s3.BucketPolicy", bucket=bucket.id, policy=SHARED)
    answers = (
        ("s3 list_directory_buckets", {"Buckets": [{"Name": bucket.id, "BucketArn": bucket["arn"]}]}),
        ("s3 get_bucket_policy", {"Policy": SHARED}),
        ("sts get_caller_identity", {"Account": B}),
        ("s3control list_access_points_for_directory_buckets", {}),
    )
    agree(plan, read_stubbed(s3_express.SERVICE, *answers))


def test_a_monitoring_sink_and_a_link(plan):
    sink, link = plan.add("oam.Sink", name=NAME)["arn"], {"SinkArn": theirs("oam"), "ResourceTypes": [NAME]}
    plan.add("oam.SinkPolicy", sinkIdentifier=sink, policy=SHARED)
    plan.add("oam.Link", sinkIdentifier=link["SinkArn"], resourceTypes=link["ResourceTypes"])
    answers = (
        ("oam list_sinks", {"Items": [{"Arn": sink, "Name": NAME}]}),
        ("oam get_sink_policy", {"Policy": SHARED}),
        ("oam list_links", {"Items": [link]}),
    )
    agree(plan, read_stubbed(oam.SERVICE, *answers))


def test_packages(plan):
    domain = plan.add("codeartifact.Domain", domain=NAME)["arn"]
    repository = plan.add("codeartifact.Repository", domain=NAME, repository=NAME)["arn"]
    plan.add("codeartifact.DomainPermissions", domain=NAME, policyDocument=SHARED)
    plan.add("codeartifact.RepositoryPermissionsPolicy", domain=NAME, repository=NAME, policyDocument=SHARED)
    listed = {"name": NAME, "domainName": NAME, "domainOwner": B, "arn": repository}
    answers = (
        ("codeartifact list_domains", {"domains": [{"name": NAME, "arn": domain}]}),
        ("codeartifact get_domain_permissions_policy", {"policy": {"document": SHARED}}),
        ("codeartifact list_repositories", {"repositories": [listed]}),
        ("codeartifact get_repository_permissions_policy", {"policy": {"document": SHARED}}),
    )
    agree(plan, read_stubbed(codeartifact.SERVICE, *answers))


def test_a_schema_registry(plan):
    registry = plan.add("schemas.Registry", name=NAME)["arn"]
    plan.add("schemas.RegistryPolicy", registryName=NAME, policy=SHARED)
    answers = (
        ("schemas list_registries", {"Registries": [{"RegistryName": NAME, "RegistryArn": registry}]}),
        ("schemas get_resource_policy", {"Policy": SHARED}),
    )
    agree(plan, read_stubbed(schemas.SERVICE, *answers))


def test_a_public_repository(plan):
    repository = plan.add("ecrpublic.Repository", repositoryName=NAME)["arn"]
    plan.add("ecrpublic.RepositoryPolicy", repositoryName=NAME, policy=SHARED)
    answers = (
        ("ecr-public describe_repositories", {"repositories": [{"repositoryName": NAME, "repositoryArn": repository}]}),
        ("ecr-public get_repository_policy", {"policyText": SHARED}),
    )
    deployed = read_stubbed(ecr_public.SERVICE, *answers)
    agree(plan, deployed)
    assert deployed.stated(Entrance) == plan.estate().stated(Entrance) != []
