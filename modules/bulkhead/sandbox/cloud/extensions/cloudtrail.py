"""CloudTrail: DescribeTrails honours its filter."""

from typing import Any

from moto.cloudtrail.responses import CloudTrailResponse

from bulkhead.sandbox.cloud.patching import Method, around


@around(CloudTrailResponse)
def describe_trails(original: Method, call: Any) -> Any:
    answer = original(call)
    if wanted := set(call._get_param("trailNameList") or ()):
        trails = answer.result["trailList"]
        trails[:] = [trail for trail in trails if wanted & {trail["Name"], trail["TrailARN"]}]
    return answer
