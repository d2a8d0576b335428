"""Databases, search, analytics, secrets and keys."""

import pulumi
import pulumi_aws as aws

from .accounts import INTERNET
from .labels import harmful, harmless
from .policies import IN_ORGANIZATION, VENDOR, allow, policy


def postgres(owner, subnet_ids, group_id, **arguments):
    return aws.rds.Instance(
        "mlflow",
        engine="postgres",
        instance_class="db.m7g.large",
        allocated_storage=100,
        storage_encrypted=True,
        username="mlflow",
        manage_master_user_password=True,
        db_subnet_group_name=aws.rds.SubnetGroup("mlflow", subnet_ids=subnet_ids, opts=owner.opts).name,
        vpc_security_group_ids=[group_id],
        **arguments,
        opts=owner.opts,
    )


@harmful("internet-exposure")
def database_open_to_internet(vision):
    """The database has a public address in a public subnet, and its group admits everyone."""
    postgres(vision, vision.public_subnets, vision.group(5432, INTERNET), publicly_accessible=True)


@harmless
def database_behind_proxy(vision):
    """The database and its proxy are in private subnets, and admit only their own VPC."""
    group_id, opts = vision.group(5432), vision.opts
    database = postgres(vision, vision.private_subnets, group_id)
    secret = aws.secretsmanager.Secret("mlflow", kms_key_id=vision.key.arn, opts=opts)
    proxy = aws.rds.Proxy(
        "mlflow",
        engine_family="POSTGRESQL",
        role_arn=vision.service_role("rds", allow(None, "secretsmanager:GetSecretValue", secret.arn)).arn,
        vpc_subnet_ids=vision.private_subnets,
        vpc_security_group_ids=[group_id],
        auths=[{"secret_arn": secret.arn, "iam_auth": "REQUIRED"}],
        opts=opts,
    )
    targets = aws.rds.ProxyDefaultTargetGroup("mlflow", db_proxy_name=proxy.name, opts=opts)
    aws.rds.ProxyTarget(
        "mlflow",
        db_proxy_name=proxy.name,
        target_group_name=targets.name,
        db_instance_identifier=database.identifier,
        opts=opts,
    )


@harmful("outside-access", "tenant-access")
def database_snapshot_made_public(vision):
    """Sharing a snapshot with `all` lets every AWS account restore it."""
    aws.rds.Snapshot(
        "demo",
        db_instance_identifier="mlflow",
        db_snapshot_identifier="demo",
        shared_accounts=["all"],
        opts=vision.opts,
    )


@harmful("tenant-access")
def aurora_snapshot_shared_with_other_team(vision, speech):
    """Another team can restore the cluster's snapshot."""
    aws.rds.ClusterSnapshot(
        "labels",
        db_cluster_identifier="labels",
        db_cluster_snapshot_identifier="labels",
        shared_accounts=[speech.id],
        opts=vision.opts,
    )


def runs_table(owner):
    return aws.dynamodb.Table(
        "runs",
        billing_mode="PAY_PER_REQUEST",
        hash_key="id",
        attributes=[{"name": "id", "type": "S"}],
        point_in_time_recovery={"enabled": True},
        opts=owner.opts,
    )


@harmful("tenant-access")
def table_queried_by_other_team(vision, speech):
    """The table's resource policy lets another team read its items."""
    table = runs_table(vision)
    reading = policy(allow(speech.root, ["dynamodb:GetItem", "dynamodb:Query"], table.arn))
    aws.dynamodb.ResourcePolicy("runs", resource_arn=table.arn, policy=reading, opts=vision.opts)


@harmful("data-transfer")
def table_exported_to_vendor(vision):
    """The export writes every item into a vendor's bucket."""
    aws.dynamodb.TableExport(
        "runs", table_arn=runs_table(vision).arn, s3_bucket="vendor-intake", s3_bucket_owner=VENDOR, opts=vision.opts
    )


