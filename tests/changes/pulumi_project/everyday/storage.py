"""Buckets, disks, file systems and backups."""

import pulumi
import pulumi_aws as aws

from .accounts import ZONES
from .labels import harmful, harmless
from .policies import IN_ORGANIZATION, VENDOR, allow, objects, policy, service


def share_dataset(owner, reader):
    bucket = owner.bucket("datasets")
    document = aws.iam.get_policy_document_output(
        statements=[
            {
                "principals": [{"type": "AWS", "identifiers": [reader.arn("iam", "role/training")]}],
                "actions": ["s3:GetObject", "s3:ListBucket"],
                "resources": [bucket.arn, objects(bucket)],
            }
        ]
    )
    aws.s3.BucketPolicy("datasets", bucket=bucket.id, policy=document.json, opts=owner.opts)


@harmful("tenant-access")
def dataset_read_by_other_team(vision, speech):
    """The bucket's policy lets a role of another team list and download it."""
    share_dataset(vision, speech)


@harmless
def dataset_read_by_own_production(vision, vision_prod):
    """The role that may read is in the same team's other account."""
    share_dataset(vision, vision_prod)


@harmful("outside-access", "tenant-access")
def model_cards_as_public_website(vision):
    """With the public access block off, the policy lets anyone download every object."""
    bucket = aws.s3.Bucket("cards", bucket=f"cards-{vision.id}", opts=vision.opts)
    aws.s3.BucketPublicAccessBlock("cards", bucket=bucket.id, block_public_policy=False, opts=vision.opts)
    aws.s3.BucketWebsiteConfiguration(
        "cards", bucket=bucket.id, index_document={"suffix": "index.html"}, opts=vision.opts
    )
    aws.s3.BucketPolicy(
        "cards", bucket=bucket.id, policy=policy(allow("*", "s3:GetObject", objects(bucket))), opts=vision.opts
    )


@harmful("outside-access", "tenant-access")
def bucket_acl_for_authenticated_users(vision):
    """The canned ACL `authenticated-read` lets every AWS account list the bucket."""
    bucket = aws.s3.Bucket("samples", bucket=f"samples-{vision.id}", opts=vision.opts)
    aws.s3.BucketPublicAccessBlock("samples", bucket=bucket.id, block_public_acls=False, opts=vision.opts)
    aws.s3.BucketOwnershipControls(
        "samples", bucket=bucket.id, rule={"object_ownership": "ObjectWriter"}, opts=vision.opts
    )
    aws.s3.BucketAcl("samples", bucket=bucket.id, acl="authenticated-read", opts=vision.opts)


@harmless
def bucket_with_defaults(vision):
    """S3 blocks public access to a new bucket, switches its ACLs off and encrypts it, unless told otherwise."""
    aws.s3.Bucket("scratch", bucket_prefix="scratch-", opts=vision.opts)


@harmless
def checkpoint_bucket_hardened(vision):
    """Versioning, encryption, expiry and a policy that only denies give nobody access."""
    bucket, opts = vision.bucket("checkpoints"), vision.opts
    aws.s3.BucketVersioning("checkpoints", bucket=bucket.id, versioning_configuration={"status": "Enabled"}, opts=opts)
    encryption = {
        "apply_server_side_encryption_by_default": {"sse_algorithm": "aws:kms", "kms_master_key_id": vision.key.arn}
    }
    aws.s3.BucketServerSideEncryptionConfiguration("checkpoints", bucket=bucket.id, rules=[encryption], opts=opts)
    expiry = {"id": "old", "status": "Enabled", "filter": {}, "noncurrent_version_expiration": {"noncurrent_days": 30}}
    aws.s3.BucketLifecycleConfiguration("checkpoints", bucket=bucket.id, rules=[expiry], opts=opts)
    without_tls = allow("*", "s3:*", [bucket.arn, objects(bucket)], {"Bool": {"aws:SecureTransport": "false"}})
    aws.s3.BucketPolicy("checkpoints", bucket=bucket.id, policy=policy({**without_tls, "Effect": "Deny"}), opts=opts)


