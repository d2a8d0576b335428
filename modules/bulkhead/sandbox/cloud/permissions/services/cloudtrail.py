"""The access checks of CloudTrail's calls."""

from collections.abc import Iterator

from moto.cloudtrail.models import cloudtrail_backends

from bulkhead.isolation.iam import actions
from bulkhead.sandbox.cloud.call import Call
from bulkhead.sandbox.cloud.permissions.needs import AccessCheck, PolicyResource, by_action, regional, tagging, tags_in
from bulkhead.sandbox.cloud.permissions.services import iam


def needs(call: Call, account: str) -> Iterator[AccessCheck]:
    given = call.parameters
    named = [*filter(None, map(given.get, ("Name", "TrailName", "ResourceId"))), *given.get("ResourceIdList", ())]
    if not named or "trail" not in actions.resource_types(call.action):
        yield by_action(call.action)
        return
    for name in named:
        arn = name if name.startswith("arn:") else regional(call, account, f"trail/{name}")
        [listed] = cloudtrail_backends[account][call.region].list_tags([arn])
        trail = PolicyResource(arn, tags=tags_in(listed["TagsList"]))
        yield AccessCheck(call.action, trail, tagging(call))
    if call.operation == "CreateTrail" and given.get("TagsList"):
        yield AccessCheck("cloudtrail:AddTags", trail, tagging(call))
    yield from iam.passing(given.get("CloudWatchLogsRoleArn"), "cloudtrail")
