"""Each kind of store, queue and stream that has a policy: it may name its own account, and no other tenant's."""

import json

import pytest

from support.planner import OUTSIDER, REGION, A, B, policy, root

HERE = f"{REGION}:{B}"


def inline(kind, key="policy", **inputs):
    return lambda plan, document: plan.add(kind, **inputs, **{key: document})


def attached(kind, inputs, policy_kind, link, output="arn", key="policy"):
    """Return a way to plan a resource, and a policy whose input `link` is the resource's `output`."""

    def add(plan, document):
        resource = plan.add(kind, **inputs)
        plan.add(policy_kind, **{link: resource.id if output == "id" else resource[output], key: document})

    return add


def table_policy(plan, document):
    table = {"tableBucketArn": plan.add("s3tables.TableBucket", name="lake")["arn"], "namespace": "n", "name": "t"}
    plan.add("s3tables.Table", **table)
    plan.add("s3tables.TablePolicy", **table, resourcePolicy=document)


def multi_region_policy(plan, document):
    plan.add("s3control.MultiRegionAccessPoint", details={"name": "all", "regions": [{"bucket": "models"}]})
    plan.add("s3control.MultiRegionAccessPointPolicy", details={"name": "all", "policy": document})


NAMED, STREAMED = {"name": "x"}, {"name": "x", "streamEnabled": True}
CONSUMER = {"name": "x", "streamArn": f"arn:aws:kinesis:{HERE}:stream/s"}
OUTPOST = f"arn:aws:s3-outposts:{HERE}:outpost/op-1/bucket/x"
# Each row has an action, the resource that the policy names, and a way to plan the policy.
POLICIES = {
    "queue": ("sqs:ReceiveMessage", "*", inline("sqs.Queue")),
    "queue policy": ("sqs:SendMessage", "*", attached("sqs.Queue", NAMED, "sqs.QueuePolicy", "queueUrl", "url")),
    "another's queue": ("sqs:*", "*", inline("sqs.QueuePolicy", queueUrl=f"https://queue.amazonaws.com/{B}/x")),
    "topic": ("sns:Publish", "*", inline("sns.Topic")),
    "topic policy": ("SNS:Subscribe", "*", attached("sns.Topic", NAMED, "sns.TopicPolicy", "arn")),
    "bucket": ("s3:GetObject", "arn:aws:s3:::x/*", inline("s3.Bucket", bucket="x")),
    "older bucket": ("s3:GetObject", "arn:aws:s3:::x/*", inline("s3.BucketV2", bucket="x")),
    "another's bucket": ("s3:ListBucket", "arn:aws:s3:::x", inline("s3.BucketPolicy", bucket="x")),
    "directory bucket": (
        "s3express:CreateSession",
        f"arn:aws:s3express:{HERE}:bucket/x--use1-az4--x-s3",
        attached("s3.DirectoryBucket", {"bucket": "x--use1-az4--x-s3"}, "s3.BucketPolicy", "bucket", "id"),
    ),
    "access point": (
        "s3:GetObject",
        f"arn:aws:s3:{HERE}:accesspoint/x/object/*",
        inline("s3.AccessPoint", name="x", bucket="models"),
    ),
    "access point policy": (
        "s3:ListBucket",
        f"arn:aws:s3:{HERE}:accesspoint/x",
        attached("s3.AccessPoint", NAMED | {"bucket": "models"}, "s3control.AccessPointPolicy", "accessPointArn"),
    ),
    "directory access point": (
        "s3express:CreateSession",
        f"arn:aws:s3express:{HERE}:accesspoint/x",
        inline("s3.AccessPoint", name="x", bucket="x--use1-az4--x-s3"),
    ),
    "Outposts access point": ("s3-outposts:GetObject", "*", inline("s3.AccessPoint", name="x", bucket=OUTPOST)),
    "Outposts bucket": ("s3-outposts:GetObject", f"{OUTPOST}/*", inline("s3control.BucketPolicy", bucket=OUTPOST)),
    "multi-region access point": ("s3:GetObject", f"arn:aws:s3::{B}:accesspoint/*", multi_region_policy),
    "Object Lambda": ("s3-object-lambda:GetObject", "*", inline("s3control.ObjectLambdaAccessPointPolicy", **NAMED)),
    "Access Grants": ("s3:GetDataAccess", "*", inline("s3control.AccessGrantsInstanceResourcePolicy")),
    "table bucket": (
        "s3tables:GetTableData",
        f"arn:aws:s3tables:{HERE}:bucket/x/table/*",
        attached("s3tables.TableBucket", NAMED, "s3tables.TableBucketPolicy", "tableBucketArn", key="resourcePolicy"),
    ),
    "S3 table": ("s3tables:GetTableData", "*", table_policy),
    "vector bucket": (
        "s3vectors:QueryVectors",
        "*",
        attached("s3.VectorsVectorBucket", {}, "s3.VectorsVectorBucketPolicy", "vectorBucketArn", "vectorBucketArn"),
    ),
    "S3 file system": ("s3files:ClientMount", "*", inline("s3.FilesFileSystemPolicy", fileSystemId="fs-1")),
    "Glacier vault": ("glacier:InitiateJob", "*", inline("glacier.Vault", "accessPolicy")),
    "vault lock": ("glacier:DeleteArchive", "*", inline("glacier.VaultLock", vaultName="x")),
    "key policy": ("kms:Decrypt", "*", attached("kms.Key", {}, "kms.KeyPolicy", "keyId", "id")),
    "replica key": ("kms:Decrypt", "*", inline("kms.ReplicaKey")),
    "external key": ("kms:Decrypt", "*", inline("kms.ExternalKey")),
    "secret": (
        "secretsmanager:GetSecretValue",
        "*",
        attached("secretsmanager.Secret", NAMED, "secretsmanager.SecretPolicy", "secretArn"),
    ),
    "repository": (
        "ecr:BatchGetImage",
        "",
        attached("ecr.Repository", NAMED, "ecr.RepositoryPolicy", "repository", "id"),
    ),
    "registry": ("ecr:ReplicateImage", f"arn:aws:ecr:{HERE}:repository/*", inline("ecr.RegistryPolicy")),
    "template": ("ecr:PutImage", "", inline("ecr.RepositoryCreationTemplate", "repositoryPolicy", prefix="cache")),
    "public repository": ("ecr-public:PutImage", "", inline("ecrpublic.RepositoryPolicy", repositoryName="x")),
    "FSx access point": (
        "s3:GetObject",
        "*",
        lambda plan, document: plan.add("fsx.S3AccessPointAttachment", name="x", s3AccessPoint={"policy": document}),
    ),
    "index": (
        "dynamodb:Query",
        f"arn:aws:dynamodb:{HERE}:table/x/index/*",
        attached("dynamodb.Table", NAMED, "dynamodb.ResourcePolicy", "resourceArn"),
    ),
    "table's stream": (
        "dynamodb:GetRecords",
        "*",
        attached("dynamodb.Table", STREAMED, "dynamodb.ResourcePolicy", "resourceArn", "streamArn"),
    ),
    "stream": ("kinesis:GetRecords", "*", attached("kinesis.Stream", NAMED, "kinesis.ResourcePolicy", "resourceArn")),
    "consumer": (
        "kinesis:SubscribeToShard",
        "*",
        attached("kinesis.StreamConsumer", CONSUMER, "kinesis.ResourcePolicy", "resourceArn"),
    ),
    "event bus": (
        "events:PutEvents",
        f"arn:aws:events:{HERE}:event-bus/x",
        attached("cloudwatch.EventBus", NAMED, "cloudwatch.EventBusPolicy", "eventBusName", "name"),
    ),
    "rules": ("events:PutTargets", f"arn:aws:events:{HERE}:rule/*", inline("cloudwatch.EventBusPolicy")),
    "log groups": (
        "logs:PutLogEvents",
        f"arn:aws:logs:{HERE}:log-group:/app/*",
        inline("cloudwatch.LogResourcePolicy", "policyDocument", policyName="x"),
    ),
    "log group": (
        "logs:PutLogEvents",
        f"arn:aws:logs:{HERE}:log-group:x:*",
        attached("cloudwatch.LogGroup", NAMED, "cloudwatch.LogResourcePolicy", "resourceArn", key="policyDocument"),
    ),
    "log destination": (
        "logs:PutSubscriptionFilter",
        f"arn:aws:logs:{HERE}:destination:x",
        inline("cloudwatch.LogDestinationPolicy", "accessPolicy", destinationName="x"),
    ),
    "delivery destination": (
        "logs:CreateDelivery",
        f"arn:aws:logs:{HERE}:delivery-destination:x",
        inline("cloudwatch.LogDeliveryDestinationPolicy", "deliveryDestinationPolicy", deliveryDestinationName="x"),
    ),
    "sink": ("oam:CreateLink", "*", attached("oam.Sink", NAMED, "oam.SinkPolicy", "sinkIdentifier")),
    "backup vault": (
        "backup:CopyIntoBackupVault",
        "*",
        attached("backup.Vault", NAMED, "backup.VaultPolicy", "backupVaultName", "name"),
    ),
    "recovery points": ("backup:StartRestoreJob", "*", inline("backup.VaultPolicy", backupVaultName="x")),
    "Glue tables": ("glue:GetTable", f"arn:aws:glue:{HERE}:table/sales/*", inline("glue.ResourcePolicy")),
    "package domain": (
        "codeartifact:ReadFromRepository",
        "*",
        inline("codeartifact.DomainPermissions", "policyDocument", domain="x"),
    ),
    "packages": (
        "codeartifact:PublishPackageVersion",
        f"arn:aws:codeartifact:{HERE}:package/x/y/*",
        inline("codeartifact.RepositoryPermissionsPolicy", "policyDocument", domain="x", repository="y"),
    ),
    "schemas": (
        "schemas:DescribeSchema",
        f"arn:aws:schemas:{HERE}:schema/x/*",
        inline("schemas.RegistryPolicy", registryName="x"),
    ),
}