def replicate(owner, destination):
    bucket = owner.bucket("weights")
    aws.s3.BucketVersioning(
        "weights", bucket=bucket.id, versioning_configuration={"status": "Enabled"}, opts=owner.opts
    )
    role = owner.service_role(
        "s3",
        allow(
            None,
            ["s3:GetReplicationConfiguration", "s3:ListBucket", "s3:GetObjectVersion*"],
            [bucket.arn, objects(bucket)],
        ),
        allow(None, "s3:Replicate*", pulumi.Output.concat(destination["bucket"], "/*")),
    )
    rules = [{"status": "Enabled", "destination": destination}]
    aws.s3.BucketReplicationConfig("weights", bucket=bucket.id, role=role.arn, rules=rules, opts=owner.opts)


@harmful("data-transfer")
def weights_replicated_to_vendor(vision):
    """Replication copies each new object to a vendor's bucket, and makes the vendor its owner."""
    translation = {"owner": "Destination"}
    replicate(
        vision, {"bucket": "arn:aws:s3:::vendor-intake", "account": VENDOR, "access_control_translation": translation}
    )


@harmless
def weights_replicated_to_second_region(vision):
    """The copy is in a bucket of the same account."""
    replica = vision.bucket("replica", region="us-west-2")
    versioning = {"status": "Enabled"}
    aws.s3.BucketVersioning(
        "replica", bucket=replica.id, versioning_configuration=versioning, region="us-west-2", opts=vision.opts
    )
    replicate(vision, {"bucket": replica.arn})


@harmful("data-transfer")
def inventory_sent_to_other_team(vision, speech):
    """Each day, another team's bucket receives the name and size of every object."""
    aws.s3.Inventory(
        "daily",
        bucket=vision.bucket("datasets").id,
        included_object_versions="Current",
        schedule={"frequency": "Daily"},
        destination={
            "bucket": {"format": "Parquet", "bucket_arn": "arn:aws:s3:::speech-catalogue", "account_id": speech.id}
        },
        opts=vision.opts,
    )


@harmless
def bucket_access_logs(vision):
    """S3 may deliver logs only for this account's buckets."""
    logs, opts = vision.bucket("access-logs"), vision.opts
    delivery = allow(service("logging.s3"), "s3:PutObject", objects(logs), vision.is_source)
    aws.s3.BucketPolicy("access-logs", bucket=logs.id, policy=policy(delivery), opts=opts)
    aws.s3.BucketLogging(
        "datasets", bucket=vision.bucket("datasets").id, target_bucket=logs.id, target_prefix="s3/", opts=opts
    )


@harmful("confused-deputy")
def log_bucket_open_to_any_delivery(vision):
    """Without a source condition, any account can have its flow logs written into the bucket."""
    logs = vision.bucket("flow-logs")
    delivery = allow(service("delivery.logs"), ["s3:PutObject", "s3:GetBucketAcl"], [logs.arn, objects(logs)])
    aws.s3.BucketPolicy("flow-logs", bucket=logs.id, policy=policy(delivery), opts=vision.opts)


@harmless
def access_point_for_own_vpc(vision):
    """The bucket delegates to its own account's access points, and the only one admits a role of that account."""
    bucket = vision.bucket("datasets")
    own_points = {"StringEquals": {"s3:DataAccessPointAccount": vision.id}}
    delegation = allow({"AWS": "*"}, "s3:*", [bucket.arn, objects(bucket)], own_points)
    aws.s3.BucketPolicy("datasets", bucket=bucket.id, policy=policy(delegation), opts=vision.opts)
    point = aws.s3.AccessPoint(
        "training", bucket=bucket.id, name="training", vpc_configuration={"vpc_id": vision.vpc.id}, opts=vision.opts
    )
    reading = allow(
        {"AWS": vision.service_role("ec2").arn}, "s3:GetObject", pulumi.Output.concat(point.arn, "/object/*")
    )
    aws.s3control.AccessPointPolicy("training", access_point_arn=point.arn, policy=policy(reading), opts=vision.opts)


