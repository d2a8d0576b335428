"""AWS KMS: keys, with their policies and grants."""

from collections.abc import Iterator
from dataclasses import replace

from bulkhead.services.base.facts import ResourcePolicy
from bulkhead.services.base.import_ids import by_listing
from bulkhead.services.base.listing import Calls, Listed
from bulkhead.services.base.own_policies import arn_beside, last_part, own_policy, required
from bulkhead.services.base.planned import CannotReadError, Plan, PlannedResource
from bulkhead.services.base.resources import Resource, ResourceKind, allow, as_policy, resource_from
from bulkhead.services.base.responses import Item, Responses
from bulkhead.services.base.types import Harmless, Modelled, Service, Unmodelled

KEY = ResourceKind("key", "kms", ("key",))


def _key(plan: Plan, resource: PlannedResource) -> None:
    default = {"Statement": {"Effect": "Allow", "Principal": {"AWS": resource.account}, "Action": "*", "Resource": "*"}}
    key = {
        "KeyId": resource.id,
        "KeyArn": resource["arn"],
        "Description": resource["description"],
        "Policy": None if resource["policy"] else default,
        "Grants": [],
        "Tags": resource.tags,
    }
    plan.add(resource, "Keys", key, resource["arn"])
    plan.state(resource, own_policy(KEY, resource["arn"], resource["policy"]))


def _key_arn(resource: PlannedResource) -> str:
    """Return the ARN of the key that a resource names. The replicas of a key share its ID."""
    key_id = required(resource, "keyId")
    if "alias/" in key_id:
        raise CannotReadError("it names its key by an alias")
    return key_id if key_id.startswith("arn:") else arn_beside(resource, "kms", f"key/{key_id}")


def _policy(plan: Plan, resource: PlannedResource) -> None:
    fact = own_policy(KEY, _key_arn(resource), required(resource, "policy"))
    plan.state(resource, fact)
    if key := plan.find(fact.arn):
        key["Policy"] = None  # The default policy is replaced.


def _grant(plan: Plan, resource: PlannedResource) -> None:
    arn = _key_arn(resource)
    grant = {"GranteePrincipal": required(resource, "granteePrincipal"), "Operations": list(resource["operations"])}
    if key := plan.find(arn):
        key["Grants"].append(grant)
    else:
        document = {"Statement": [_grant_statement(grant)]}
        plan.state(resource, ResourcePolicy(KEY.name, arn, last_part(arn), document, "grants"))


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


_KEY = Modelled(
    _key,
    holds_data=True,
    arn="kms:{region}:{account}:key/{id}",
    outputs=lambda made: {"keyId": made["id"]},
    despite=("bypassPolicyLockoutSafetyCheck",),
)

SERVICE = Service(
    "KMS",
    {
        "kms.Key": replace(_KEY, import_id=_find_key),
        "kms.ExternalKey": _KEY,
        "kms.ReplicaKey": _KEY,
        "kms.ReplicaExternalKey": _KEY,
        "kms.KeyPolicy": Modelled(_policy, despite=("bypassPolicyLockoutSafetyCheck",)),
        # The retiring principal can only end the grant, and the tokens are the caller's own permissions.
        "kms.Grant": Modelled(_grant, despite=("grantCreationTokens", "retiringPrincipal")),
        "kms.Alias": Harmless(
            "It is only another name for a key.",
            arn="kms:{region}:{account}:{name}",
            import_id=by_listing("kms list_aliases", "Aliases", "AliasName", {"AliasName": "name"}),
        ),
        "kms.Ciphertext": Harmless("It only encrypts a value of the program's."),
        "kms.CustomKeyStore": Unmodelled("hand the use of keys to a key manager outside KMS", holds_data=True),
    },
    kinds=(KEY,),
    clients=("kms",),
    regional=(_list_keys,),
    keys=("Keys",),
    parse=_parse,
)