@pytest.mark.parametrize(("who", "rules"), [(A, {"tenant-access"}), (B, set())], ids=["other", "own"])
@pytest.mark.parametrize("name", POLICIES)
def test_a_policy_may_name_only_its_own_account(plan, name, who, rules):
    action, resource, add = POLICIES[name]
    add(plan, policy(root(who), action, resource))
    assert plan.rules() == rules


def with_denial(document):
    """Return the policy with a statement that keeps every other account out."""
    others = {"StringNotEquals": {"aws:PrincipalAccount": B}}
    denial = {"Effect": "Deny", "Principal": "*", "Action": "*", "Resource": "*", "Condition": others}
    return json.dumps({"Statement": [*json.loads(document)["Statement"], denial]})


@pytest.mark.parametrize("order", [1, -1])
def test_of_two_policies_either_may_win_so_the_denial_in_one_does_not_guard_the_other(plan, order):
    wide = policy(root(A), "s3:GetObject")
    inline_policy, separate_policy = [with_denial(wide), wide][::order]
    plan.add("s3.Bucket", bucket="models", policy=inline_policy)
    plan.add("s3.BucketPolicy", bucket="models", policy=separate_policy)
    assert plan.rules() == {"tenant-access"}


def test_a_denial_guards_its_own_policy_and_the_acl(plan):
    plan.add("s3.Bucket", bucket="models", acl="public-read")
    plan.add("s3.BucketPolicy", bucket="models", policy=with_denial(policy(root(A), "s3:GetObject")))
    assert plan.rules() == set()


