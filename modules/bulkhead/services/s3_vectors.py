"""Amazon S3 Vectors: vector buckets and their policies."""

from bulkhead.services.base.listing import Calls, Listed
from bulkhead.services.base.own_policies import own_policy, policy_by_arn
from bulkhead.services.base.resources import ResourceKind
from bulkhead.services.base.types import Harmless, Modelled, Service

VECTOR_BUCKET = ResourceKind("vector bucket", "s3vectors", ("vectorbucket",), {"/index/": ("index",)})


def _list_vector_buckets(caller: Calls) -> Listed:
    for bucket in caller.listed("s3vectors list_vector_buckets", "vectorBuckets"):
        by_name = {"vectorBucketName": bucket["vectorBucketName"]}
        policy = caller.one("s3vectors get_vector_bucket_policy", absent="NotFoundException", **by_name)
        yield own_policy(VECTOR_BUCKET, bucket["vectorBucketArn"], policy.get("policy"))


SERVICE = Service(
    "S3 Vectors",
    {
        "s3.VectorsVectorBucket": Modelled(
            lambda plan, resource: plan.state(resource, own_policy(VECTOR_BUCKET, resource["vectorBucketArn"])),
            holds_data=True,
            arn="s3vectors:{region}:{account}:bucket/{vectorBucketName}",
            outputs=lambda made: {"vectorBucketArn": made["arn"]},
        ),
        "s3.VectorsVectorBucketPolicy": Modelled(policy_by_arn(VECTOR_BUCKET, "vectorBucketArn")),
        "s3.VectorsIndex": Harmless(
            "An index is as private as its bucket.",
            holds_data=True,
            arn="s3vectors:{region}:{account}:bucket/{vectorBucketName}/index/{indexName}",
            outputs=lambda made: {"indexArn": made["arn"]},
        ),
    },
    kinds=(VECTOR_BUCKET,),
    clients=("s3vectors",),
    regional=(_list_vector_buckets,),
    permissions=("s3vectors:GetVectorBucketPolicy", "s3vectors:ListVectorBuckets"),
)
