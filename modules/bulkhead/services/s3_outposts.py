"""Amazon S3 on Outposts: buckets and their policies. They are read only from plans."""

from bulkhead.services.base.own_policies import policy_by_arn, with_inline_policy
from bulkhead.services.base.resources import ResourceKind
from bulkhead.services.base.types import Harmless, Modelled, Service, Unmodelled

OUTPOST_BUCKET = ResourceKind("Outposts bucket", "s3-outposts", ("bucket",), {"/": ("object",)})
OUTPOST_ACCESS_POINT = ResourceKind("Outposts access point", "s3-outposts", ("accesspoint",), {"/": ("object",)})

SERVICE = Service(
    "S3 on Outposts",
    {
        "s3control.Bucket": Modelled(
            with_inline_policy(OUTPOST_BUCKET),
            holds_data=True,
            id="{arn}",
            arn="s3-outposts:{region}:{account}:outpost/{outpostId}/bucket/{bucket}",
        ),
        "s3control.BucketPolicy": Modelled(policy_by_arn(OUTPOST_BUCKET, "bucket", "policy")),
        "s3control.BucketLifecycleConfiguration": Harmless("It only expires objects."),
        "s3outposts.Endpoint": Unmodelled("open an Outpost's buckets to a subnet, or to the network on the premises"),
    },
    kinds=(OUTPOST_BUCKET, OUTPOST_ACCESS_POINT),
)