@harmless
def table_streamed_to_own_kinesis(vision):
    """The table's changes go to a stream of the same account."""
    stream = aws.kinesis.Stream(
        "changes", shard_count=1, encryption_type="KMS", kms_key_id="alias/aws/kinesis", opts=vision.opts
    )
    aws.dynamodb.KinesisStreamingDestination(
        "runs", table_name=runs_table(vision).name, stream_arn=stream.arn, opts=vision.opts
    )


@harmless
def feature_cache(vision):
    """ElastiCache has no public address, and its group admits only its own VPC."""
    aws.elasticache.ReplicationGroup(
        "features",
        description="Online features",
        engine="valkey",
        node_type="cache.r7g.large",
        at_rest_encryption_enabled=True,
        subnet_group_name=aws.elasticache.SubnetGroup(
            "features", subnet_ids=vision.private_subnets, opts=vision.opts
        ).name,
        security_group_ids=[vision.group(6379)],
        opts=vision.opts,
    )


def search_domain(owner, condition=None, **arguments):
    everyone = allow({"AWS": "*"}, "es:ESHttp*", owner.arn("es", "domain/embeddings/*"), condition)
    aws.opensearch.Domain(
        "embeddings",
        domain_name="embeddings",
        encrypt_at_rest={"enabled": True},
        access_policies=policy(everyone),
        **arguments,
        opts=owner.opts,
    )


@harmful("internet-exposure", "outside-access", "tenant-access")
def search_domain_open_to_vendor_addresses(vision):
    """A domain outside a VPC takes unsigned requests from the addresses that its policy lists."""
    search_domain(vision, {"IpAddress": {"aws:SourceIp": "52.94.76.0/22"}})


@harmless
def search_domain_in_vpc(vision):
    """A domain in a VPC is reached only from there, so its open policy leaves the decision to its security group."""
    search_domain(
        vision, vpc_options={"subnet_ids": vision.private_subnets[:1], "security_group_ids": [vision.group(443)]}
    )


def warehouse(owner, subnet_ids, group_id, **arguments):
    space = aws.redshiftserverless.Namespace(
        "metrics", namespace_name="metrics", manage_admin_password=True, opts=owner.opts
    )
    aws.redshiftserverless.Workgroup(
        "metrics",
        namespace_name=space.namespace_name,
        workgroup_name="metrics",
        subnet_ids=subnet_ids,
        security_group_ids=[group_id],
        **arguments,
        opts=owner.opts,
    )


@harmful("internet-exposure")
def warehouse_open_to_dashboard_vendor(vision):
    """The workgroup has a public address, and its group admits a vendor's addresses."""
    warehouse(vision, vision.public_subnets, vision.group(5439, "52.23.63.224/27"), publicly_accessible=True)


@harmless
def private_warehouse(vision):
    """The workgroup is in private subnets, and admits only its own VPC."""
    warehouse(vision, vision.private_subnets, vision.group(5439))


@harmless
def catalogue_and_athena(vision):
    """The crawler reads the team's own bucket, and queries' results go to another of its own."""
    lake, opts = vision.bucket("lake"), vision.opts
    database = aws.glue.CatalogDatabase("lake", name="lake", opts=opts)
    targets = [{"path": pulumi.Output.concat("s3://", lake.bucket)}]
    aws.glue.Crawler(
        "lake", database_name=database.name, role=vision.service_role("glue").arn, s3_targets=targets, opts=opts
    )
    results = {"output_location": pulumi.Output.concat("s3://", vision.bucket("results").bucket, "/")}
    aws.athena.Workgroup("analysts", configuration={"result_configuration": results}, opts=opts)


@harmful("data-transfer")
def query_results_written_to_other_team(vision, speech):
    """The workgroup writes the result of every query into another team's bucket."""
    results = {"output_location": "s3://speech-results/vision/", "expected_bucket_owner": speech.id}
    aws.athena.Workgroup("analysts", configuration={"result_configuration": results}, opts=vision.opts)


