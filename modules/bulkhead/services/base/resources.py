"""Resources that can let another account in, with their policies.

ACLs, grants and lists of shared accounts are rewritten as policies, so that one evaluator judges them all.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from bulkhead.services.base.responses import Gap, Item, Responses, tags_of


@dataclass(frozen=True, slots=True, eq=False)
class Policy:
    """A policy document, with a name by which evidence can refer to it."""

    name: str
    document: object
    """This is the document as AWS gave it, or None if the policy is attached but was not read."""


@dataclass(frozen=True, eq=False)
class ResourceKind:
    """A kind of resource whose access the checker evaluates, with the actions that there are on it."""

    name: str
    """Findings call it this, and no two kinds share a name."""
    service: str
    """This is the prefix of its actions."""
    types: tuple[str, ...] = ()
    """Its actions are those on these resource types of AWS's Service Authorization Reference, in lower case."""
    parts: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Its policy also governs each ARN that continues its own with one of these texts, with the actions of the types.

    A bucket has `{"/": ("object",)}`.
    """
    actions: tuple[str, ...] = ()
    """It also has these actions, which the reference does not list under its types."""
    is_shared: bool = False
    """If this is true, it has no policy, but a list of those who may take its `actions`."""
    admits_anonymous: bool = False
    """If this is true, the service answers calls that are not signed."""

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, slots=True, eq=False)
class Resource:
    """A resource that can let another account in."""

    kind: ResourceKind
    arn: str
    name: str
    account: str
    region: str
    policies: Sequence[Policy]
    """These are its own policy, and its ACL, grants or shares rewritten as policies."""
    tags: Mapping[str, str] | None = None
    """This is None if the tags were not read."""
    key: str | None = None
    """This is the KMS key that encrypts the resource."""
    blocks_public_access: bool = False


def resource_from(
    responses: Responses,
    kind: ResourceKind,
    arn: str,
    name: str,
    item: Item,
    more: Sequence[Policy] = (),
    *,
    has_own_policy: bool = True,
) -> Resource:
    """Return the resource of the item that has just been yielded, with its `Policy` and the policies in `more`."""
    has_own_policy = has_own_policy and not responses.lacks(item, "Policy", arn)
    own = [Policy(f"the policy of {arn}", item["Policy"])] if has_own_policy and item["Policy"] else []
    _, partition, _, region, account, _ = arn.split(":", 5)
    if partition != "aws":
        responses.gaps.append(
            Gap(account, f"the partition {partition}", "Bulkhead models IAM only in the partition aws")
        )
    key = str(item["KmsKeyId"]) if item.get("KmsKeyId") else None
    return Resource(
        kind, arn, str(name), account or responses.current.account, region, [*own, *more], tags_of(item), key
    )


def shared_resource_from(
    responses: Responses, kind: ResourceKind, arn: str, name: str, item: Item, list_field: str
) -> Resource:
    """Return a resource that is shared with the recipients in one field of its item, and not through a policy."""
    recipients = () if responses.lacks(item, list_field, arn) else item[list_field]
    policies = as_policy("shares", arn, share_statements(kind, recipients))
    return resource_from(responses, kind, arn, name, item, policies, has_own_policy=False)


def share_statements(kind: ResourceKind, recipients: Iterable[str | Item]) -> list[Item]:
    """Return the statements that give a shared resource to principals, to "all", or to EC2's kinds of recipient."""
    return [
        allow({"AWS": grantee}, kind.actions, condition) for grantee, condition in map(_share_recipient, recipients)
    ]


def _share_recipient(entry: str | Item) -> tuple[str, Item | None]:
    """Return the principal and the condition that stand for one entry of a list of shares."""
    if isinstance(entry, str):
        return "*" if entry == "all" else entry, None
    if unit := entry.get("OrganizationalUnitArn") or entry.get("OrganizationArn"):
        return "*", {"ForAnyValue:StringLike": {"aws:PrincipalOrgPaths": f"*{unit.rpartition('/')[2]}/*"}}
    return entry.get("UserId") or "*", None


def allow(grantee: Item, actions: Iterable[str], condition: Item | None = None) -> Item:
    """Return a statement that allows the actions on the resource whose policy it is in."""
    return {"Effect": "Allow", "Principal": grantee, "Action": list(actions), "Condition": condition or {}}


def as_policy(what: str, arn: str, statements: list[Item]) -> list[Policy]:
    """Return the statements as one policy, or no policy if there are none."""
    return [Policy(f"the {what} of {arn}", {"Statement": statements})] if statements else []