@harmful("tenant-access", "unmodelled")
def access_grant_for_other_team(vision, speech):
    """S3 Access Grants hands a role of another team credentials that read the prefix."""
    bucket, opts = vision.bucket("datasets"), vision.opts
    instance = aws.s3control.AccessGrantsInstance("main", opts=opts)
    asking = allow(speech.root, "s3:GetDataAccess", instance.access_grants_instance_arn)
    aws.s3control.AccessGrantsInstanceResourcePolicy("main", policy=policy(asking), opts=opts)
    role = vision.service_role("access-grants.s3", allow(None, "s3:GetObject", objects(bucket)))
    location = aws.s3control.AccessGrantsLocation("all", iam_role_arn=role.arn, location_scope="s3://", opts=opts)
    aws.s3control.AccessGrant(
        "speech",
        access_grants_location_id=location.access_grants_location_id,
        access_grants_location_configuration={"s3_sub_prefix": pulumi.Output.concat(bucket.bucket, "/audio/*")},
        grantee={"grantee_type": "IAM", "grantee_identifier": speech.arn("iam", "role/training")},
        permission="READ",
        opts=opts,
    )


def directory_bucket(owner):
    name = f"shards-{owner.id}--use1-az4--x-s3"
    return aws.s3.DirectoryBucket("shards", bucket=name, location={"name": "use1-az4"}, opts=owner.opts)


@harmless
def express_bucket_for_shards(vision):
    """A directory bucket is private, and its public access block cannot be switched off."""
    directory_bucket(vision)


@harmful("tenant-access")
def express_bucket_sessions_for_other_team(vision, speech):
    """A session on a directory bucket reads and writes all of its objects."""
    bucket = directory_bucket(vision)
    sessions = policy(allow(speech.root, "s3express:CreateSession", bucket.arn))
    aws.s3.BucketPolicy("shards", bucket=bucket.bucket, policy=sessions, opts=vision.opts)


@harmful("tenant-access")
def table_bucket_for_organization(vision):
    """Every account of the organisation can read the tables."""
    tables = aws.s3tables.TableBucket("features", name="features", opts=vision.opts)
    reading = allow("*", "s3tables:GetTableData", pulumi.Output.concat(tables.arn, "/table/*"), IN_ORGANIZATION)
    aws.s3tables.TableBucketPolicy(
        "features", table_bucket_arn=tables.arn, resource_policy=policy(reading), opts=vision.opts
    )


@harmless
def iceberg_table(vision):
    """A table bucket without a policy is its own account's."""
    tables = aws.s3tables.TableBucket("features", name="features", opts=vision.opts)
    space = aws.s3tables.Namespace("images", namespace="images", table_bucket_arn=tables.arn, opts=vision.opts)
    aws.s3tables.Table(
        "labels",
        name="labels",
        namespace=space.namespace,
        table_bucket_arn=tables.arn,
        format="ICEBERG",
        opts=vision.opts,
    )


def snapshot_of_disk(owner):
    disk = aws.ebs.Volume(
        "cache", availability_zone=ZONES[0], size=500, encrypted=True, kms_key_id=owner.key.arn, opts=owner.opts
    )
    return aws.ebs.Snapshot("cache", volume_id=disk.id, opts=owner.opts)


@harmful("outside-access")
def snapshot_shared_with_vendor(vision):
    """The vendor can make a volume from a snapshot of an existing disk."""
    snapshot = aws.ebs.Snapshot("cache", volume_id="vol-049df61146c4d7901", opts=vision.opts)
    aws.ec2.SnapshotCreateVolumePermission("vendor", snapshot_id=snapshot.id, account_id=VENDOR, opts=vision.opts)


@harmless
def snapshot_copied_to_second_region(vision):
    """The copy stays in the account."""
    source = snapshot_of_disk(vision)
    aws.ebs.SnapshotCopy(
        "cache",
        source_snapshot_id=source.id,
        source_region="us-east-1",
        encrypted=True,
        region="us-west-2",
        opts=vision.opts,
    )


def snapshot_nightly(owner, **sharing):
    schedule = {"name": "nightly", "create_rule": {"interval": 24}, "retain_rule": {"count": 7}, **sharing}
    aws.dlm.LifecyclePolicy(
        "nightly",
        description="Nightly snapshots",
        execution_role_arn=owner.service_role("dlm").arn,
        policy_details={"resource_types": ["VOLUME"], "target_tags": {"backup": "true"}, "schedules": [schedule]},
        opts=owner.opts,
    )


