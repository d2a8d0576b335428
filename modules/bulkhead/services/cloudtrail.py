"""AWS CloudTrail."""

from bulkhead.services.base.import_ids import by_listing
from bulkhead.services.base.listing import Calls, Listed
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.types import Modelled, Service


def _trail(plan: Plan, resource: PlannedResource) -> None:
    trail = {
        "TrailARN": resource["arn"],
        "S3BucketName": resource["s3BucketName"],
        "KmsKeyId": resource["kmsKeyId"],
        "IsOrganizationTrail": resource["isOrganizationTrail"],
        "IsMultiRegionTrail": resource["isMultiRegionTrail"],
        "IsLogging": resource["enableLogging"] is not False,
    }
    plan.add(resource, "trailList", trail)


def _list_trails(caller: Calls) -> Listed:
    trails = caller.listed("cloudtrail describe_trails", "trailList", includeShadowTrails=False)
    for trail in trails:
        trail["IsLogging"] = caller.one("cloudtrail get_trail_status", Name=trail["TrailARN"])["IsLogging"]
    yield "trailList", trails


SERVICE = Service(
    "CloudTrail",
    {
        "cloudtrail.Trail": Modelled(
            _trail,
            arn="cloudtrail:{region}:{account}:trail/{name}",
            import_id=by_listing("cloudtrail describe_trails", "trailList", "TrailARN", {"Name": "name"}),
            is_encrypted=lambda resource: resource["kmsKeyId"],
        ),
    },
    clients=("cloudtrail",),
    regional=(_list_trails,),
    keys=("trailList",),
)