def test_the_same_name_in_two_regions_is_two_repositories(plan):
    for region, who in ((REGION, A), ("us-west-2", B)):
        plan.add("ecr.Repository", region, name="cache", region=region)
        plan.add("ecr.RepositoryPolicy", region, repository="cache", region=region, policy=policy(root(who), "ecr:*"))
    assert plan.rules() == {"tenant-access"}


def test_a_policy_resource_without_a_policy_does_not_pass(plan):
    plan.add("sns.TopicPolicy", arn=plan.add("sns.Topic")["arn"])
    assert plan.rules() == {"undecided"}


@pytest.mark.parametrize("is_planned", [True, False])
@pytest.mark.parametrize(("who", "rules"), [(A, {"tenant-access"}), (OUTSIDER, {"outside-access"}), (B, set())])
def test_a_grant_on_a_key_is_judged(plan, is_planned, who, rules):
    key_id = plan.add("kms.Key").id if is_planned else "1234abcd"
    plan.add("kms.Grant", keyId=key_id, granteePrincipal=f"arn:aws:iam::{who}:role/reader", operations=["Decrypt"])
    assert plan.rules() == rules


@pytest.mark.parametrize(("who", "rules"), [(A, {"tenant-access"}), (B, set())])
def test_a_permission_on_the_default_bus_is_judged(plan, who, rules):
    plan.add("cloudwatch.EventPermission", principal=who, statementId="jobs")
    assert plan.rules() == rules


@pytest.mark.parametrize(
    ("principal", "rules"),
    [
        (A, {"tenant-access"}),
        (f"arn:aws:iam::{OUTSIDER}:role/analyst", {"outside-access"}),
        (f"{A}:IAMPrincipals", {"tenant-access"}),
        ("arn:aws:identitystore:::group/1", {"undecided"}),
        (f"arn:aws:iam::{B}:role/analyst", set()),
        ("IAM_ALLOWED_PRINCIPALS", set()),
    ],
)
def test_lake_formations_permissions_are_judged(plan, principal, rules):
    table = {"databaseName": "sales", "wildcard": True}
    plan.add("lakeformation.Permissions", principal=principal, permissions=["SELECT"], table=table)
    assert plan.rules() == rules


def test_anyone_can_pull_from_a_public_repository(plan):
    plan.add("ecrpublic.Repository", repositoryName="tools")
    assert plan.verify().verdict == "violated"