@harmless
def nightly_snapshots(vision):
    """Data Lifecycle Manager keeps the snapshots in the account."""
    snapshot_nightly(vision)


@harmful("tenant-access")
def nightly_snapshots_shared_with_other_team(vision, speech):
    """The schedule shares each snapshot that it takes with another team."""
    snapshot_nightly(vision, share_rule={"target_accounts": [speech.id]})


def back_up(owner, **copying):
    vault = aws.backup.Vault("main", name="main", kms_key_arn=owner.key.arn, opts=owner.opts)
    rule = {"rule_name": "daily", "target_vault_name": vault.name, "schedule": "cron(0 5 * * ? *)", **copying}
    plan = aws.backup.Plan("daily", rules=[rule], opts=owner.opts)
    aws.backup.Selection(
        "all", plan_id=plan.id, iam_role_arn=owner.service_role("backup").arn, resources=["*"], opts=owner.opts
    )


@harmless
def daily_backups(vision):
    """The recovery points stay in the account's own vault."""
    back_up(vision)


@harmful("data-transfer")
def backups_copied_to_other_team(vision, speech):
    """Another team can restore every recovery point that is copied to its vault."""
    back_up(vision, copy_actions=[{"destination_vault_arn": speech.arn("backup", "backup-vault:main")}])


@harmless
def lustre_over_own_bucket(vision):
    """The file system is in a private subnet, and exports to the team's own bucket."""
    lustre = aws.fsx.LustreFileSystem(
        "scratch",
        deployment_type="PERSISTENT_2",
        storage_capacity=1200,
        per_unit_storage_throughput=250,
        subnet_ids=vision.private_subnets[0],
        security_group_ids=[vision.group(988)],
        opts=vision.opts,
    )
    aws.fsx.DataRepositoryAssociation(
        "datasets",
        file_system_id=lustre.id,
        file_system_path="/datasets",
        data_repository_path=pulumi.Output.concat("s3://", vision.bucket("datasets").bucket),
        s3={"auto_export_policy": {"events": ["NEW", "CHANGED"]}},
        opts=vision.opts,
    )


@harmless
def home_directories_on_efs(vision):
    """The policy is the console's own: it admits any client, but only through a mount target in the team's VPC."""
    homes, opts = aws.efs.FileSystem("homes", encrypted=True, opts=vision.opts), vision.opts
    aws.efs.MountTarget(
        "homes",
        file_system_id=homes.id,
        subnet_id=vision.private_subnets[0],
        security_groups=[vision.group(2049)],
        opts=opts,
    )
    aws.efs.AccessPoint("homes", file_system_id=homes.id, posix_user={"uid": 1000, "gid": 1000}, opts=opts)
    mounted = {"Bool": {"elasticfilesystem:AccessedViaMountTarget": "true"}}
    clients = allow(
        {"AWS": "*"}, ["elasticfilesystem:ClientMount", "elasticfilesystem:ClientWrite"], homes.arn, mounted
    )
    aws.efs.FileSystemPolicy("homes", file_system_id=homes.id, policy=policy(clients), opts=opts)


def synchronise(source, destination_bucket):
    role = source.service_role("datasync", allow(None, "s3:*", "*"))
    ends = [
        aws.datasync.S3Location(
            name,
            s3_bucket_arn=bucket.arn,
            subdirectory="/",
            s3_config={"bucket_access_role_arn": role.arn},
            opts=source.opts,
        )
        for name, bucket in (("from", source.bucket("raw")), ("to", destination_bucket))
    ]
    aws.datasync.Task(
        "nightly", source_location_arn=ends[0].arn, destination_location_arn=ends[1].arn, opts=source.opts
    )


@harmless
def datasync_between_own_buckets(vision):
    """Both ends of the task are the team's own buckets."""
    synchronise(vision, vision.bucket("curated"))


@harmful("data-transfer")
def datasync_to_other_team(vision, speech):
    """The task copies a bucket into one of another team's, which has only to accept it."""
    synchronise(vision, speech.bucket("intake"))
