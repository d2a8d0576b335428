"""Parse the resources that can let another account in.

Bucket ACLs, KMS grants and lists of shared accounts are rewritten as policies, so that one evaluator judges them all.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from bulkhead.estate.access import SHARES, Policy, PublicCluster, Resource, ResourceKind
from bulkhead.estate.model import Gap
from bulkhead.estate.responses import Item, Responses, tags_of

_READ, _WRITE = ["s3:ListBucket", "s3:ListBucketVersions"], ["s3:PutObject", "s3:DeleteObject"]
_ACL_ACTIONS = {"READ": _READ, "WRITE": _WRITE, "READ_ACP": ["s3:GetBucketAcl"], "WRITE_ACP": ["s3:PutBucketAcl"]}
_PUBLIC_ACCESS_BLOCKS = ("BlockPublicAcls", "IgnorePublicAcls", "BlockPublicPolicy", "RestrictPublicBuckets")


def read(responses: Responses) -> Iterator[Resource]:
    """Yield every resource that has a policy, an ACL, grants or shares."""
    for item in responses.items_of("RoleDetailList"):
        trust = Policy(f"the trust policy of {item['Arn']}", item["AssumeRolePolicyDocument"])
        yield _resource(responses, ResourceKind.ROLE, item["Arn"], item["RoleName"], item, [trust])
    for item in responses.items_of("Buckets"):
        bucket = _resource(
            responses,
            ResourceKind.BUCKET,
            f"arn:aws:s3:::{item['Name']}",
            item["Name"],
            item,
            _acl_policy(responses, item),
        )
        blocks = all(map((item.get("PublicAccessBlock") or {}).get, _PUBLIC_ACCESS_BLOCKS))
        yield replace(bucket, region=str(item.get("BucketRegion") or ""), blocks_public_access=blocks)
    for item in responses.items_of("Keys"):
        grants = list(map(_grant_statement, () if responses.lacks(item, "Grants", item["KeyArn"]) else item["Grants"]))
        name = item.get("Description") or item["KeyId"]
        yield _resource(
            responses, ResourceKind.KEY, item["KeyArn"], name, item, _as_policy("grants", item["KeyArn"], grants)
        )
    for item in responses.items_of("repositories"):
        registry = [Policy("the registry's policy", item["RegistryPolicy"])] if item.get("RegistryPolicy") else []
        yield _resource(
            responses, ResourceKind.REPOSITORY, item["repositoryArn"], item["repositoryName"], item, registry
        )
    for item in responses.items_of("SecretList"):
        yield _resource(responses, ResourceKind.SECRET, item["ARN"], item["Name"], item)
    for kind, key, arn_field in (
        (ResourceKind.QUEUE, "Queues", "QueueArn"),
        (ResourceKind.TOPIC, "Topics", "TopicArn"),
        (ResourceKind.TABLE, "Tables", "TableArn"),
    ):
        for item in responses.items_of(key):
            arn = item[arn_field]
            yield replace(_resource(responses, kind, arn, re.split("[:/]", arn)[-1], item), tags=None)
    yield from _shared_resources(responses)


def _resource(
    responses: Responses, kind: ResourceKind, arn: str, name: str, item: Item, more: Sequence[Policy] = ()
) -> Resource:
    """Return a resource with its own policy, if its kind has one, and with the policies in `more`."""
    has_own = kind is not ResourceKind.ROLE and kind not in SHARES and not responses.lacks(item, "Policy", arn)
    own = [Policy(f"the policy of {arn}", item["Policy"])] if has_own and item["Policy"] else []
    _, partition, _, region, account, _ = arn.split(":", 5)
    if partition != "aws":
        responses.gaps.append(
            Gap(account, f"the partition {partition}", "Bulkhead models IAM only in the partition aws")
        )
    key = str(item["KmsKeyId"]) if item.get("KmsKeyId") else None
    return Resource(
        kind, arn, str(name), account or responses.current.account, region, [*own, *more], tags_of(item), key
    )


def _shared_resources(responses: Responses) -> Iterator[Resource]:
    """Yield the resources that are shared with a list of accounts, and not through a policy."""

    def shared(kind: ResourceKind, arn: str, name: str, item: Item, field: str) -> Resource:
        entries = () if responses.lacks(item, field, arn) else item[field]
        statements = [
            _allow({"AWS": grantee}, [SHARES[kind]], condition) for grantee, condition in map(_share_recipient, entries)
        ]
        return _resource(responses, kind, arn, name, item, _as_policy("shares", arn, statements))

    for item in responses.items_of("EksClusters"):
        yield shared(ResourceKind.CLUSTER, item["arn"], item["name"], item, "accessEntries")
        if (item.get("accessConfig") or {}).get("authenticationMode") != "API":
            why = "its aws-auth ConfigMap can admit any account's role, and only Kubernetes shows it"
            responses.opaque["iam"].add(Gap(responses.current.account, f"cluster {item['name']}", why))
    for item in responses.items_of("Images"):
        arn = f"arn:aws:ec2:{responses.current.region}::image/{item['ImageId']}"
        yield shared(ResourceKind.MACHINE_IMAGE, arn, item.get("Name") or item["ImageId"], item, "LaunchPermissions")
    for item in responses.items_of("Snapshots"):
        arn = f"arn:aws:ec2:{responses.current.region}::snapshot/{item['SnapshotId']}"
        yield shared(ResourceKind.DISK_SNAPSHOT, arn, item["SnapshotId"], item, "CreateVolumePermissions")
    for key, arn_field, name_field in (
        ("DBSnapshots", "DBSnapshotArn", "DBSnapshotIdentifier"),
        ("DBClusterSnapshots", "DBClusterSnapshotArn", "DBClusterSnapshotIdentifier"),
    ):
        for item in responses.items_of(key):
            yield shared(ResourceKind.DATABASE_SNAPSHOT, item[arn_field], item[name_field], item, "Restore")


def _share_recipient(entry: str | Item) -> tuple[str, Item | None]:
    """Return the principal and the condition that stand for one entry of a list of shares."""
    if isinstance(entry, str):
        return "*" if entry == "all" else entry, None
    if unit := entry.get("OrganizationalUnitArn") or entry.get("OrganizationArn"):
        return "*", {"ForAnyValue:StringLike": {"aws:PrincipalOrgPaths": f"*{unit.rpartition('/')[2]}/*"}}
    return entry.get("UserId") or "*", None


def _grant_statement(grant: Item) -> Item:
    grantee = grant.get("GranteePrincipal") or grant["GranteeServicePrincipal"]
    actions = [f"kms:{name}" for name in grant["Operations"]]
    if source := (grant.get("Constraints") or {}).get("SourceArn"):
        return _allow({"Service": grantee}, actions, {"ArnLike": {"aws:SourceArn": source}})
    # Otherwise a service has its grant for one resource, whose encryption context no other account can choose.
    return _allow({"AWS": grantee if grantee.startswith("arn:") or grantee.isdigit() else []}, actions)


def _acl_policy(responses: Responses, bucket: Item) -> list[Policy]:
    statements = []
    for grant in () if responses.lacks(bucket, "Grants", bucket["Name"]) else bucket["Grants"]:
        grantee, level = grant["Grantee"], grant["Permission"]
        actions = (
            [action for granted in _ACL_ACTIONS.values() for action in granted]
            if level == "FULL_CONTROL"
            else _ACL_ACTIONS[level]
        )
        if str(grantee.get("URI")).endswith(("/AllUsers", "/AuthenticatedUsers")):
            statements.append(_allow({"AWS": "*"}, actions))
        elif grantee.get("ID") not in (None, (bucket.get("Owner") or {}).get("ID")):
            statements.append(_allow({"CanonicalUser": grantee["ID"]}, actions))
    return _as_policy("ACL", f"arn:aws:s3:::{bucket['Name']}", statements)


def _allow(grantee: Item, actions: Iterable[str], condition: Item | None = None) -> Item:
    return {"Effect": "Allow", "Principal": grantee, "Action": list(actions), "Condition": condition or {}}


def _as_policy(what: str, arn: str, statements: list[Item]) -> list[Policy]:
    return [Policy(f"the {what} of {arn}", {"Statement": statements})] if statements else []


def canonical_ids(responses: Responses) -> dict[str, str]:
    """Return the account behind each canonical user ID that owns a bucket."""
    owners = ((item.get("Owner") or {}).get("ID") for item in responses.items_of("Buckets"))
    return {owner: responses.current.account for owner in owners if owner}


def public_clusters(responses: Responses) -> list[PublicCluster]:
    """Return the clusters whose Kubernetes API has a public endpoint."""
    return [
        PublicCluster(
            item["arn"], str(config["subnetIds"][0]), list(map(str, config.get("publicAccessCidrs") or ["0.0.0.0/0"]))
        )
        for item in responses.items_of("EksClusters")
        if (config := item["resourcesVpcConfig"]).get("endpointPublicAccess")
    ]
