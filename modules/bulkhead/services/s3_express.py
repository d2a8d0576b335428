"""Amazon S3 Express One Zone: directory buckets, and the access points of those."""

from bulkhead.services.base.listing import Calls, Listed, account_of
from bulkhead.services.base.own_policies import arn_beside, own_policy, with_inline_policy
from bulkhead.services.base.planned import PlannedResource
from bulkhead.services.base.resources import ResourceKind
from bulkhead.services.base.types import Harmless, Modelled, Service

DIRECTORY_BUCKET = ResourceKind("directory bucket", "s3express", ("bucket",))
DIRECTORY_ACCESS_POINT = ResourceKind("directory access point", "s3express", ("accesspoint",))


def is_directory_bucket(name: str) -> bool:
    """Return whether a bucket's name has the ending that S3 reserves for directory buckets."""
    return name.endswith("--x-s3")


def bucket_arn(resource: PlannedResource, name: str) -> str:
    """Return the ARN of a directory bucket in the account and region of a planned resource."""
    return arn_beside(resource, "s3express", f"bucket/{name}")


def _list_buckets(caller: Calls) -> Listed:
    listed = caller.listed("s3 list_directory_buckets", "Buckets")  # At a custom endpoint, this lists all buckets.
    buckets = [bucket for bucket in listed if is_directory_bucket(bucket["Name"])]
    for bucket in buckets:
        policy = caller.one("s3 get_bucket_policy", absent="NoSuchBucketPolicy", Bucket=bucket["Name"])
        yield own_policy(DIRECTORY_BUCKET, bucket["BucketArn"], policy.get("Policy"))
    if buckets:
        owner = {"AccountId": account_of(caller)}
        for point in caller.listed("s3control list_access_points_for_directory_buckets", "AccessPointList", **owner):
            policy = caller.one(
                "s3control get_access_point_policy", absent="NoSuchAccessPointPolicy", Name=point["Name"], **owner
            )
            yield own_policy(DIRECTORY_ACCESS_POINT, point["AccessPointArn"], policy.get("Policy"))


SERVICE = Service(
    "S3 Express",
    {
        "s3.DirectoryBucket": Modelled(
            with_inline_policy(DIRECTORY_BUCKET),
            holds_data=True,
            id="{bucket}",
            arn="s3express:{region}:{account}:bucket/{bucket}",
        ),
        "s3control.DirectoryBucketAccessPointScope": Harmless(
            "It only narrows what an access point allows.", despite=("accountId", "scope.permissions")
        ),
    },
    kinds=(DIRECTORY_BUCKET, DIRECTORY_ACCESS_POINT),
    # boto3's client for S3 sends these calls to the endpoints of this service.
    clients=("s3express",),
    regional=(_list_buckets,),
    permissions=(
        "s3express:GetAccessPointPolicy",
        "s3express:GetBucketPolicy",
        "s3express:ListAccessPointsForDirectoryBuckets",
        "s3express:ListAllMyDirectoryBuckets",
    ),
)
