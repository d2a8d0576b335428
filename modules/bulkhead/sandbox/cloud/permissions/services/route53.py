"""The access checks of Route 53's calls. A zone has no policy: its owner consents with an association authorisation."""

from collections.abc import Iterator

from bulkhead.isolation.iam import actions
from bulkhead.sandbox.cloud.call import Call
from bulkhead.sandbox.cloud.permissions.needs import NO_RESOURCE, AccessCheck, PolicyResource, by_action, present

_LOOK_AT_VPCS = ("AssociateVPCWithHostedZone", "CreateHostedZone", "ListHostedZonesByVPC")


def needs(call: Call, account: str) -> Iterator[AccessCheck]:
    given, types = call.parameters, list(actions.resource_types(call.action))
    kind = given.get("ResourceType") or (types[0] if len(types) == 1 else None)
    named = next(filter(None, map(given.get, ("HostedZoneId", "Id", "ResourceId", "HealthCheckId"))), None)
    if kind and named:
        yield AccessCheck(
            call.action, PolicyResource(f"arn:aws:route53:::{kind}/{named.rpartition('/')[2]}"), _keys(call)
        )
    else:
        yield by_action(call.action, _keys(call))
    if call.operation in _LOOK_AT_VPCS and ("VPC" in given or "VPCId" in given):
        yield AccessCheck("ec2:DescribeVpcs", NO_RESOURCE)


def _keys(call: Call) -> dict[str, str | tuple[str, ...]]:
    changes = call.parameters.get("ChangeBatch", {}).get("Changes", ())
    records = [change.get("ResourceRecordSet", {}) for change in changes]
    vpc = call.parameters.get("VPC")
    listed = {
        "ChangeResourceRecordSetsActions": [change.get("Action") for change in changes],
        "ChangeResourceRecordSetsRecordTypes": [record.get("Type") for record in records],
        "ChangeResourceRecordSetsNormalizedRecordNames": [
            record.get("Name", "").lower().rstrip(".") for record in records
        ],
        "VPCs": vpc and f"VPCId={vpc.get('VPCId')},VPCRegion={vpc.get('VPCRegion')}",
    }
    return present({f"route53:{key}": value or None for key, value in listed.items()})
