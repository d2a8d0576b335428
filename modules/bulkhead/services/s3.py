"""Amazon S3: buckets, with their policies and ACLs."""

from collections.abc import Iterator
from dataclasses import replace

from bulkhead.services.base.import_ids import repeatable
from bulkhead.services.base.listing import IN_PAGES, Calls, Listed
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.resources import Policy, Resource, ResourceKind, allow, as_policy, resource_from
from bulkhead.services.base.responses import Item, Responses
from bulkhead.services.base.types import Harmless, Modelled, Service

BUCKET = ResourceKind("bucket", "s3", ("bucket",), {"/": ("object",)}, admits_anonymous=True)

_READ, _WRITE = ["s3:ListBucket", "s3:ListBucketVersions"], ["s3:PutObject", "s3:DeleteObject"]
_ACL_ACTIONS = {"READ": _READ, "WRITE": _WRITE, "READ_ACP": ["s3:GetBucketAcl"], "WRITE_ACP": ["s3:PutBucketAcl"]}
# This maps AWS's name for each setting to the provider's.
_PUBLIC_ACCESS_BLOCKS = {
    "BlockPublicAcls": "blockPublicAcls",
    "BlockPublicPolicy": "blockPublicPolicy",
    "IgnorePublicAcls": "ignorePublicAcls",
    "RestrictPublicBuckets": "restrictPublicBuckets",
}


def _bucket(plan: Plan, resource: PlannedResource) -> None:
    bucket = {
        "Name": resource["bucket"],
        "BucketRegion": resource.region,
        "Grants": [],
        "Policy": resource["policy"],
        "Tags": resource.tags,
    }
    blocks = {"PublicAccessBlock": dict.fromkeys(_PUBLIC_ACCESS_BLOCKS, True)}  # S3 gives these to a new bucket.
    plan.add(resource, "Buckets", bucket | blocks, f"the bucket {resource['bucket']}")


def _policy(plan: Plan, resource: PlannedResource) -> None:
    plan.known(f"the bucket {resource['bucket']}")["Policy"] = resource["policy"]


def _public_access_block(plan: Plan, resource: PlannedResource) -> None:
    blocks = {key: bool(resource[name]) for key, name in _PUBLIC_ACCESS_BLOCKS.items()}
    plan.known(f"the bucket {resource['bucket']}")["PublicAccessBlock"] = blocks


def _encryption(plan: Plan, resource: PlannedResource) -> None:
    by_default = resource["rules"][0].get("applyServerSideEncryptionByDefault", {})
    plan.known(f"the bucket {resource['bucket']}")["KmsKeyId"] = by_default.get("kmsMasterKeyId")


def _list_buckets(caller: Calls) -> Listed:
    buckets = caller.listed("s3 list_buckets", "Buckets", **IN_PAGES)
    yield "Buckets", [bucket | _describe_bucket(caller, bucket["Name"]) for bucket in buckets]


def _describe_bucket(caller: Calls, name: str) -> Item:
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


def _parse(responses: Responses) -> Iterator[Resource]:
    for item in responses.items_of("Buckets"):
        bucket = resource_from(
            responses, BUCKET, f"arn:aws:s3:::{item['Name']}", item["Name"], item, _acl_policy(responses, item)
        )
        blocks = all(map((item.get("PublicAccessBlock") or {}).get, _PUBLIC_ACCESS_BLOCKS))
        yield replace(bucket, region=str(item.get("BucketRegion") or ""), blocks_public_access=blocks)


def _acl_policy(responses: Responses, bucket: Item) -> list[Policy]:
    statements = []
    for grant in () if responses.lacks(bucket, "Grants", bucket["Name"]) else bucket["Grants"]:
        grantee, level = grant["Grantee"], grant["Permission"]
        actions = (
            [action for granted in _ACL_ACTIONS.values() for action in granted]
            if level == "FULL_CONTROL"
            else _ACL_ACTIONS[level]
        )
        if str(grantee.get("URI")).endswith(("/AllUsers", "/AuthenticatedUsers")):
            statements.append(allow({"AWS": "*"}, actions))
        elif grantee.get("ID") not in (None, (bucket.get("Owner") or {}).get("ID")):
            statements.append(allow({"CanonicalUser": grantee["ID"]}, actions))
    return as_policy("ACL", f"arn:aws:s3:::{bucket['Name']}", statements)


def _find_bucket(caller: Calls, inputs: Item) -> Iterator[str]:
    """Find a bucket by name, as a provisioner may not list the account's buckets."""
    if caller.one("s3 get_bucket_location", absent="NoSuchBucket", Bucket=inputs["bucket"]):
        yield inputs["bucket"]


SERVICE = Service(
    "S3",
    {
        "s3.Bucket": Modelled(_bucket, holds_data=True, id="{bucket}", arn="s3:::{bucket}", import_id=_find_bucket),
        "s3.BucketPolicy": Modelled(_policy, import_id=repeatable),
        "s3.BucketPublicAccessBlock": Modelled(_public_access_block, import_id=repeatable),
        "s3.BucketServerSideEncryptionConfiguration": Modelled(_encryption, import_id=repeatable),
        "s3.AccountPublicAccessBlock": Harmless("It only takes access away.", import_id=repeatable),
        "s3.BucketLifecycleConfiguration": Harmless("It only moves and expires objects."),
        "s3.BucketObject": Harmless("An object is as private as its bucket."),
        "s3.BucketOwnershipControls": Harmless("It only says whether ACLs apply, and ACLs are judged."),
        "s3.BucketVersioning": Harmless("It only keeps old versions.", import_id=repeatable),
    },
    kinds=(BUCKET,),
    clients=("s3",),
    worldwide=(_list_buckets,),
    keys=("Buckets",),
    parse=_parse,
)
