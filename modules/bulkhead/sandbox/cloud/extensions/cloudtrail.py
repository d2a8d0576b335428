"""CloudTrail: DescribeTrails honours its filter, and DeleteTrail takes an ARN."""

from typing import Any

from moto.cloudtrail.models import CloudTrailBackend
from moto.cloudtrail.responses import CloudTrailResponse

from bulkhead.sandbox.cloud.patching import Method, around


@around(CloudTrailBackend)
def delete_trail(original: Method, backend: Any, name: str) -> None:
    original(backend, backend.get_trail(name).trail_name)


@around(CloudTrailResponse)
def describe_trails(original: Method, call: Any) -> Any:
    answer = original(call)
    if wanted := set(call._get_param("trailNameList") or ()):
        trails = answer.result["trailList"]
        trails[:] = [trail for trail in trails if wanted & {trail["Name"], trail["TrailARN"]}]
    return answer
