"""AWS KMS: keys, with their policies and grants."""

from collections.abc import Iterator

from bulkhead.services.base.import_ids import by_listing
from bulkhead.services.base.listing import Calls, Listed
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.resources import Resource, ResourceKind, allow, as_policy, resource_from
from bulkhead.services.base.responses import Item, Responses
from bulkhead.services.base.types import Harmless, Modelled, Service

KEY = ResourceKind("key", "kms", ("key",))


def _key(plan: Plan, resource: PlannedResource) -> None:
    default = {"Statement": {"Effect": "Allow", "Principal": {"AWS": resource.account}, "Action": "*", "Resource": "*"}}
    key = {
        "KeyId": resource.id,
        "KeyArn": resource["arn"],
        "Description": resource["description"],
        "Policy": resource["policy"] or default,
        "Grants": [],
        "Tags": resource.tags,
    }
    plan.add(resource, "Keys", key, resource.id, resource["arn"])


def _policy(plan: Plan, resource: PlannedResource) -> None:
    plan.known(resource["keyId"])["Policy"] = resource["policy"]


def _list_keys(caller: Calls) -> Listed:
    keys = []
    for key in caller.listed("kms list_keys", "Keys"):
        by_id = {"KeyId": key["KeyId"]}
        metadata = caller.one("kms describe_key", **by_id)["KeyMetadata"]
        if metadata.get("KeyManager") != "AWS":  # Nobody can change the policy of a key that AWS manages.
            tags = caller.listed("kms list_resource_tags", "Tags", **by_id)
            details = {
                "Policy": caller.one("kms get_key_policy", PolicyName="default", **by_id)["Policy"],
                "Grants": caller.listed("kms list_grants", "Grants", **by_id),
                "Tags": [{"Key": tag["TagKey"], "Value": tag["TagValue"]} for tag in tags],
            }
            keys.append(key | metadata | details)
    yield "Keys", keys


def _parse(responses: Responses) -> Iterator[Resource]:
    for item in responses.items_of("Keys"):
        arn, name = item["KeyArn"], item.get("Description") or item["KeyId"]
        grants = list(map(_grant_statement, () if responses.lacks(item, "Grants", arn) else item["Grants"]))
        yield resource_from(responses, KEY, arn, name, item, as_policy("grants", arn, grants))


def _grant_statement(grant: Item) -> Item:
    grantee = grant.get("GranteePrincipal") or grant["GranteeServicePrincipal"]
    actions = [f"kms:{name}" for name in grant["Operations"]]
    if source := (grant.get("Constraints") or {}).get("SourceArn"):
        return allow({"Service": grantee}, actions, {"ArnLike": {"aws:SourceArn": source}})
    # Otherwise a service has its grant for one resource, whose encryption context no other account can choose.
    return allow({"AWS": grantee if grantee.startswith("arn:") or grantee.isdigit() else []}, actions)


def _find_key(caller: Calls, inputs: Item) -> Iterator[str]:
    for key in caller.listed("kms list_keys", "Keys"):
        about = caller.one("kms describe_key", KeyId=key["KeyId"])["KeyMetadata"]
        if about["Description"] == inputs.get("description") and about["KeyState"] == "Enabled":
            yield key["KeyId"]


SERVICE = Service(
    "KMS",
    {
        "kms.Key": Modelled(
            _key,
            holds_data=True,
            arn="kms:{region}:{account}:key/{id}",
            outputs=lambda made: {"keyId": made["id"]},
            import_id=_find_key,
        ),
        "kms.KeyPolicy": Modelled(_policy),
        "kms.Alias": Harmless(
            "It is only another name for a key.",
            import_id=by_listing("kms list_aliases", "Aliases", "AliasName", {"AliasName": "name"}),
        ),
    },
    kinds=(KEY,),
    clients=("kms",),
    regional=(_list_keys,),
    keys=("Keys",),
    parse=_parse,
)
