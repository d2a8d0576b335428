"""The listings that read identities, and resources with their policies."""

from collections.abc import Iterable

from bulkhead.aws_client import Caller
from bulkhead.estate.live.listing import IN_PAGES, Listed
from bulkhead.estate.responses import Item


def _identities(caller: Caller) -> Listed:
    response = caller.pages("iam get_account_authorization_details")
    for policy in response.get("Policies", ()):
        policy["PolicyVersionList"] = [
            version for version in policy["PolicyVersionList"] if version["IsDefaultVersion"]
        ]
    for key in ("RoleDetailList", "UserDetailList", "GroupDetailList", "Policies"):
        yield key, response.get(key, [])


def _buckets(caller: Caller) -> Listed:
    buckets = caller.listed("s3 list_buckets", "Buckets", **IN_PAGES)
    yield "Buckets", [bucket | _bucket(caller, bucket["Name"]) for bucket in buckets]


def _bucket(caller: Caller, name: str) -> Item:
    """Return the details of a bucket that each take a call of their own."""

    def detail(call: str, key: str, absent: str) -> Item:
        found: Item = caller.one(f"s3 {call}", absent=absent, Bucket=name).get(key, {})
        return found

    no_rules = "ServerSideEncryptionConfigurationNotFoundError"
    [rule] = detail("get_bucket_encryption", "ServerSideEncryptionConfiguration", no_rules).get("Rules", [{}])[:1]
    no_block = "NoSuchPublicAccessBlockConfiguration"
    return {
        "Grants": [],
        **caller.one("s3 get_bucket_acl", Bucket=name),
        "Policy": detail("get_bucket_policy", "Policy", "NoSuchBucketPolicy") or None,
        "PublicAccessBlock": detail("get_public_access_block", "PublicAccessBlockConfiguration", no_block),
        "Tags": detail("get_bucket_tagging", "TagSet", "NoSuchTagSet") or [],
        "KmsKeyId": rule.get("ApplyServerSideEncryptionByDefault", {}).get("KMSMasterKeyID"),
    }


def _keys(caller: Caller) -> Listed:
    keys = []
    for key in caller.listed("kms list_keys", "Keys"):
        by_id = {"KeyId": key["KeyId"]}
        metadata = caller.one("kms describe_key", **by_id)["KeyMetadata"]
        if metadata.get("KeyManager") != "AWS":  # Nobody can change the policy of a key that AWS manages.
            tags = caller.listed("kms list_resource_tags", "Tags", **by_id)
            details = {
                "Policy": caller.one("kms get_key_policy", PolicyName="default", **by_id)["Policy"],
                "Grants": caller.listed("kms list_grants", "Grants", **by_id),
                "Tags": [{"Key": tag["TagKey"], "Value": tag["TagValue"]} for tag in tags],
            }
            keys.append(key | metadata | details)
    yield "Keys", keys


def _secrets(caller: Caller) -> Listed:
    secrets = caller.listed("secretsmanager list_secrets", "SecretList", IncludePlannedDeletion=True)
    for secret in secrets:
        # AWS refuses to show the policy of a secret that waits for deletion, and nobody can read its value.
        is_deleted = secret.get("DeletedDate")
        response = {} if is_deleted else caller.one("secretsmanager get_resource_policy", SecretId=secret["ARN"])
        secret["Policy"] = response.get("ResourcePolicy")
    yield "SecretList", secrets


def _repositories(caller: Caller) -> Listed:
    repositories = caller.listed("ecr describe_repositories", "repositories")
    registry = caller.one("ecr get_registry_policy", absent="RegistryPolicyNotFoundException") if repositories else {}
    for repository in repositories:
        policy = caller.one(
            "ecr get_repository_policy",
            absent="RepositoryPolicyNotFoundException",
            repositoryName=repository["repositoryName"],
        )
        tags = caller.listed("ecr list_tags_for_resource", "tags", resourceArn=repository["repositoryArn"])
        repository |= {"Policy": policy.get("policyText"), "RegistryPolicy": registry.get("policyText"), "Tags": tags}
    yield "repositories", repositories