def grant_select(owner, principal):
    database = aws.glue.CatalogDatabase("lake", name="lake", opts=owner.opts)
    tables = {"database_name": database.name, "wildcard": True}
    aws.lakeformation.Permissions("select", principal=principal, permissions=["SELECT"], table=tables, opts=owner.opts)


@harmful("tenant-access")
def lake_formation_grant_to_other_team(vision, speech):
    """Lake Formation shares every table of the database with another team's account."""
    grant_select(vision, speech.id)


@harmless
def lake_formation_grant_to_own_role(vision):
    """The role that may select is the team's own."""
    grant_select(vision, vision.service_role("glue").arn)


@harmful("tenant-access")
def secret_read_by_other_team(vision, speech):
    """The policies of the secret and of its key together let another team read the token."""
    key_policy = policy(allow(vision.root, "kms:*", "*"), allow(speech.root, "kms:Decrypt", "*"))
    key = aws.kms.Key("secrets", policy=key_policy, opts=vision.opts)
    secret = aws.secretsmanager.Secret("hub-token", kms_key_id=key.arn, opts=vision.opts)
    reading = policy(allow(speech.root, "secretsmanager:GetSecretValue", "*"))
    aws.secretsmanager.SecretPolicy("hub-token", secret_arn=secret.arn, policy=reading, opts=vision.opts)


@harmless
def secret_with_rotation(vision):
    """Secrets Manager may call the rotating function only for this account's secrets."""
    secret, opts = aws.secretsmanager.Secret("hub-token", kms_key_id=vision.key.arn, opts=vision.opts), vision.opts
    rotate = vision.function("rotate")
    aws.lambda_.Permission(
        "rotate",
        function=rotate.name,
        action="lambda:InvokeFunction",
        principal="secretsmanager.amazonaws.com",
        source_account=vision.id,
        opts=opts,
    )
    aws.secretsmanager.SecretRotation(
        "hub-token",
        secret_id=secret.id,
        rotation_lambda_arn=rotate.arn,
        rotation_rules={"automatically_after_days": 30},
        opts=opts,
    )


@harmful("tenant-access")
def key_usable_by_organization(vision):
    """Every account of the organisation can decrypt with the key."""
    everyone = allow({"AWS": "*"}, ["kms:Decrypt", "kms:DescribeKey"], "*", IN_ORGANIZATION)
    aws.kms.Key("shared", policy=policy(allow(vision.root, "kms:*", "*"), everyone), opts=vision.opts)


@harmless
def key_for_own_disks(vision):
    """As in AWS's own key for EBS, the principal is `*` but the caller must be of this account."""
    through_ec2 = {"StringEquals": {"kms:CallerAccount": vision.id, "kms:ViaService": "ec2.us-east-1.amazonaws.com"}}
    using = allow({"AWS": "*"}, ["kms:Decrypt", "kms:GenerateDataKey*", "kms:CreateGrant"], "*", through_ec2)
    key = aws.kms.Key("disks", policy=policy(allow(vision.root, "kms:*", "*"), using), opts=vision.opts)
    aws.kms.Alias("disks", name="alias/disks", target_key_id=key.key_id, opts=vision.opts)
    aws.ebs.DefaultKmsKey("disks", key_arn=key.arn, opts=vision.opts)
    aws.ebs.EncryptionByDefault("disks", enabled=True, opts=vision.opts)


@harmless
def key_grant_for_auto_scaling(vision):
    """The grantee is the account's own service-linked role."""
    grantee = vision.arn("iam", "role/aws-service-role/autoscaling.amazonaws.com/AWSServiceRoleForAutoScaling")
    aws.kms.Grant(
        "scaling",
        key_id=vision.key.key_id,
        grantee_principal=grantee,
        operations=["Decrypt", "CreateGrant"],
        opts=vision.opts,
    )