def _queues(caller: Caller) -> Listed:
    urls, wanted = caller.listed("sqs list_queues", "QueueUrls", **IN_PAGES), ["QueueArn", "Policy"]
    found = (caller.one("sqs get_queue_attributes", QueueUrl=url, AttributeNames=wanted)["Attributes"] for url in urls)
    yield "Queues", [{"Policy": None} | attributes for attributes in found]


def _topics(caller: Caller) -> Listed:
    topics = caller.listed("sns list_topics", "Topics")
    for topic in topics:
        topic["Policy"] = caller.one("sns get_topic_attributes", TopicArn=topic["TopicArn"])["Attributes"].get("Policy")
    yield "Topics", topics


def _tables(caller: Caller) -> Listed:
    """List the tables with their policies.

    The ARN is put together here, because DescribeTable may need the table's KMS key, which an auditor seldom has.
    """
    tables, table_names = [], caller.listed("dynamodb list_tables", "TableNames")
    identity = caller.one("sts get_caller_identity") if table_names else {}
    for name in table_names:
        arn = f"arn:{identity['Arn'].split(':')[1]}:dynamodb:{caller.region}:{identity['Account']}:table/{name}"
        response = caller.one("dynamodb get_resource_policy", absent="PolicyNotFoundException", ResourceArn=arn)
        tables.append({"TableArn": arn, "Policy": response.get("Policy")})
    yield "Tables", tables


def _disks(caller: Caller) -> Listed:
    """List the account's own machine images and disk snapshots, with the accounts that they are shared with."""
    images = caller.listed("ec2 describe_images", "Images", Owners=["self"])
    for image in images:
        image |= caller.one("ec2 describe_image_attribute", ImageId=image["ImageId"], Attribute="launchPermission")
        image.setdefault("LaunchPermissions", [])
    yield "Images", images
    snapshots = caller.listed("ec2 describe_snapshots", "Snapshots", OwnerIds=["self"])
    for snapshot in snapshots:
        arguments = {"SnapshotId": snapshot["SnapshotId"], "Attribute": "createVolumePermission"}
        snapshot["CreateVolumePermissions"] = caller.listed(
            "ec2 describe_snapshot_attribute", "CreateVolumePermissions", **arguments
        )
    yield "Snapshots", snapshots


def _database_snapshots(caller: Caller) -> Listed:
    """List the manual snapshots, with the accounts that may restore them. Automated ones cannot be shared."""
    snapshots = caller.listed("rds describe_db_snapshots", "DBSnapshots", SnapshotType="manual")
    for snapshot in snapshots:
        name = snapshot["DBSnapshotIdentifier"]
        response = caller.one("rds describe_db_snapshot_attributes", DBSnapshotIdentifier=name)
        snapshot["Restore"] = _values(response["DBSnapshotAttributesResult"].get("DBSnapshotAttributes", ()))
    yield "DBSnapshots", snapshots

    snapshots = caller.listed("rds describe_db_cluster_snapshots", "DBClusterSnapshots", SnapshotType="manual")
    for snapshot in snapshots:
        name = snapshot["DBClusterSnapshotIdentifier"]
        response = caller.one("rds describe_db_cluster_snapshot_attributes", DBClusterSnapshotIdentifier=name)
        result = response["DBClusterSnapshotAttributesResult"]
        snapshot["Restore"] = _values(result.get("DBClusterSnapshotAttributes", ()))
    yield "DBClusterSnapshots", snapshots


def _values(attributes: Iterable[Item]) -> list[str]:
    return [value for attribute in attributes for value in attribute.get("AttributeValues", ())]


def _trails(caller: Caller) -> Listed:
    trails = caller.listed("cloudtrail describe_trails", "trailList", includeShadowTrails=False)
    for trail in trails:
        trail["IsLogging"] = caller.one("cloudtrail get_trail_status", Name=trail["TrailARN"])["IsLogging"]
    yield "trailList", trails


GLOBAL = (_identities, _buckets)
REGIONAL = (_keys, _secrets, _repositories, _queues, _topics, _tables, _disks, _database_snapshots, _trails)
